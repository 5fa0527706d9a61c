#include "hookgate/upstream/pool.h"

#include <algorithm>

#include "hookgate/base/log.h"

namespace hookgate::upstream {
namespace {

using namespace std::chrono_literals;
using overload::Shortage;

/// Well under the time after which any common server drops an idle connection, so that the two never race.
constexpr Duration idle_timeout = 500ms;
constexpr Duration dial_timeout = 10s;
/// More would only overflow the backlog of a server that has just come back.
constexpr size_t most_dials_at_once = 32;
/// A handshake that takes longer may never end, so no call is left to depend on it.
constexpr Duration slow_handshake = 1s;
/// A dial that takes longer has likely lost its first packet.
constexpr Duration slow_dial = 250ms;
constexpr Duration poll_interval = 50ms;
/// Stray bytes on a shared connection could pass for the next caller's reply.
constexpr Duration no_reuse_after_strays = 1min;
/// A server that takes one connection at a time cannot answer a check while another is kept open.
constexpr Duration no_reuse_after_timeout = 2s;
/// A new connection that gets no reply for this long may be in the server's backlog.
constexpr Duration slow_accept = 50ms;
/// If closing one connection has not helped it, the server is more likely at work on a slow call.
constexpr Duration pause_after_freeing = 200ms;
/// The callers that were turned away need a moment to leave.
constexpr Duration pause_after_shedding = 250ms;

net::Owned<Connection> take(std::vector<net::Owned<Connection>>& list, const Connection& connection) {
    const auto found =
        std::find_if(list.begin(), list.end(), [&](const auto& each) { return each.get() == &connection; });
    if (found == list.end()) return nullptr;
    net::Owned<Connection> taken = std::move(*found);
    list.erase(found);
    return taken;
}

}  // namespace

Environment::Environment(net::Loop& its_loop, overload::Manager& its_overload)
    : loop(its_loop),
      overload(its_overload),
      dial_timeouts(loop, dial_timeout),
      idle_timeouts(loop, idle_timeout),
      progress_timeouts(loop, {}) {}

Pool::Pool(Environment& environment, std::shared_ptr<const EndpointView> view)
    : environment_(environment),
      view_(std::move(view)),
      evictable_([this](const Shortage& shortage) { return shed(shortage); }),
      queue_service_(environment.loop, [this] { serve_queue(); }),
      notification_(environment.loop, [this] { notify_waiters(); }),
      poll_timer_(environment.loop, [this] { on_poll(); }) {}

void Pool::update(std::shared_ptr<const EndpointView> view) {
    if (view->timeouts != view_->timeouts) forbid_reuse(no_reuse_after_timeout);
    if (view->generation != view_->generation) {
        idle_.clear();
        dialing_.clear();
    }
    view_ = std::move(view);
}

void Pool::notify_waiters() {
    for (List<Waiter>* calls : {&whole_calls_, &partial_calls_, &held_calls_, &checking_calls_})
        calls->for_each([](Waiter& waiter) { waiter.on_health_change(); });
    if (queued_ > 0) queue_service_.schedule();
}

void Pool::recheck() {
    view_->feedback->suspect(view_->generation);
    recheck_sequence_ = view_->feedback->request_check();
    notification_.schedule();
}

// Waiting calls

net::Owned<Connection> Pool::acquire(Waiter& waiter, bool whole) {
    leave(waiter);
    last_acquired_ = ++environment_.acquisitions;
    if (queued_ == 0 && !idle_.empty()) return lend(waiter);
    if (queued_ == 0) last_served_ = environment_.loop.now();
    add(waiter, Waiter::Place::queued, whole ? whole_calls_ : partial_calls_);
    if (!idle_.empty()) queue_service_.schedule();
    return nullptr;
}

void Pool::hold(Waiter& waiter) {
    leave(waiter);
    add(waiter, Waiter::Place::held, held_calls_);
}

void Pool::await_check(Waiter& waiter) {
    checking_calls_.push_back(waiter);
    await_accept(waiter);
}

void Pool::add(Waiter& waiter, Waiter::Place place, List<Waiter>& list) {
    if (!evictable_.linked()) environment_.overload.track(evictable_, overload::Evictable::Kind::queue);
    waiter.place_ = place;
    ++(place == Waiter::Place::held ? held_ : queued_);
    list.push_back(waiter);
    dial();
    poll_soon();

    if (queued_ + held_ <= environment_.overload.capacity().backend_queue + dialing_.size() + idle_.size())
        return;
    environment_.overload.usage().hit(overload::Limit::backend_queue);
    // Not the newest partial call: every call with a body is that for a moment.
    turn_away(held_ > 0                ? held_calls_.back()
              : partial_calls_.empty() ? whole_calls_.back()
                                       : partial_calls_.front());
}

void Pool::leave(Waiter& waiter) {
    const Waiter::Place place = std::exchange(waiter.place_, Waiter::Place::elsewhere);
    if (place != Waiter::Place::elsewhere) --(place == Waiter::Place::held ? held_ : queued_);
    waiter.unlink();
    waiter.accept_wait_.unlink();
}

void Pool::turn_away(Waiter& waiter) {
    leave(waiter);
    waiter.on_turned_away();
}

/// Turns away the newest calls that are getting nowhere, if the room can go to calls that would.
size_t Pool::shed(const Shortage& shortage) {
    const Instant now = environment_.loop.now();
    const bool is_for_memory = shortage.resource == Shortage::Of::memory;
    if ((!is_for_memory && shortage.resource != Shortage::Of::connections) || now < next_shedding_) return 0;

    std::vector<Waiter*> stuck;
    const auto consider = [&](Waiter& waiter) {
        if (!is_for_memory || waiter.holds_memory()) stuck.push_back(&waiter);
    };
    if (environment_.has_several_pools && now - last_served_ >= overload::Manager::patience) {
        whole_calls_.for_each(consider);
        partial_calls_.for_each(consider);
    }
    if (environment_.some_backend_is_ready && !needs_recheck()) held_calls_.for_each(consider);

    // Nobody can say how much memory is wanted, so a quarter of them go at a time.
    const size_t count = std::min(stuck.size(), is_for_memory ? stuck.size() / 4 + 1 : shortage.count);
    for (size_t index = 1; index <= count; ++index) turn_away(*stuck[stuck.size() - index]);
    if (count > 0) next_shedding_ = now + pause_after_shedding;
    return count;
}

void Pool::serve_queue() {
    while (queued_ > 0 && !idle_.empty() && !needs_recheck()) {
        last_served_ = environment_.loop.now();
        Waiter& waiter = next_in_queue();
        waiter.on_connection(lend(waiter));
    }
    dial();
}

/// The two queues take turns, so that neither starves.
Pool::Waiter& Pool::next_in_queue() {
    partial_call_is_next_ = !partial_calls_.empty() && (whole_calls_.empty() || !partial_call_is_next_);
    Waiter& waiter = partial_call_is_next_ ? partial_calls_.front() : whole_calls_.front();
    leave(waiter);
    return waiter;
}

void Pool::poll_soon() {
    if (!poll_timer_.running()) poll_timer_.repeat(poll_interval);
}

void Pool::on_poll() {
    held_calls_.for_each([](Waiter& waiter) { waiter.on_health_change(); });
    // Their paths may have other backends.
    if (environment_.has_several_pools && is_slow_to_connect()) notify_waiters();
    if (!idle_.empty() && should_free_a_worker() && !idle_.empty()) idle_.erase(idle_.begin());
    if (congested() && !may_dial())
        environment_.overload.evict({Shortage::Of::backend_connections, queued_ - dialing_.size(), this});
    serve_queue();
    if (queued_ + held_ > 0) return;
    evictable_.unlink();
    if (accept_waits_.empty()) poll_timer_.stop();
}

// Connections

net::Owned<Connection> Pool::lend(Waiter& waiter) {
    net::Owned<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    ++lent_;
    if (connection->calls() == 0) await_accept(waiter);
    return connection;
}

void Pool::dial() {
    if (queued_ <= idle_.size() || needs_recheck()) return;
    const auto is_slow = [now = environment_.loop.now()](const net::Owned<Connection>& dial) {
        return dial->state() == Connection::State::handshaking &&
               now - dial->waiting_since() >= slow_handshake;
    };
    // With no room for another, the slow ones start again. The oldest goes on, in case all are that slow.
    if (!may_dial() && !dialing_.empty())
        dialing_.erase(std::remove_if(dialing_.begin() + 1, dialing_.end(), is_slow), dialing_.end());
    size_t promising = dialing_.size() - std::count_if(dialing_.begin(), dialing_.end(), is_slow);
    for (; promising < std::min(queued_ - idle_.size(), most_dials_at_once) && may_dial(); ++promising) {
        dialing_.push_back(net::make_owned<Connection>(
            environment_.loop,
            view_->passthrough ? Destination{view_->destination.addresses} : view_->destination,
            static_cast<User&>(*this), &environment_.overload.usage().backend_connections));
        dialing_.back()->expire_by(environment_.dial_timeouts);
    }
}

/// Each pool may have one connection, whatever the others hold.
bool Pool::may_dial() const {
    const size_t open = lent_ + idle_.size() + dialing_.size();
    return open == 0 || (open < environment_.connections_for_each_pool &&
                         environment_.overload.has_room_for_backend_connection());
}

void Pool::release(net::Owned<Connection> connection, bool reusable) {
    --lent_;
    if (connection->sent_strays()) forbid_reuse(no_reuse_after_strays);
    if (reusable && environment_.loop.now() >= no_reuse_until_ &&
        connection->generation == view_->generation && !should_free_a_worker()) {
        keep(std::move(connection));
    }
    if (queued_ > 0) queue_service_.schedule();
}

void Pool::write_off() {
    --lent_;
    if (queued_ > 0) queue_service_.schedule();
}

bool Pool::set_aside() {
    if (set_aside_ >= environment_.streams_for_each_pool) return false;
    ++set_aside_;
    write_off();
    return true;
}

void Pool::count_again() {
    --set_aside_;
    ++lent_;
}

bool Pool::is_slow_to_connect() const {
    return idle_.empty() && !dialing_.empty() &&
           environment_.loop.now() - dialing_.front()->waiting_since() >= slow_dial;
}

void Pool::keep(net::Owned<Connection> connection) {
    connection->set_user(*this);
    connection->stream().resume();
    connection->expire_by(environment_.idle_timeouts);
    idle_.push_back(std::move(connection));
}

void Pool::forbid_reuse(Duration time) {
    no_reuse_until_ = std::max(no_reuse_until_, environment_.loop.now() + time);
    idle_.clear();
}

void Pool::on_connected(Connection& connection) {
    net::Owned<Connection> made = take(dialing_, connection);
    // A process that has just started may not have its routes yet.
    if (view_->listener) {
        const net::ListenerLookup::Id listener = environment_.listeners.find(view_->destination.addresses);
        if (listener && listener != view_->listener) return recheck();
    }
    made->generation = view_->generation;
    keep(std::move(made));
    queue_service_.schedule();
}

void Pool::on_failure(Connection& connection, const Failure& failure) {
    const bool timed_out = failure.kind == Failure::Kind::timeout;
    if (connection.sent_strays()) forbid_reuse(no_reuse_after_strays);
    if (!take(dialing_, connection)) {
        take(idle_, connection);
        // A server that stops keeping connections may have restarted, even if its listening socket is the
        // same.
        if (!timed_out && connection.calls() > 1) recheck();
        return;
    }
    log::repeating(view_->url, "cannot connect to the backend",
                   {{"backend", view_->url}, {"cause", failure.why}});
    // Otherwise the open connections still serve, and the next poll dials again.
    if (!timed_out && failure.kind != Failure::Kind::shortage) recheck();
}

// Servers that serve few connections at a time

void Pool::await_accept(Waiter& waiter) {
    waiter.accept_wait_.since = environment_.loop.now();
    accept_waits_.push_back(waiter.accept_wait_);
    poll_soon();
}

/// Each connection that is kept open ties up one of such a server's workers, and calls on newer ones starve.
/// If one may be starving, this closes the connections that were never used, and says to close one that was.
bool Pool::should_free_a_worker() {
    const Instant now = environment_.loop.now();
    if (accept_waits_.empty() || now - accept_waits_.front().since < slow_accept) return false;
    accept_waits_.front().since = now + pause_after_freeing;
    std::erase_if(idle_, [](const auto& connection) { return connection->calls() == 0; });
    return true;
}

Readiness Backend::readiness(Route::Id route) const {
    const RouteView* const own = view->find_route(route);
    const Readiness known = own != nullptr ? own->readiness : view->readiness;
    return known == Readiness::ready && pool->needs_recheck() ? Readiness::checking : known;
}

}  // namespace hookgate::upstream
