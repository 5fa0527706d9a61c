#include "hookgate/kube/patcher.h"

#include <nlohmann/json.hpp>

#include <format>

#include "hookgate/base/log.h"
#include "hookgate/certs/blocks.h"
#include "hookgate/http/writer.h"

namespace hookgate::kube {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

/// Patches pass through the cluster's admission webhooks, which may take this long.
constexpr Duration time_to_patch = 35s;
constexpr Duration time_to_show = 1s;
/// If something undoes each write at once, the API server still gets only one in this time, after a burst.
constexpr Duration write_interval = 2s;
constexpr int write_burst = 30;

}  // namespace

Patcher::Patcher(net::Loop& loop, const Watch& watch, net::Callback on_change)
    : loop_(loop),
      watch_(watch),
      on_change_(std::move(on_change)),
      allowance_from_(Instant::min()),
      client_(loop, watch.cluster(), watch.object(), Access::write),
      wait_(loop, [this] {
          state_ = State::ready;
          on_change_();
      }) {}

std::string Patcher::seen_version() const {
    return watch_.state().object && !watch_.state().absent() ? watch_.state().object->resource_version : "";
}

bool Patcher::is_pending() const {
    return state_ == State::sending ||
           (state_ == State::awaiting_watch && seen_version() == patched_version_);
}

bool Patcher::is_ready() const {
    return !is_pending() && state_ != State::backing_off && allowance_from_ <= loop_.now();
}

bool Patcher::is_throttled() const {
    return allowance_from_ > loop_.now() - 2 * write_interval;
}

// Unlike a POST, an apply names the object in its path, so a role can allow it for one name alone.
void Patcher::create_empty_secret() {
    Json secret = {{"apiVersion", "v1"}, {"kind", "Secret"}, {"metadata", {{"name", watch_.object().name}}}};
    // The type cannot be changed later, so a manifest that is applied again needs it as it was.
    if (const auto& last = watch_.state().object; last && last->type == "kubernetes.io/tls")
        secret.update({{"type", last->type}, {"data", {{"tls.crt", ""}, {"tls.key", ""}}}});
    send("apply-patch+yaml", secret.dump(), "create", "made sure that it exists");
}

void Patcher::set_data(const Files& files, std::string summary) {
    Json patch = {
        {"metadata", {{"resourceVersion", seen_version()}, {"annotations", {{renew_annotation, nullptr}}}}}};
    for (const auto& [name, bytes] : files) patch["data"][name] = certs::to_base64(bytes);
    send("merge-patch+json", patch.dump(), "patch", std::move(summary));
}

void Patcher::set_ca_bundles(const std::map<size_t, std::string>& bundles, std::string summary) {
    Json patch =
        Json::array({{{"op", "replace"}, {"path", "/metadata/resourceVersion"}, {"value", seen_version()}}});
    for (const auto& [index, pem] : bundles) {
        const std::string webhook = watch_.object().kind == config::KubeObject::Kind::crd
                                        ? "/spec/conversion/webhook"
                                        : std::format("/webhooks/{}", index);
        patch.push_back(
            {{"op", "add"}, {"path", webhook + "/clientConfig/caBundle"}, {"value", certs::to_base64(pem)}});
    }
    send("json-patch+json", patch.dump(), "patch", std::move(summary));
}

void Patcher::send(std::string_view type, std::string body, std::string_view verb, std::string summary) {
    state_ = State::sending;
    wait_.stop();
    patched_version_ = seen_version();
    allowance_from_ = std::max(allowance_from_, loop_.now() - write_burst * write_interval) + write_interval;
    Client::Request request{.method = "PATCH",
                            .target = client_.object_path() + "?fieldManager=" + std::string(field_manager),
                            .body = std::move(body),
                            .timeout = time_to_patch};
    http::write_field(request.fields, "Content-Type", std::format("application/{}", type));
    client_.send(std::move(request),
                 [this, verb, summary = std::move(summary)](const Result<Client::Reply>& reply) {
                     on_reply(reply, verb, summary);
                     on_change_();
                 });
}

void Patcher::on_reply(const Result<Client::Reply>& reply, std::string_view verb,
                       const std::string& summary) {
    const int status = reply ? reply->status : 0;
    if (status / 100 == 2) {
        ++patches_;
        log::info("issuer wrote", {{"object", watch_.object().text()}, {"change", summary}});
    }
    // Someone else has changed or deleted the object first, as replicas do all the time.
    const bool lost_race = status == 409 || (status == 404 && !patched_version_.empty());
    if (status / 100 == 2 || lost_race) {
        problem_.reset();
        client_.reset_backoff();
        state_ = State::awaiting_watch;
        return wait_.start(time_to_show);
    }
    problem_ = reply ? client_.explain(*reply, verb) : reply.problem();
    state_ = State::backing_off;
    wait_.start(client_.next_backoff(reply ? *reply : Client::Reply()));
}

}  // namespace hookgate::kube
