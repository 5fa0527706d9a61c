#include "hookgate/kube/client.h"

#include <charconv>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/http/writer.h"

namespace hookgate::kube {
namespace {

using namespace std::chrono_literals;
using Kind = config::KubeObject::Kind;

constexpr size_t largest_status = 16 * KiB;
constexpr size_t largest_credential = 4 * MiB;
constexpr Duration first_backoff = 200ms;
constexpr Duration longest_backoff = 5s;
constexpr Duration longest_retry_after = 1min;

struct Resource {
    std::string_view group;
    std::string_view plural;
};

Resource resource_of(Kind kind) {
    if (kind == Kind::secret) return {"", "secrets"};
    if (kind == Kind::crd) return {"apiextensions.k8s.io", "customresourcedefinitions"};
    return {"admissionregistration.k8s.io",
            kind == Kind::mutating ? "mutatingwebhookconfigurations" : "validatingwebhookconfigurations"};
}

std::string role_for(const config::KubeObject& object, Access access) {
    const bool is_secret = object.kind == Kind::secret;
    const Resource resource = resource_of(object.kind);
    return std::format(
        "{} with the rule {{apiGroups: [{}], resources: [{}], resourceNames: [{}], verbs: [get, watch{}]}}",
        is_secret ? "a Role in " + object.kube_namespace : "a ClusterRole",
        is_secret ? R"("")" : resource.group, resource.plural, object.name,
        access == Access::read ? ""
        : is_secret            ? ", patch, create"
                               : ", patch");
}

/// The server, or a policy that it calls, may quote what was sent to it. This drops each long run of base64.
std::string without_encoded_data(std::string_view text) {
    constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    constexpr size_t longest_word = 23;
    std::string kept;
    while (!text.empty()) {
        const std::string_view run = text.substr(0, std::max<size_t>(1, text.find_first_not_of(alphabet)));
        kept += run.size() > longest_word ? "..." : run;
        text.remove_prefix(run.size());
    }
    return kept;
}

}  // namespace

uint64_t number_in(std::string_view text) {
    uint64_t number = 0;
    std::from_chars(text.begin(), text.end(), number);
    return number;
}

std::string collection_of(const config::KubeObject& object) {
    if (object.kind == Kind::secret)
        return std::format("/api/v1/namespaces/{}/secrets", object.kube_namespace);
    const Resource resource = resource_of(object.kind);
    return std::format("/apis/{}/v1/{}", resource.group, resource.plural);
}

Client::Client(net::Loop& loop, config::Cluster cluster, config::KubeObject object, Access access)
    : loop_(loop),
      cluster_(std::move(cluster)),
      api_(cluster_.api.value_or(config::Url())),
      object_(std::move(object)),
      access_(access),
      resolver_(loop, api_,
                [this] {
                    if (std::exchange(awaits_address_, false)) connect();
                }),
      job_(loop) {}

// The credentials are read for each request, because the token rotates.
void Client::send(Request request, std::function<void(Result<Reply>)> on_done) {
    cancel();
    request_ = std::move(request);
    on_done_ = std::move(on_done);
    job_.start([folder = cluster_.credentials, host = api_.host,
                last = credentials_] { return read_credentials(folder, host, last); },
               [this](Result<Credentials> read) {
                   if (!read) return finish(read.problem());
                   credentials_ = std::move(*read);
                   awaits_address_ = resolver_.addresses().empty();
                   if (awaits_address_ || failures_ > 0) resolver_.refresh();
                   if (!resolver_.addresses().empty()) connect();
               });
}

void Client::cancel() {
    job_.abandon();
    awaits_address_ = false;
    fetch_.reset();
}

Result<Client::Credentials> Client::read_credentials(const std::string& folder, const std::string& host,
                                                     Credentials last) {
    const Result<std::string> token = read_file(folder + "/token", largest_credential);
    const Result<std::string> ca = read_file(folder + "/ca.crt", largest_credential);
    if (!token || !ca) {
        Problem problem = (token ? ca : token).problem();
        problem.fix = "mount the service account's token and ca.crt there, or set kube-credentials";
        return problem;
    }
    last.token = trim(*token);
    if (last.token.empty() || percent_encoded(last.token, "") != last.token) {
        return Problem{"bad_token", folder + "/token", "the file does not hold one line of plain text",
                       "put the bare token there"};
    }
    if (const size_t digest = std::hash<std::string>()(*ca); !last.tls || digest != last.ca_digest) {
        const Result<certs::SharedBundle> trust = certs::parse_bundle(*ca, folder + "/ca.crt");
        if (!trust) return trust.problem();
        last.tls = std::make_shared<tls::ClientContext>((*trust)->store.get(), host);
        last.ca_digest = digest;
    }
    return last;
}

void Client::connect() {
    if (resolver_.addresses().empty()) return finish(resolver_.problem().value_or(Problem()));
    request_.body_kept = largest_status;
    request_.host = api_.authority();
    http::write_field(request_.fields, "Authorization", "Bearer " + credentials_.token);
    fetch_ = net::make_owned<upstream::Fetch>(
        loop_, upstream::Destination{resolver_.addresses(), credentials_.tls}, std::exchange(request_, {}),
        [this](Reply reply) { finish(std::move(reply)); });
}

void Client::finish(Result<Reply> reply) {
    cancel();
    std::exchange(on_done_, {})(std::move(reply));
}

Problem Client::explain(const Reply& reply, std::string_view verb) const {
    if (reply.failure && reply.failure->kind == upstream::Failure::Kind::untrusted) {
        return {"api_untrusted", api_.text(),
                "the API server's certificate is not trusted: " + reply.failure->why,
                "put its CA in " + cluster_.credentials + "/ca.crt, or correct kube-api"};
    }
    if (reply.failure) {
        return {"api_unreachable", api_.text(),
                std::format("cannot {} {}: {}", verb, object_.text(), reply.failure->why),
                "check kube-api, and that the network lets this pod reach it"};
    }
    if (reply.status == 401) {
        return {"unauthorized", cluster_.credentials + "/token", "the API server rejects the token",
                "mount a service-account token that is in date"};
    }
    std::string message = status_message(reply.body);
    // Quotas, policies and a namespace that is being deleted also give 403.
    const bool lacks_role =
        message.contains(" resource \"") || trim(message).ends_with("forbidden:") || message.empty();
    if (reply.status == 403 && (lacks_role || verb == "read" || verb == "watch")) {
        return {"forbidden", object_.text(), std::format("the service account may not {} it", verb),
                "bind it to " + role_for(object_, access_)};
    }
    if (object_.kind == Kind::secret) message = without_encoded_data(message);
    if (message.contains("failed calling webhook")) {
        return {"needs_webhook", object_.text(),
                std::format("it cannot be written until a webhook answers: {:.500}", message),
                "if that webhook is the one behind this proxy, exempt this object or its namespace from it"};
    }
    return {"api_error", api_.text(),
            std::format("the request to {} {} gave {}: {:.500}", verb, object_.text(), reply.status, message),
            reply.status / 100 == 4 && reply.status != 429 ? "remove what the message objects to"
                                                           : "see the API server's health"};
}

Duration Client::next_backoff(const Reply& reply) {
    const uint64_t seconds = std::min<uint64_t>(number_in(reply.retry_after), longest_retry_after / 1s);
    const Duration backoff = first_backoff * (1U << std::min(failures_++, 8U));
    return seconds * 1s + jittered(std::min(backoff, longest_backoff));
}

Duration Client::jittered(Duration duration) {
    return Duration(std::uniform_int_distribution(duration.count() / 2, duration.count())(random_));
}

}  // namespace hookgate::kube
