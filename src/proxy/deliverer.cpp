#include "hookgate/proxy/deliverer.h"

#include <algorithm>
#include <set>

#include "hookgate/base/log.h"
#include "hookgate/http/target.h"
#include "hookgate/proxy/balancer.h"
#include "hookgate/proxy/spool_job.h"

namespace hookgate::proxy {
namespace {

using spool::Store;

constexpr Duration shortest_pause{100};
constexpr Duration longest_pause{1000};
/// How long a route that is missing may hold up the deliveries for a receiver's other routes.
constexpr Duration longest_wait_for_route{30'000};
constexpr Duration pace_interval{10'000};

bool takes_deliveries(const std::shared_ptr<upstream::Backend>& backend) {
    return backend->view->availability == gate::Availability::up && !backend->view->is_silent;
}

/// Whether the next delivery would likely fare the same.
bool is_general_failure(int status) {
    return status == 0 || status == 429 || (status >= 502 && status <= 504);
}

}  // namespace

Deliverer::Deliverer(Context& context, std::shared_ptr<spool::Queue> queue)
    : context_(context), queue_(std::move(queue)), pause_timer_(context.loop, [this] {
          enter(State::idle);
          choose();
      }) {}

Deliverer::~Deliverer() {
    queue_->watch({});
}

void Deliverer::enter(State state) {
    const auto is_busy = [](State each) { return each > State::pausing ? 1 : 0; };
    context_.totals.deliveries_in_flight.add(is_busy(state) - is_busy(state_));
    state_ = state;
}

void Deliverer::pause(Duration time) {
    replay_.reset();
    enter(State::pausing);
    pause_timer_.start(time);
}

void Deliverer::follow(std::shared_ptr<const VirtualHost> site) {
    site_ = std::move(site);
    const VirtualHost::Path* const path = open_path();
    std::erase_if(missing_since_, [&](const auto& missing) {
        return path == nullptr ||
               choose_backend(*path, missing.first)->readiness(missing.first) == upstream::Readiness::ready;
    });
    if (path == nullptr) pace_.reset();
    if (state_ == State::connecting && path == nullptr) pause(shortest_pause);
    choose();
}

void Deliverer::wake() {
    was_woken_ = true;
    choose();
}

const VirtualHost::Path* Deliverer::open_path() const {
    if (!site_ || !context_.snapshot().delivers_spooled) return nullptr;
    const VirtualHost::Path* const path = site_->find_path(queue_->prefix);
    return path != nullptr && std::any_of(path->backends.begin(), path->backends.end(), takes_deliveries)
               ? path
               : nullptr;
}

// Choosing

void Deliverer::choose() {
    const VirtualHost::Path* const path =
        state_ == State::idle && queue_->has_backlog() ? open_path() : nullptr;
    if (path == nullptr) return;
    enter(State::choosing);
    was_woken_ = false;
    run_in_spool<std::optional<Store::Next>>(
        queue_->spool, spool::Sync::no, context_.mailbox,
        [&queue = *queue_, max_age = path->settings.spool_max_age](Store& store) {
            return queue.spool.is_rerouting() ? std::nullopt : store.next(queue.id(), max_age);
        },
        [this](const auto& next) { on_chosen(next); });
}

void Deliverer::on_chosen(const Result<std::optional<Store::Next>>& next) {
    if (!next) return pause(longest_pause);
    const VirtualHost::Path* const path = open_path();
    if (!*next || path == nullptr) {
        enter(State::idle);
        return was_woken_ ? choose() : void();
    }

    delivery_ = **next;
    if (reroute_if_moved()) return pause(shortest_pause);
    const std::string_view target = http::path_of(delivery_.summary.target);
    const upstream::RouteView* const known = path->backends.front()->view->route_for(target);
    const upstream::Route::Id route = known != nullptr ? known->id : upstream::Route::none;
    const std::shared_ptr<upstream::Backend>& backend = choose_backend(*path, route);
    if (backend->readiness(route) != upstream::Readiness::ready) return wait_for_route(*backend, route);
    enter(State::connecting);
    replay_ = net::make_owned<Replay>(context_, path->settings, backend, route, delivery_.summary,
                                      static_cast<Source&>(*this));
}

/// Whether a reload has given the delivery's target to another path.
bool Deliverer::reroute_if_moved() {
    const VirtualHost::Path* const path =
        site_ ? site_->path_for(http::path_of(delivery_.summary.target)) : nullptr;
    if (path != nullptr && path->queue == queue_) return false;
    queue_->spool.reroute();
    return true;
}

void Deliverer::wait_for_route(const upstream::Backend& backend, upstream::Route::Id route) {
    const Instant now = context_.loop.now();
    if (backend.readiness(route) == upstream::Readiness::checking ||
        now - missing_since_.try_emplace(route, now).first->second < longest_wait_for_route)
        return pause(shortest_pause);
    queue_->spool.post({.work = [id = delivery_.id](Store& store) {
        store.park_waiting(id, spool::Cause::unrouted, "the receiver is up, but does not have its route");
    }});
    pause({});
}

// Sending

void Deliverer::on_connected() {
    enter(State::claiming);
    run_in_spool<std::optional<Store::Content>>(
        queue_->spool, spool::Sync::yes, context_.mailbox,
        [&queue = *queue_, id = delivery_.id](Store& store) { return store.claim(queue.id(), id); },
        [this](auto content) { on_claimed(std::move(content)); });
}

void Deliverer::on_claimed(Result<std::optional<Store::Content>> content) {
    if (!content || !*content) return pause(content ? Duration{} : longest_pause);
    Store::Content& start = **content;
    claim_ = start.claim;
    enter(State::sending);
    // The connection may have been lost meanwhile.
    replay_ ? replay_->begin(start.head, std::move(start.body))
            : on_outcome({Replay::Outcome::Kind::not_delivered});
}

void Deliverer::on_body_wanted() {
    is_reading_ = true;
    run_in_spool<Store::Content>(
        queue_->spool, spool::Sync::no, context_.mailbox,
        [claim = claim_](Store& store) { return store.read(claim); },
        [this](Result<Store::Content> content) {
            is_reading_ = false;
            if (state_ != State::sending) return;
            if (!content) return replay_->fail_reading(content.problem().why);
            claim_ = content->claim;
            replay_->add_body(std::move(content->body));
        });
}

void Deliverer::on_outcome(const Replay::Outcome& outcome) {
    if (state_ == State::claiming) return replay_.reset();
    if (state_ == State::sending) record(outcome);
    // A receiver that fails every call gets fewer, so that the whole queue is not parked in a moment.
    if (!replay_ || is_general_failure(replay_->status()))
        return pause(backoff_ = std::clamp(2 * backoff_, shortest_pause, longest_pause));
    backoff_ = {};
    replay_.reset();
    enter(State::idle);
    choose();
}

void Deliverer::record(const Replay::Outcome& outcome) {
    using Kind = Replay::Outcome::Kind;
    if (outcome.kind == Kind::delivered) {
        queue_->delivered.add();
        check_pace();
        if (context_.settings().access_log) log_delivery();
    }
    // With no sync: after a power cut it is still marked as being sent, and so is parked.
    queue_->spool.post({.work = [claim = claim_, outcome](Store& store) {
        switch (outcome.kind) {
            case Kind::delivered: return store.remove(claim);
            case Kind::not_delivered: return store.put_back(claim);
            case Kind::parked: return store.park(claim, outcome.cause, outcome.reason);
        }
    }});
    if (outcome.kind == Kind::not_delivered) reroute_if_moved();
}

/// Deliveries go one at a time, so a receiver that served several at once may never catch up.
void Deliverer::check_pace() {
    const Instant now = context_.loop.now();
    if (pace_ && now - pace_->since < pace_interval) return;
    const int64_t waiting = queue_->counts().waiting;
    if (pace_ && waiting > pace_->waiting && now - pace_->since < 2 * pace_interval) {
        log::repeating(queue_->site, "the spool grows although the receiver is up",
                       {{"site", queue_->site},
                        {"waiting", std::to_string(waiting)},
                        {"fix", "have the receiver answer before it does slow work"}});
    }
    pace_ = {now, waiting};
}

void Deliverer::log_delivery() const {
    const spool::Summary& summary = delivery_.summary;
    log::info("delivered", {{"site", queue_->site},
                            {"caller", summary.caller},
                            {"method", summary.method},
                            {"path", http::path_of(summary.target)},
                            {"status", std::to_string(replay_->status())},
                            {"ms", std::to_string((spool::timestamp_now() - summary.received).count())},
                            {"id", summary.request_id},
                            {"delivery", summary.delivery_id},
                            {"backend", replay_->backend().pool->view().url},
                            {"spooled", std::to_string(delivery_.id)}});
}

// All queues

void Deliverers::follow() {
    std::set<const spool::Queue*> wanted;
    for (const std::shared_ptr<VirtualHost>& site : context_.sites()) {
        for (const VirtualHost::Path& path : site->paths) {
            spool::Queue* const queue = path.queue.get();
            if (queue == nullptr) continue;
            wanted.insert(queue);
            const auto [place, is_new] = deliverers_.try_emplace(queue, context_, path.queue);
            if (is_new) {
                queue->watch([this, queue, address = context_.mailbox.address()] {
                    address->send([this, queue] {
                        if (const auto found = deliverers_.find(queue); found != deliverers_.end())
                            found->second.wake();
                    });
                });
            }
            place->second.follow(site);
        }
    }
    for (auto& [queue, deliverer] : deliverers_) {
        if (!wanted.contains(queue)) deliverer.follow(nullptr);
    }
}

void Deliverers::drop_finished() {
    std::erase_if(deliverers_, [](const auto& entry) { return entry.second.is_done(); });
}

}  // namespace hookgate::proxy
