// The part of Request that ends a wait: by its deadline, or by eviction under overload.

#include "hookgate/proxy/request.h"

namespace hookgate::proxy {
namespace {

using overload::Limit;
using overload::Shortage;
using upstream::Attempt;

constexpr Refusal too_slow{408, "the request came too slowly"};
constexpr Refusal disk_too_slow{503, "the spool did not take the call in time"};
constexpr Refusal sync_too_slow{504, "the spool did not answer in time, and may have kept the call"};

}  // namespace

Request::Waiting Request::awaited() const {
    if (reply_ >= Reply::refusing) return Waiting::nothing;
    if (reply_paused_) return Waiting::reader;
    if (spool_writer_ && spool_writer_->is_writing()) return Waiting::disk;
    if (spool_.queue && attempt_.is_waiting()) return Waiting::backend;
    switch (state_) {
        case State::headers: return Waiting::first_bytes;
        case State::spooling:
        case State::buffering: return body_paused_ ? Waiting::memory : Waiting::body;
        case State::streaming: return attempt_.can_send() && !body_paused_ ? Waiting::body : Waiting::nothing;
        case State::discarding: return reply_ == Reply::complete ? Waiting::body : Waiting::nothing;
        default: return Waiting::nothing;
    }
}

void Request::update_deadline(bool progressed) {
    const Waiting before = std::exchange(waiting_, awaited());
    if (waiting_ == before && !progressed) return;
    received_at_renewal_ = body_.received();
    if (attempt_.can_send()) attempt_.note_progress();
    if (waits_for_caller()) {
        context_.body_timeouts.start(deadline_);
        return context_.overload.track(evictable_, overload::Evictable::Kind::transfer);
    }
    evictable_.unlink();
    deadline_.cancel();
    if (waiting_ == Waiting::first_bytes) context_.gathering_timeouts.start(deadline_);
    if (waiting_ == Waiting::backend) context_.waits_before_spooling.start(deadline_);
    if (waiting_ == Waiting::disk) context_.upstream.progress_timeouts.start(deadline_);
    if (waiting_ == Waiting::memory) {
        context_.upstream.progress_timeouts.start(deadline_);
        context_.overload.track(evictable_, overload::Evictable::Kind::queue);
    }
}

void Request::on_deadline() {
    if (waiting_ == Waiting::first_bytes) {
        dispatch();
        return update_caller();
    }
    // A backend that is merely busy would fall further behind if it got its calls one at a time.
    if (waiting_ == Waiting::backend)
        return is_held() || attempt_.backend().pool->is_slow_to_connect() ? begin_spooling()
                                                                          : update_deadline(true);
    if (waiting_ == Waiting::disk) return refuse(state_ == State::complete ? sync_too_slow : disk_too_slow);
    if (waiting_ == Waiting::memory) {
        const bool will_have_a_turn = context_.overload.reserve_last_served() > deadline_.started();
        return will_have_a_turn ? update_deadline(true) : refuse(too_much_buffered);
    }
    if (waiting_ == Waiting::reader && caller_.is_reading(deadline_.started())) return update_deadline(true);
    context_.hit(Limit::body_timeout);
    refuse(too_slow);
}

size_t Request::evict(const Shortage& shortage) {
    if (waiting_ == Waiting::memory) {
        // Its own caller may have stalled too, which only its turn would show.
        const bool is_stuck =
            context_.overload.reserve_last_served() < loop().now() - overload::Manager::patience;
        if (shortage.resource != Shortage::Of::connections || !is_stuck) return 0;
        refuse(too_much_buffered);
        return 1;
    }
    const bool has_own_buffer = state_ == State::buffering || state_ == State::spooling;
    const bool helps =
        shortage.resource == Shortage::Of::connections ||
        (shortage.resource == Shortage::Of::memory && has_own_buffer) ||
        (shortage.resource == Shortage::Of::backend_connections && !has_own_buffer &&
         attempt_.state() != Attempt::State::done && attempt_.backend().pool.get() == shortage.pool);
    if (!helps) return 0;
    if (waiting_ == Waiting::reader && caller_.is_reading(evictable_.since())) {
        update_deadline(true);
        return 0;
    }
    context_.hit(Limit::body_timeout);
    refuse(too_slow);
    return 1;
}

}  // namespace hookgate::proxy
