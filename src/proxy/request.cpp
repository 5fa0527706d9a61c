#include "hookgate/proxy/request.h"

#include "hookgate/http/target.h"
#include "hookgate/http/writer.h"
#include "hookgate/proxy/balancer.h"

namespace hookgate::proxy {
namespace {

using Afterwards = Caller::Afterwards;
using overload::Limit;
using upstream::Attempt;
using upstream::Readiness;

constexpr unsigned most_resends = 3;
constexpr size_t longest_echoed_id = 200;
constexpr size_t discarding_room = 256 * KiB;
/// A caller that sends this much has not stalled, so a trickle does not protect it from eviction.
constexpr size_t least_movement = 1 * KiB;

constexpr Refusal too_large{413, "the body is too large"};
constexpr Refusal queue_full{503, "too many calls are waiting for the backend"};
constexpr Refusal no_connection{503, "the call got no connection to the backend in time"};
constexpr Refusal backend_failed{502, "the backend failed, and may have acted on the call"};
constexpr Refusal backend_too_slow{504, "the backend did not answer in time, and may have acted on the call"};

}  // namespace

Request::Request(Context& context, const VirtualHost& site, const Origin& origin, Caller& caller)
    : Closable(context.loop),
      context_(context),
      origin_(origin),
      caller_(caller),
      site_(&site),
      own_id_(context.request_ids.next()),
      largest_body_(context.settings().limits.body_size),
      body_(context.overload, [this] { on_request_room(); }),
      attempt_(context.upstream, *this),
      record_(site),
      began_(context.loop.now()),
      deadline_([this] { on_deadline(); }),
      push_deadline_([this] { push_body(); }),
      caller_update_(context.loop, [this] { update_caller(); }),
      evictable_([this](const overload::Shortage& shortage) { return evict(shortage); }) {}

void Request::close() {
    attempt_.cancel();
    spool_writer_.reset();
    reply_ = Reply::closed;
    update_deadline();
    push_deadline_.cancel();
    caller_update_.cancel();
    const std::string_view backend = was_sent_ ? attempt_.backend().pool->view().url : std::string_view();
    record_.close({head_, origin_, id(), backend, body_.received()}, context_.settings());
    body_.discard();
}

/// Some senders sign an id of their own, so that is kept.
std::string_view Request::id() const {
    const std::string_view given = head_.value(http::Role::request_id);
    return given.empty() ? std::string_view(own_id_.data(), own_id_.size()) : given;
}

std::string_view Request::id_for(const http::Head& reply) const {
    const bool is_interim = reply.status < 200 && reply.status != 101;
    return is_interim || reply.has(http::Role::request_id) || id().size() > longest_echoed_id ? "" : id();
}

// From the caller

void Request::begin(const http::Head& head) {
    head_ = head;
    const bool is_unsized = head.body == http::Body::unsized;
    body_.describe(is_unsized ? std::nullopt : std::optional(head.length.value_or(0)), head.byte_size());
    state_ = is_unsized ? State::buffering : head.length > 0 ? State::headers : State::complete;
    if (const std::optional<Refusal> refusal = route()) return refuse(*refusal);

    owes_continue_ = head.has(http::Role::expect) && !head.http_1_0 && state_ != State::complete;
    if (belongs_in_spool()) return begin_spooling();
    if (state_ == State::buffering) {
        charge_for_waiting();
        update_deadline();
        return caller_update_.schedule();
    }
    // Callers often send a head by itself, and passing it on so would cost a second write. One that must
    // wait for its backend goes on at once, to where the limits apply.
    const bool awaits_body = state_ == State::headers && !owes_continue_ && !body_.is_large() &&
                             attempt_.readiness() == Readiness::ready &&
                             !attempt_.backend().pool->congested() && !context_.overload.is_short_of_memory();
    // Most bodies start within the turn, and need no deadline.
    awaits_body ? caller_update_.schedule() : dispatch();
}

void Request::add_body(std::string_view bytes) {
    if (state_ == State::headers) dispatch();
    if (body_.received() + bytes.size() > largest_body_ && reply_ < Reply::refusing) {
        context_.hit(Limit::body_size);
        refuse(too_large);
    }
    owes_continue_ = false;
    record_.on_request_body(bytes);
    const uint64_t movements = body_.received() / least_movement;
    if (state_ == State::discarding) {
        body_.discard(bytes);
    } else if (state_ == State::spooling) {
        body_.discard(bytes);
        add_spooled(bytes);
    } else if (is_forwarding()) {
        forward_body(bytes);
    } else {
        body_.store(bytes);
        const bool ends_collecting =
            state_ == State::buffering && body_.received() > RequestBody::most_collected;
        ends_collecting ? dispatch() : charge_for_waiting();
    }
    update_deadline(body_.received() >= received_at_renewal_ + progress_step);
    if (waiting_ == Waiting::body && body_.received() / least_movement > movements)
        context_.overload.track(evictable_, overload::Evictable::Kind::transfer);
}

void Request::end_body() {
    const State before = std::exchange(state_, State::complete);
    owes_continue_ = false;
    if (before == State::complete || reply_ >= Reply::refusing) return;
    if (before == State::spooling) return end_spooling();
    if (before == State::buffering) body_.describe(body_.received(), head_.byte_size());
    before == State::buffering || attempt_.state() == Attempt::State::queued ? dispatch() : send_body();
    update_deadline();
    if (reply_ == Reply::complete) caller_update_.schedule();
}

size_t Request::body_room() {
    size_t room = 0;
    if (state_ == State::headers) {
        room = tls::record_size;
    } else if (state_ == State::discarding) {
        room = discarding_room;
    } else if (state_ == State::buffering) {
        const std::optional<size_t> offered = body_.collecting_room();
        if (offered.value_or(0) == 0 && !body_paused_) context_.hit(Limit::buffer_memory);
        if (!offered) refuse(too_much_buffered);
        room = offered.value_or(0);
    } else if (state_ == State::spooling) {
        room = spool_writer_->room();
    } else if (is_forwarding()) {
        room = body_.has_unsent() ? 0 : attempt_.connection().stream().room();
    } else if (attempt_.is_waiting()) {
        room = body_.read_ahead_room();
    }
    if (std::exchange(body_paused_, room == 0) != (room == 0)) update_deadline();
    return room;
}

void Request::resume_reply() {
    if (!std::exchange(reply_paused_, false)) return;
    update_deadline();
    attempt_.resume_reply();
}

// To the backend

std::optional<Refusal> Request::route() {
    site_of_host_ = site_for_host(head_, origin_, *site_, context_);
    if (site_of_host_) {
        site_ = site_of_host_.get();
        record_.set_site(*site_);
    }

    const std::variant<Target, Refusal> admission = admit(head_, origin_, *site_, context_);
    const auto* const target = std::get_if<Target>(&admission);
    if (target == nullptr) return std::get<Refusal>(admission);
    const config::Path& path = target->path.settings;
    attempt_.set_target(choose_backend(target->path, target->route), target->route);
    if (path.backend_timeout) attempt_.set_timeout(*path.backend_timeout);
    largest_body_ = path.body_size.value_or(largest_body_);
    if (target->path.queue && can_be_spooled(head_.method))
        spool_ = {target->path.queue, path.spool_max_size, site_->view->settings};
    note_review(target->route);
    if (head_.length <= largest_body_) return std::nullopt;
    context_.hit(Limit::body_size);
    return too_large;
}

void Request::note_review(upstream::Route::Id route) {
    const auto& reviews = site_->view->reviews;
    if (reviews.empty() || head_.method != "POST") return;
    const auto found = reviews.find(route);
    if (found == reviews.end() ||
        (route == upstream::Route::none && !attempt_.backend().settings().admission))
        return;
    record_.begin_review(found->second, caller_timeout(head_.target), context_.settings().access_log);
}

/// Holds the call, queues it, spools it, or sends it.
void Request::dispatch() {
    if (state_ == State::headers || state_ == State::buffering) state_ = State::streaming;
    move_to_best_backend();
    if (belongs_in_spool()) return begin_spooling();
    const bool must_wait = attempt_.readiness() != Readiness::ready;
    record_.set_held(must_wait);
    must_wait ? attempt_.hold() : attempt_.start(state_ == State::complete);

    if (attempt_.state() == Attempt::State::sending) send_head();
    if (is_held()) keep_holding();
    if (attempt_.is_waiting()) charge_for_waiting();
    update_deadline();
    if (owes_continue_ || body_paused_) caller_update_.schedule();
}

/// Until it is sent, a call belongs to whichever backends its site has for the prefix.
bool Request::move_to_best_backend() {
    const upstream::Backend& backend = attempt_.backend();
    const VirtualHost::Path* const path =
        backend.retired || backend.has_siblings ? site_->find_path(backend.settings().prefix) : nullptr;
    if (path == nullptr) return false;
    const auto& best = choose_backend(*path, attempt_.route_id(), attempt_.is_waiting() ? &backend : nullptr);
    if (best.get() == &backend) return false;
    attempt_.set_target(best, attempt_.route_id());
    return true;
}

void Request::on_health_change() {
    if (move_to_best_backend() || belongs_in_spool() ||
        is_held() != (attempt_.readiness() != Readiness::ready)) {
        dispatch();
        if (reply_ < Reply::refusing) caller_update_.schedule();
    } else if (is_held()) {
        keep_holding();
    }
}

/// Refuses a held call whose time is up.
void Request::keep_holding() {
    const Readiness readiness = attempt_.readiness();
    const Duration longest = longest_wait(readiness, attempt_.backend().settings(), context_.snapshot());
    const Instant now = loop().now();
    if (!first_held_) first_held_ = now;
    const bool is_over = now - *first_held_ >= longest || attempt_.backend().retired ||
                         now - began_ >= longest_hold(head_.target).value_or(Duration::max());
    if (is_over)
        return spool_or_refuse(attempt_.route() != nullptr ? route_not_ready(attempt_.route()->route)
                                                           : backend_not_ready);
    if (readiness != Readiness::checking) attempt_.request_check();
}

/// A connection with one call stops reading in time. Only the first windows of several HTTP/2 streams can
/// bring more than there is room for.
void Request::charge_for_waiting() {
    const bool only_awaits_dial =
        attempt_.state() == Attempt::State::queued && !attempt_.backend().pool->congested();
    if (body_.charge() || only_awaits_dial || !caller_.shares_connection()) return;
    if (state_ != State::buffering && !attempt_.is_waiting()) return;
    context_.hit(Limit::buffer_memory);
    refuse(too_much_buffered);
}

Forwarding Request::forwarding(std::optional<uint64_t> length, bool is_upgrade) const {
    // A client certificate was verified for the connection's site alone.
    return {length, site_of_host_ ? std::string_view() : origin_.identity, id(), is_upgrade};
}

void Request::on_connected() {
    send_head();
    on_request_room();
}

void Request::send_head() {
    const bool is_upgrade = http::upgrades_to_websocket(head_) && caller_.can_upgrade();
    attempt_.begin_request(head_, is_upgrade);
    was_sent_ = true;
    write_forwarded_head(attempt_.connection().stream().output(), head_,
                         forwarding(body_.length(), is_upgrade), origin_, context_.settings(),
                         attempt_.backend().settings());
    send_body();
}

/// Each segment wakes the backend, which costs more than decrypting it. A body of unknown length may be a
/// conversation, and is never kept back.
void Request::forward_body(std::string_view bytes) {
    const bool more_follows = body_.received() + bytes.size() < body_.length().value_or(0);
    attempt_.connection().stream().set_more_follows(more_follows);
    if (more_follows && !push_deadline_.linked()) context_.gathering_timeouts.start(push_deadline_);
    body_.forward(bytes, attempt_.connection());
}

void Request::push_body() {
    if (attempt_.can_send()) attempt_.connection().stream().push();
}

void Request::send_body() {
    if (!attempt_.can_send()) return;
    body_.flush(attempt_.connection());
    if (state_ != State::complete || body_.has_unsent()) return;
    attempt_.connection().stream().set_more_follows(false);
    body_.end(attempt_.connection());
    attempt_.end_request();
}

void Request::on_request_room() {
    send_body();
    if (attempt_.state() == Attempt::State::done && state_ == State::streaming) {
        state_ = State::discarding;
        body_.discard();
    }
    update_caller();
}

void Request::on_fault(Attempt::Fault fault) {
    switch (fault) {
        case Attempt::Fault::queue_full: return spool_or_refuse(queue_full);
        case Attempt::Fault::never_connected: return spool_or_refuse(no_connection);
        case Attempt::Fault::backend_failed:
            // At once, or what was written in this turn could make the reply look whole.
            refuse(backend_failed);
            return update_caller();
        case Attempt::Fault::timed_out: return refuse(backend_too_slow);
        case Attempt::Fault::not_delivered: break;
    }
    if (!body_.rewind() || ++times_resent_ > most_resends) return spool_or_refuse(backend_not_ready);
    site_->stats().resent_calls.add();
    was_sent_ = false;
    reply_paused_ = false;
    dispatch();
}

// To the caller

void Request::on_interim(const http::Head& head) {
    if (head.status != 100) caller_.on_interim(head);
}

void Request::on_reply(const http::Head& head) {
    reply_ = Reply::streaming;
    record_.status = head.status;
    record_.failure = {};
    owes_continue_ = false;
    body_.commit();
    // After a success the backend may still be reading. After anything else it wants no more.
    const bool drops_request = head.status >= 300 && state_ != State::complete;
    if (head.status >= 300 && !attempt_.has_sent_request()) {
        body_.discard();
        state_ = State::discarding;
    }
    caller_.on_reply(head, drops_request ? Afterwards::drop_request : Afterwards::carry_on);
}

void Request::on_reply_body(std::string_view bytes) {
    record_.on_reply_body(bytes);
    caller_.on_reply_body(bytes);
}

void Request::on_reply_end() {
    reply_ = Reply::complete;
    record_.is_answered = true;
    reply_paused_ = false;
    caller_.on_reply_end();
    update_caller();
}

void Request::on_upgrade(net::Owned<upstream::Connection> connection) {
    reply_ = Reply::complete;
    caller_.on_upgrade(std::move(connection));
}

size_t Request::reply_room() {
    const size_t room = caller_.reply_room();
    if (room == 0 && !std::exchange(reply_paused_, true)) update_deadline();
    return room;
}

/// Tells the caller whatever it has yet to hear. Only from the top of the loop, or from the attempt.
void Request::update_caller() {
    if (reply_ == Reply::refusing) return send_refusal();
    if (reply_ == Reply::complete) {
        const bool is_unwanted = record_.status >= 300 && !attempt_.has_sent_request();
        if (is_unwanted || (attempt_.finish() && state_ == State::complete)) return caller_.on_done();
    }
    // hookgate answers the expectation itself, since an HTTP/1.0 backend never would.
    if ((state_ == State::buffering || state_ == State::spooling || is_forwarding()) &&
        std::exchange(owes_continue_, false))
        caller_.on_interim(http::own_reply(100, 0));
    const bool awaits_room = (state_ == State::buffering || state_ == State::spooling) && body_room() == 0;
    if (state_ != State::complete && !awaits_room) {
        body_paused_ = false;
        caller_.on_body_room();
    }
    update_deadline();
}

void Request::refuse(const Refusal& refusal) {
    if (reply_ >= Reply::refusing) return;
    if (reply_ == Reply::pending) refusal_ = refusal;
    if (reply_ != Reply::complete) record_.status = refusal.status;
    record_.failure = refusal.status >= 400 ? refusal.why : "";
    attempt_.cancel();
    spool_writer_.reset();
    record_.set_held(false);
    reply_ = Reply::refusing;
    if (state_ != State::complete) state_ = State::discarding;
    body_.discard();
    update_deadline();
    caller_update_.schedule();
}

void Request::send_refusal() {
    if (!refusal_) return caller_.on_abort();
    const std::string text = "hookgate: " + std::string(refusal_->why) + "\n";
    http::Head head = http::own_reply(refusal_->status, text.size());
    if (head_.method == "HEAD") head.body = http::Body::none;
    if (const int64_t seconds = refusal_->retry_after.count(); seconds > 0)
        head.add("Retry-After", std::to_string(seconds));
    if (refusal_->status == 308)
        head.add("Location", std::string(head_.target).insert(http::path_of(head_.target).size(), "/"));
    if (refusal_->status == 405) head.add("Allow", "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");

    const bool request_is_sound = state_ == State::complete && refusal_->status != 400;
    caller_.on_reply(head, refusal_->invites_retry ? Afterwards::close_connection
                           : request_is_sound      ? Afterwards::carry_on
                                                   : Afterwards::drop_request);
    if (head.body != http::Body::none) on_reply_body(text);
    caller_.on_reply_end();
    caller_.on_done();
}

}  // namespace hookgate::proxy
