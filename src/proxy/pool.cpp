#include "hookgate/proxy/pool.h"

#include <algorithm>

#include "hookgate/base/log.h"

namespace hookgate::proxy {
namespace {

using namespace std::chrono_literals;

/// Well under the time after which any common server drops an idle connection, so that the two never race.
constexpr Duration idle_time = 500ms;
/// More would only overflow the backlog of a server that has just come back.
constexpr size_t most_dials_at_once = 32;
constexpr Duration pressure_interval = 250ms;
/// Stray bytes on a shared connection could pass for the next caller's reply.
constexpr Duration no_reuse_after_strays = 1min;
/// A server that takes one connection at a time cannot answer a check while another is kept open.
constexpr Duration no_reuse_after_timeout = 2s;
constexpr Duration poll_interval = 50ms;
/// A new connection that gets no reply for this long may be in the server's backlog.
constexpr Duration slow_accept = 50ms;
/// If closing one connection has not helped it, the server is more likely at work on a slow call.
constexpr Duration pause_after_freeing = 200ms;

}  // namespace

Pool::Pool(Context& context, std::shared_ptr<const upstream::EndpointView> view)
    : context_(context),
      view_(std::move(view)),
      idle_timer_(context.loop, [this] { drop_stale(); }),
      pressure_timer_(context.loop, [this] { relieve_pressure(); }),
      poll_timer_(context.loop, [this] { on_poll(); }) {}

void Pool::update(std::shared_ptr<const upstream::EndpointView> view) {
    if (view->timeouts != view_->timeouts) forbid_reuse(no_reuse_after_timeout);
    if (view->generation != view_->generation) {
        idle_.clear();
        dialing_.clear();
    }
    view_ = std::move(view);
}

void Pool::notify_calls() {
    // Queued calls first, so that none takes a connection that it must not have.
    for (List<Call>* calls : {&whole_calls_, &partial_calls_, &held_calls_})
        calls->for_each([](Call& call) { call.reconsider(); });
    serve_waiting();
    active_calls_.for_each([](Call& call) { call.on_checked(); });
}

void Pool::recheck() {
    recheck_sequence_ = view_->feedback->request_check();
    for (List<Call>* calls : {&whole_calls_, &partial_calls_})
        calls->for_each([](Call& call) { call.reconsider(); });
}

// Calls

void Pool::enqueue(Call& call, bool whole) {
    move(call, Call::Place::queued, whole ? whole_calls_ : partial_calls_);
    serve_waiting();
    if (call.place_ == Call::Place::queued) limit_queue();
}

void Pool::hold(Call& call) {
    move(call, Call::Place::held, held_calls_);
    if (!poll_timer_.running()) poll_timer_.repeat(poll_interval);
    limit_queue();
}

void Pool::move(Call& call, Call::Place place, List<Call>& list) {
    leave(call);
    call.place_ = place;
    ++(place == Call::Place::held ? held_ : queued_);
    list.push_back(call);
}

void Pool::limit_queue() {
    const size_t limit =
        context_.settings().limits.backend_queue.value_or(context_.snapshot().max_connections);
    if (waiting() <= limit + dialing_.size()) return;
    context_.totals.hit(Limit::backend_queue);
    // Not the newest partial call: every call with a body is that for a moment.
    turn_away(held_ > 0                ? held_calls_.back()
              : partial_calls_.empty() ? whole_calls_.back()
                                       : partial_calls_.front());
}

void Pool::leave(Call& call) {
    const Call::Place place = std::exchange(call.place_, Call::Place::elsewhere);
    if (place != Call::Place::elsewhere) --(place == Call::Place::held ? held_ : queued_);
    call.unlink();
    end_accept_wait(call);
}

void Pool::turn_away(Call& call) {
    leave(call);
    call.on_turned_away("too many calls are waiting for the backend");
}

Pool::Call* Pool::newest_waiting(Limit limit) {
    Call* newest = nullptr;
    for (List<Call>* calls : {&whole_calls_, &partial_calls_, &held_calls_}) {
        if (limit == Limit::buffer_memory) {
            calls->for_each([&](Call& call) { newest = call.holds_memory() ? &call : newest; });
        } else if (!calls->empty()) {
            newest = &calls->back();
        }
    }
    return newest;
}

/// The two queues take turns, so that neither starves.
Pool::Call& Pool::next_waiting() {
    partial_call_is_next_ = !partial_calls_.empty() && (whole_calls_.empty() || !partial_call_is_next_);
    Call& call = partial_call_is_next_ ? partial_calls_.front() : whole_calls_.front();
    leave(call);
    return call;
}

void Pool::serve_waiting() {
    while (queued_ > 0 && !idle_.empty()) {
        net::Owned<upstream::Connection> connection = std::move(idle_.back().connection);
        idle_.pop_back();
        ++lent_;
        Call& call = next_waiting();
        active_calls_.push_back(call);
        if (connection->calls() == 0) await_accept(call);
        call.on_connection(std::move(connection));
    }

    while (dialing_.size() < std::min(queued_, most_dials_at_once) && connections() < most_connections()) {
        dialing_.push_back(net::make_owned<upstream::Connection>(context_.loop, view_->destination,
                                                                 static_cast<User&>(*this)));
    }
    if (queued_ > 0 && !pressure_timer_.running()) pressure_timer_.start(pressure_interval);
}

void Pool::relieve_pressure() {
    if (queued_ == 0) return dialing_.clear();
    if (connections() >= most_connections()) {
        size_t wanted = queued_;
        active_calls_.for_each([&](Call& call) {
            if (wanted > 0 && call.give_way()) --wanted;
        });
    }
    serve_waiting();
}

void Pool::on_poll() {
    held_calls_.for_each([](Call& call) { call.reconsider(); });
    if (!idle_.empty() && should_free_a_worker() && !idle_.empty()) idle_.erase(idle_.begin());
    if (held_calls_.empty() && accept_waits_.empty()) poll_timer_.stop();
}

// Servers that serve few connections at a time

void Pool::await_accept(Call& call) {
    call.accept_wait_.since = context_.loop.now();
    accept_waits_.push_back(call.accept_wait_);
    if (!poll_timer_.running()) poll_timer_.repeat(poll_interval);
}

/// Each connection that is kept open ties up one of such a server's workers, and calls on newer ones starve.
/// If one may be starving, this closes the connections that were never used, and says to close one that was.
bool Pool::should_free_a_worker() {
    if (accept_waits_.empty() || context_.loop.now() - accept_waits_.front().since < slow_accept)
        return false;
    accept_waits_.front().since = context_.loop.now() + pause_after_freeing;
    std::erase_if(idle_, [](const Idle& idle) { return idle.connection->calls() == 0; });
    return true;
}

// Connections

/// A call that was sent cannot be turned away, so one backend's may not take all the room that others share.
size_t Pool::most_connections() const {
    const size_t limit = context_.settings().limits.backend_connections;
    if (!context_.has_several_backends()) return limit;
    const Snapshot& snapshot = context_.snapshot();
    return std::clamp<size_t>(snapshot.max_connections / snapshot.workers / 2, 1, limit);
}

void Pool::release(net::Owned<upstream::Connection> connection, bool reusable) {
    --lent_;
    if (connection->sent_strays()) forbid_reuse(no_reuse_after_strays);
    if (reusable && context_.loop.now() >= no_reuse_until_ && connection->generation == view_->generation &&
        !should_free_a_worker()) {
        keep(std::move(connection));
    }
    connection.reset();
    serve_waiting();
}

void Pool::forbid_reuse(Duration time) {
    no_reuse_until_ = std::max(no_reuse_until_, context_.loop.now() + time);
    idle_.clear();
}

void Pool::keep(net::Owned<upstream::Connection> connection) {
    connection->set_user(*this);
    connection->stream().resume();
    idle_.push_back({std::move(connection), context_.loop.now()});
    if (!idle_timer_.running()) idle_timer_.start(idle_time);
}

void Pool::drop_stale() {
    const Instant now = context_.loop.now();
    std::erase_if(idle_, [&](const Idle& idle) { return now - idle.since >= idle_time; });
    if (!idle_.empty()) idle_timer_.start(idle_.front().since + idle_time - now);
}

void Pool::on_connected(upstream::Connection& connection) {
    const auto dial = std::find_if(dialing_.begin(), dialing_.end(),
                                   [&](const auto& each) { return each.get() == &connection; });
    net::Owned<upstream::Connection> made = std::move(*dial);
    dialing_.erase(dial);

    // A process that has just started may not have its routes yet.
    const net::ListenerLookup::Id listener =
        view_->listener ? context_.listeners.find(view_->destination.addresses) : std::nullopt;
    if (listener && listener != view_->listener) return recheck();
    made->generation = view_->generation;
    keep(std::move(made));
    serve_waiting();
}

void Pool::on_failure(upstream::Connection& connection, const upstream::Failure& failure) {
    if (connection.sent_strays()) forbid_reuse(no_reuse_after_strays);
    std::erase_if(idle_, [&](const Idle& idle) { return idle.connection.get() == &connection; });
    if (std::erase_if(dialing_, [&](const auto& dial) { return dial.get() == &connection; }) == 0) {
        // A server that stops keeping connections may have restarted, even if its listening socket is the
        // same.
        if (connection.calls() > 1) recheck();
        return serve_waiting();
    }

    log::repeating(view_->url, "cannot connect to the backend",
                   {{"backend", view_->url}, {"cause", failure.why}});
    // In a shortage, the open connections still serve, and the pressure timer dials again.
    if (failure.kind != upstream::Failure::Kind::shortage) recheck();
}

}  // namespace hookgate::proxy
