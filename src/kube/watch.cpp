#include "hookgate/kube/watch.h"

#include <format>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/kube/ca_bundles.h"

namespace hookgate::kube {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_answer = 10s;
/// The server ends a watch after this long, so a connection that has died in silence is noticed soon after.
constexpr Duration watch_time = 90s;
/// A watch that ends sooner counts as a failure, lest it be restarted in a tight loop.
constexpr Duration shortest_sound_watch = 1s;
/// Starts a watch from whatever state the server has in its cache.
constexpr std::string_view any_version = "0";
/// A server names this feature when its etcd lacks it.
constexpr std::string_view progress_feature = "RequestWatchProgress";

bool is_secret(const config::KubeObject& object) {
    return object.kind == config::KubeObject::Kind::secret;
}

Problem not_found(const config::KubeObject& object) {
    return {"not_found", object.text(), "the object does not exist",
            is_secret(object) ? "create it, or correct cert-secret" : "create it, or correct webhook-config"};
}

Problem too_large(const config::KubeObject& object, const Update& update) {
    return {"too_large", object.text(), update.error,
            is_secret(object)
                ? "move other keys to another Secret"
                : "move some webhooks to another object, or keep only their own CAs in caBundle"};
}

}  // namespace

Watch::Watch(net::Loop& loop, config::Cluster cluster, config::KubeObject object, Access access,
             net::Callback on_change)
    : loop_(loop),
      on_change_(std::move(on_change)),
      client_(loop, std::move(cluster), std::move(object), access),
      next_try_(loop, [this] { begin(); }),
      job_(loop) {
    begin();
}

void Watch::begin() {
    needs_get_ ? get() : watch();
}

void Watch::send(Client::Request request, std::function<void(Client::Reply)> on_done) {
    request.method = "GET";
    client_.send(std::move(request), [this, on_done = std::move(on_done)](Result<Client::Reply> reply) {
        reply ? on_done(std::move(*reply)) : retry(reply.problem());
    });
}

void Watch::end_request() {
    client_.cancel();
    watch_end_.reset();
    reader_.reset();
}

// The get

void Watch::get() {
    reader_.emplace(ObjectReader::Body::object);
    send({.target = client_.object_path(),
          .timeout = time_to_answer,
          .on_body =
              [this](std::string_view bytes) {
                  reader_->read(bytes);
                  if (reader_->failed()) on_got({.status = 200});
              }},
         [this](const Client::Reply& reply) { on_got(reply); });
}

void Watch::on_got(const Client::Reply& reply) {
    client_.cancel();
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
    load(reader_->take().value_or(Update::not_understood()), [this](Update update) {
        if (update.too_large) return retry(too_large(object(), update));
        if (update.error_status != 0)
            return retry({"api_error", client_.api_text(), update.error, "correct kube-api"});
        version_got_ = number_in(std::exchange(update.resource_version, {}));
        learn(std::move(update));
        watch();
    });
}

// The watch

void Watch::watch() {
    const Duration length = client_.jittered(watch_time);
    std::string target = std::format("{}?watch=true&fieldSelector=metadata.name%3D{}&timeoutSeconds={}",
                                     collection_of(object()), object().name, length / 1s);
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
         [this](Client::Reply reply) {
             watch_end_ = std::move(reply);
             if (!job_.running()) on_watch_end();
         });
}

/// Events that arrive while bundles are being loaded are merged in the reader, so a burst never queues up.
void Watch::take_events() {
    std::optional<Update> events = reader_->take();
    if (!events) {
        if (watch_end_) on_watch_end();
        return;
    }
    load(std::move(*events), [this](Update update) {
        if (update.error_status != 0) {
            learn(update);
            return on_error_event(update);
        }
        learn(std::move(update));
        take_events();
    });
}

void Watch::on_error_event(const Update& update) {
    if (update.too_large) return retry(too_large(object(), update));
    if (update.error_status == 410) {
        watch_end_ = {.status = update.error_status};
        return on_watch_end();
    }
    if (!resource_version_.empty() || !update.error.contains(progress_feature))
        return retry({"api_error", client_.api_text(), update.error, "see the API server's health"});

    // Over an etcd that cannot report its progress, the server starts only from its cache, and without
    // bookmarks.
    resource_version_ = any_version;
    end_request();
    watch();
}

void Watch::on_watch_end() {
    const Client::Reply reply = watch_end_.value_or(Client::Reply());
    end_request();
    const bool lasted = loop_.now() - watch_began_ >= shortest_sound_watch;
    if (reply.status == 200 && lasted) client_.reset_backoff();

    // 410 says only that the version is too old to resume from.
    if (reply.status == 410) needs_get_ = true;
    if (reply.status != 410 && (reply.failure || reply.status != 200)) return retry_after_failure(reply);
    lasted ? begin() : next_try_.start(client_.next_backoff());
}

// Outcomes

void Watch::load(Update update, std::function<void(Update)> on_loaded) {
    job_.start(
        [update = std::move(update), source = object().text(), access = client_.access(),
         known = state_.object ? state_.object : std::make_shared<const Object>()]() mutable {
            return load_bundles(std::move(update), source, known->webhooks, access);
        },
        std::move(on_loaded));
}

void Watch::learn(Update update) {
    const uint64_t version = number_in(update.resource_version);
    if (!update.resource_version.empty()) resource_version_ = std::move(update.resource_version);
    if (version != 0 && version < version_got_) return;
    if (update.object && (!state_.object || *state_.object != *update.object)) {
        if (!is_secret(object()) && (!state_.object || state_.object->webhooks != update.object->webhooks))
            log::info("read the cluster's webhook configuration", {{"object", object().text()}});
        state_.object = std::make_shared<const Object>(std::move(*update.object));
        on_change_();
    }
    if (update.deleted) return set_problem(not_found(object()));
    // After a get, only the first event of the watch that follows can show that all is well again.
    if (!update.object || needs_get_) return;
    set_problem(std::nullopt);
    if (!std::exchange(state_.has_watched, true)) on_change_();
}

void Watch::retry_after_failure(const Client::Reply& reply) {
    retry(client_.explain(reply, needs_get_ ? "read" : "watch"), reply);
}

void Watch::retry(Problem problem, const Client::Reply& reply) {
    job_.abandon();
    end_request();
    needs_get_ = true;
    set_problem(std::move(problem));
    next_try_.start(client_.next_backoff(reply));
}

void Watch::set_problem(std::optional<Problem> problem) {
    if (problem == state_.problem) return;
    const std::optional<Problem> before = std::exchange(state_.problem, std::move(problem));
    // Before the first read, the gate tells the reason.
    if (state_.object && state_.problem && (!before || before->code != state_.problem->code)) {
        log::warning("cannot follow the cluster, so its last known state stands",
                     {{"object", object().text()}, {"reason", state_.problem->text()}});
    } else if (state_.watching()) {
        log::info("following the cluster", {{"object", object().text()}});
    }
    on_change_();
}

}  // namespace hookgate::kube
