// The part of Request that sends a call to the spool.

#include "hookgate/proxy/request.h"
#include "hookgate/spool/spool.h"

namespace hookgate::proxy {

using upstream::Readiness;

/// While a check is under way the call waits a moment, since the receiver's own reply is worth more than a
/// 202.
bool Request::belongs_in_spool() const {
    if (!spool_.queue) return false;
    const Readiness readiness = attempt_.readiness();
    return spool_.queue->has_backlog() || readiness == Readiness::lost || readiness == Readiness::absent ||
           attempt_.backend().view->is_silent;
}

/// For a call that no handler has seen.
void Request::spool_or_refuse(const Refusal& refusal) {
    if (!spool_.queue || !body_.whole()) return refuse(refusal);
    begin_spooling();
}

void Request::begin_spooling() {
    const std::optional<std::string_view> received = body_.whole();
    if (!received) return refuse(backend_not_ready);
    attempt_.cancel();
    was_sent_ = reply_paused_ = false;
    record_.set_held(false);
    const Ip caller = client_address(head_, origin_, context_.settings()).value_or(origin_.address);
    spool_writer_ = net::make_owned<SpoolWriter>(
        context_, spool_,
        spool::Summary{head_.method, head_.target, caller.text(), std::string(id()),
                       std::string(delivery_id(head_)), 0, spool::timestamp_now()},
        body_.length(), static_cast<SpoolWriter::Owner&>(*this));
    spool_writer_->append(*received);
    body_.discard();
    if (state_ == State::complete) return end_spooling();
    state_ = State::spooling;
    update_deadline();
    caller_update_.schedule();
}

void Request::add_spooled(std::string_view bytes) {
    if (spool_writer_->append(bytes) || !caller_.shares_connection()) return;
    context_.hit(overload::Limit::buffer_memory);
    refuse(too_much_buffered);
}

void Request::end_spooling() {
    spool_writer_->finish(head_for_spool(head_, forwarding(body_.received(), false), origin_,
                                         context_.settings(), attempt_.backend().settings()));
    update_deadline();
}

void Request::on_spool_end(const Refusal& reply) {
    if (spool_.chosen_under != site_->view->settings) spool_.queue->spool.reroute();
    refuse(reply);
}

}  // namespace hookgate::proxy
