#include "hookgate/kube/watch.h"

#include <fmt/core.h>

#include <charconv>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/http/writer.h"
#include "hookgate/kube/ca_bundles.h"

namespace hookgate::kube {
namespace {

using namespace std::chrono_literals;

constexpr size_t largest_status = 16 * KiB;
constexpr size_t largest_credential = 4 * MiB;
constexpr Duration time_to_answer = 10s;
/// The server ends a watch after this long, so a connection that has died in silence is noticed soon after.
constexpr Duration watch_time = 90s;
constexpr Duration first_backoff = 200ms;
constexpr Duration longest_backoff = 5s;
constexpr Duration longest_retry_after = 1min;
/// A watch that ends sooner counts as a failure, lest it be restarted in a tight loop.
constexpr Duration shortest_sound_watch = 1s;
/// Starts a watch from whatever state the server has in its cache.
constexpr std::string_view any_version = "0";
/// A server names this feature when its etcd lacks it.
constexpr std::string_view progress_feature = "RequestWatchProgress";

struct Resource {
    std::string_view group;
    std::string_view plural;
};

Resource resource_of(config::WebhookConfig::Kind kind) {
    using Kind = config::WebhookConfig::Kind;
    if (kind == Kind::crd) return {"apiextensions.k8s.io", "customresourcedefinitions"};
    return {"admissionregistration.k8s.io",
            kind == Kind::mutating ? "mutatingwebhookconfigurations" : "validatingwebhookconfigurations"};
}

std::string collection_of(const config::WebhookConfig& object) {
    const Resource resource = resource_of(object.kind);
    return fmt::format("/apis/{}/v1/{}", resource.group, resource.plural);
}

/// Zero if the text is no number.
uint64_t number_in(std::string_view text) {
    uint64_t number = 0;
    std::from_chars(text.begin(), text.end(), number);
    return number;
}

Problem not_found(const config::WebhookConfig& object) {
    return {"not_found", object.text(), "the object does not exist", "create it, or correct webhook-config"};
}

Problem too_large(const config::WebhookConfig& object, const News& news) {
    return {"too_large", object.text(), news.error,
            "move some webhooks to another object, or keep only their own CAs in caBundle"};
}

Problem explain(const upstream::Fetch::Reply& reply, const config::WebhookConfig& object,
                const config::Url& api, const std::string& credentials, std::string_view verb) {
    if (reply.failure && reply.failure->kind == upstream::Failure::Kind::untrusted) {
        return {"api_untrusted", api.text(),
                "the API server's certificate is not trusted: " + reply.failure->why,
                "put its CA in " + credentials + "/ca.crt, or correct kube-api"};
    }
    if (reply.failure) {
        return {"api_unreachable", api.text(), "cannot read " + object.text() + ": " + reply.failure->why,
                "check kube-api, and that the network lets this pod reach it"};
    }
    if (reply.status == 401) {
        return {"unauthorized", credentials + "/token", "the API server rejects the token",
                "mount a service-account token that is in date"};
    }
    if (reply.status == 403) {
        const Resource resource = resource_of(object.kind);
        return {"forbidden", object.text(), fmt::format("the service account may not {} it", verb),
                fmt::format("bind it to a ClusterRole with the rule {{apiGroups: [{}], resources: [{}], "
                            "resourceNames: [{}], verbs: [get, watch]}}",
                            resource.group, resource.plural, object.name)};
    }
    return {"api_error", api.text(),
            fmt::format("reading {} gave {}: {}", object.text(), reply.status, status_message(reply.body)),
            "see the API server's health"};
}

}  // namespace

Watch::Watch(net::Loop& loop, const config::Url& api, std::string credentials, config::WebhookConfig object,
             net::Callback on_change)
    : loop_(loop),
      api_(api),
      credentials_folder_(std::move(credentials)),
      object_(std::move(object)),
      on_change_(std::move(on_change)),
      resolver_(loop, api,
                [this] {
                    if (std::exchange(awaits_address_, false)) connect();
                }),
      next_try_(loop, [this] { begin(); }),
      job_(loop) {
    begin();
}

// Each request begins here, because the token rotates.
void Watch::begin() {
    job_.start([folder = credentials_folder_, host = api_.host,
                last = credentials_] { return read_credentials(folder, host, last); },
               [this](Result<Credentials> read) {
                   if (!read) return retry(read.problem());
                   credentials_ = std::move(*read);
                   awaits_address_ = resolver_.addresses().empty();
                   if (awaits_address_ || failures_ > 0) resolver_.refresh();
                   if (!resolver_.addresses().empty()) connect();
               });
}

Result<Watch::Credentials> Watch::read_credentials(const std::string& folder, const std::string& host,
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

void Watch::connect() {
    if (resolver_.addresses().empty()) return retry(resolver_.problem().value_or(Problem()));
    needs_get_ ? get() : watch();
}

void Watch::send(upstream::Fetch::Request request, std::function<void(upstream::Fetch::Reply)> on_done) {
    request.method = "GET";
    request.body_kept = largest_status;
    request.host = api_.authority();
    http::write_field(request.fields, "Authorization", "Bearer " + credentials_.token);
    fetch_ = net::make_owned<upstream::Fetch>(loop_,
                                              upstream::Destination{resolver_.addresses(), credentials_.tls},
                                              std::move(request), std::move(on_done));
}

void Watch::end_request() {
    fetch_.reset();
    watch_end_.reset();
    reader_.reset();
}

// The get

void Watch::get() {
    reader_.emplace(ObjectReader::Body::object);
    send({.target = collection_of(object_) + "/" + object_.name,
          .timeout = time_to_answer,
          .on_body =
              [this](std::string_view bytes) {
                  reader_->read(bytes);
                  if (reader_->failed()) on_got({.status = 200});
              }},
         [this](const upstream::Fetch::Reply& reply) { on_got(reply); });
}

void Watch::on_got(const upstream::Fetch::Reply& reply) {
    fetch_.reset();
    if (reply.failure || (reply.status != 200 && reply.status != 404)) return retry_after_failure(reply);

    // An object's own version may be too old to watch from. With none, the watch starts from the present
    // state.
    resource_version_.clear();
    version_got_ = 0;
    if (reply.status == 404) {
        learn({.deleted = true});
        return watch();
    }
    reader_->end_document();
    load(reader_->take().value_or(News::not_understood()), [this](News news) {
        if (news.too_large) return retry(too_large(object_, news));
        if (news.error_status != 0) return retry({"api_error", api_.text(), news.error, "correct kube-api"});
        version_got_ = number_in(std::exchange(news.resource_version, {}));
        learn(std::move(news));
        watch();
    });
}

// The watch

void Watch::watch() {
    const Duration length = jittered(watch_time);
    std::string target = fmt::format("{}?watch=true&fieldSelector=metadata.name%3D{}&timeoutSeconds={}",
                                     collection_of(object_), object_.name, length / 1s);
    if (resource_version_ != any_version) target += "&allowWatchBookmarks=true";
    if (!resource_version_.empty())
        target += "&resourceVersion=" + percent_encoded(resource_version_, "%&#+");
    needs_get_ = false;
    watch_began_ = loop_.now();
    reader_.emplace(ObjectReader::Body::events);
    send({.target = std::move(target),
          .timeout = length + time_to_answer,
          .on_body =
              [this](std::string_view bytes) {
                  reader_->read(bytes);
                  if (!job_.running()) take_events();
              }},
         [this](upstream::Fetch::Reply reply) {
             watch_end_ = std::move(reply);
             if (!job_.running()) on_watch_end();
         });
}

/// Events that arrive while bundles are being loaded are merged in the reader, so a burst never queues up.
void Watch::take_events() {
    std::optional<News> events = reader_->take();
    if (!events) {
        if (watch_end_) on_watch_end();
        return;
    }
    load(std::move(*events), [this](News news) {
        if (news.error_status != 0) {
            learn(news);
            return on_error_event(news);
        }
        learn(std::move(news));
        take_events();
    });
}

void Watch::on_error_event(const News& news) {
    if (news.too_large) return retry(too_large(object_, news));
    if (news.error_status == 410) {
        watch_end_ = {.status = news.error_status};
        return on_watch_end();
    }
    if (!resource_version_.empty() || news.error.find(progress_feature) == std::string::npos)
        return retry({"api_error", api_.text(), news.error, "see the API server's health"});

    // Over an etcd that cannot report its progress, the server starts only from its cache, and without
    // bookmarks.
    resource_version_ = any_version;
    end_request();
    watch();
}

void Watch::on_watch_end() {
    const upstream::Fetch::Reply reply = watch_end_.value_or(upstream::Fetch::Reply());
    end_request();
    const bool lasted = loop_.now() - watch_began_ >= shortest_sound_watch;
    if (reply.status == 200 && lasted) failures_ = 0;

    // 410 says only that the version is too old to resume from.
    if (reply.status == 410) needs_get_ = true;
    if (reply.status != 410 && (reply.failure || reply.status != 200)) return retry_after_failure(reply);
    lasted ? begin() : back_off();
}

// Outcomes

void Watch::load(News news, std::function<void(News)> on_loaded) {
    job_.start(
        [news = std::move(news), source = object_.text(),
         known = state_.webhooks ? state_.webhooks : std::make_shared<const Webhooks>()]() mutable {
            return load_bundles(std::move(news), source, *known);
        },
        std::move(on_loaded));
}

void Watch::learn(News news) {
    const uint64_t version = number_in(news.resource_version);
    if (!news.resource_version.empty()) resource_version_ = std::move(news.resource_version);
    if (version != 0 && version < version_got_) return;
    if (news.webhooks && (!state_.webhooks || *state_.webhooks != *news.webhooks)) {
        state_.webhooks = std::make_shared<const Webhooks>(std::move(*news.webhooks));
        log::info("read the cluster's webhook configuration", {{"object", object_.text()}});
        on_change_();
    }
    if (news.deleted) return set_problem(not_found(object_));
    // After a get, only the first event of the watch that follows can show that all is well again.
    if (!news.webhooks || needs_get_) return;
    set_problem(std::nullopt);
    if (!std::exchange(state_.has_watched, true)) on_change_();
}

void Watch::retry_after_failure(const upstream::Fetch::Reply& reply) {
    const uint64_t seconds = std::min<uint64_t>(number_in(reply.retry_after), longest_retry_after / 1s);
    retry(explain(reply, object_, api_, credentials_folder_, needs_get_ ? "read" : "watch"), seconds * 1s);
}

void Watch::retry(Problem problem, Duration at_least) {
    job_.abandon();
    end_request();
    needs_get_ = true;
    set_problem(std::move(problem));
    back_off(at_least);
}

void Watch::back_off(Duration at_least) {
    const Duration backoff = first_backoff * (1U << std::min(failures_++, 8U));
    next_try_.start(at_least + jittered(std::min(backoff, longest_backoff)));
}

/// Between half and all of `duration`, so that replicas do not return together.
Duration Watch::jittered(Duration duration) {
    return Duration(std::uniform_int_distribution(duration.count() / 2, duration.count())(random_));
}

void Watch::set_problem(std::optional<Problem> problem) {
    if (problem == state_.problem) return;
    const std::optional<Problem> before = std::exchange(state_.problem, std::move(problem));
    // Before the first read, the gate tells the reason.
    if (state_.webhooks && state_.problem && (!before || before->code != state_.problem->code)) {
        log::warning("cannot follow the cluster, so its last known state stands",
                     {{"object", object_.text()}, {"reason", state_.problem->text()}});
    } else if (state_.watching()) {
        log::info("following the cluster", {{"object", object_.text()}});
    }
    on_change_();
}

}  // namespace hookgate::kube
