#include "hookgate/proxy/exchange.h"

#include "hookgate/base/log.h"
#include "hookgate/http/writer.h"

namespace hookgate::proxy {
namespace {

using Afterwards = Caller::Afterwards;
using upstream::Readiness;

constexpr unsigned most_resends = 3;
constexpr Duration suspicious_wait{500};
constexpr Duration prompt_reply{1000};
/// Even a call that is not to be held waits for the check that it has asked for.
constexpr Duration time_for_check{100};
constexpr Duration time_for_check_while_stopping{1000};
constexpr size_t most_withheld = 16 * KiB;

constexpr Refusal too_large{413, "the body is too large"};
constexpr Refusal too_slow{408, "the request came too slowly"};
constexpr Refusal not_ready{503, "the backend is not ready"};
constexpr Refusal backend_failed{502, "the backend failed, and may have acted on the call"};
constexpr Refusal backend_too_slow{504, "the backend did not answer in time, and may have acted on the call"};

}  // namespace

Exchange::Exchange(Context& context, const VirtualHost& site, const Origin& origin, Caller& caller)
    : Closable(context.loop),
      context_(context),
      site_(&site),
      origin_(origin),
      caller_(&caller),
      upload_(context.totals.buffer_memory),
      record_(site) {}

void Exchange::close() {
    // Callers give up on a frozen backend long before its timeout comes.
    const bool was_waiting_on_backend = connection_ && !reply_begun_ && waits_in(context_.backend_waits);
    if (was_waiting_on_backend && loop().now() - waiting_since() >= suspicious_wait) request_check();

    caller_ = nullptr;
    cancel_deadline();
    Deferred::unlink();
    if (backend_) pool().leave(*this);
    release_connection();
    record_.close(context_.settings().access_log, origin_, upload_.received());
    upload_.discard();
}

// The request

void Exchange::begin(const http::Head& request) {
    const config::Settings& settings = context_.settings();
    if (settings.access_log) record_.describe(request, client_address(request, origin_, settings));
    is_head_ = request.method == "HEAD";

    if ((site_of_host_ = site_for_host(request, origin_, *site_, context_)))
        record_.set_site(*(site_ = site_of_host_.get()));

    const std::variant<Target, Refusal> admission = admit(request, origin_, *site_, context_);
    if (const auto* target = std::get_if<Target>(&admission)) {
        backend_ = site_->backends[target->backend];
        route_ = target->route;
        // A client certificate was verified for the connection's site alone.
        const std::string_view identity = site_of_host_ ? std::string_view() : origin_.identity;
        write_forwarded_head(upload_.head(), request, origin_, identity, settings, backend_->settings().url);
    }
    upload_.begin(request);
    if (!backend_) return refuse(std::get<Refusal>(admission));
    if (const std::optional<Duration> longest = longest_hold(request.target))
        latest_hold_ = loop().now() + *longest;
    if (request.length > settings.limits.body_size) {
        context_.totals.hit(Limit::body_size);
        return refuse(too_large);
    }

    body_is_unusual_ = is_head_ || request.method == "GET" || request.method == "OPTIONS";
    expects_continue_ = request.has(http::Role::expect) && !request.http_1_0;
    // Callers often send a head by itself, and passing it on so would cost a second write. One that needs
    // memory or must queue goes on at once, where the limits apply.
    head_waits_ = request.length > 0 && !expects_continue_ && !upload_.costs_memory() &&
                  pool().waiting() == pool().queued() && !pool().congested();
    if (head_waits_) return loop().defer(*this);
    if (!upload_.collecting()) return dispatch();
    watch(true);
    pay_for_memory();
    if (caller_ != nullptr) invite_body();
}

/// Not from begin(), since most bodies start within the turn and need no timer.
void Exchange::run_deferred() {
    context_.head_waits.start(*this);
}

void Exchange::add_body(std::string_view bytes) {
    if (caller_ != nullptr && head_waits_) dispatch();
    if (caller_ == nullptr) return;
    if (upload_.received() + bytes.size() > context_.settings().limits.body_size) {
        context_.totals.hit(Limit::body_size);
        return refuse(too_large);
    }
    expects_continue_ = false;
    const bool was_collecting = upload_.collecting();
    upload_.add(bytes);
    if (was_collecting && !upload_.collecting()) return dispatch();
    watch(upload_.received() >= received_at_renewal_ + progress_step);
    pay_for_memory();
}

void Exchange::end_request() {
    if (caller_ == nullptr || upload_.ended()) return;
    const bool was_collecting = upload_.collecting();
    upload_.end();
    if (was_collecting || queued_) return dispatch();
    watch(true);
    finish_if_done();
}

size_t Exchange::request_room() {
    const size_t room = head_waits_ ? tls::record_size : upload_.room();
    if (room == 0 && !std::exchange(request_blocked_, true)) watch(false);
    return room;
}

void Exchange::on_request_room() {
    upload_.pump();
    request_blocked_ = false;
    watch(true);
    caller_->on_request_room();
    finish_if_done();
}

/// hookgate answers the expectation itself, since an HTTP/1.0 backend never would.
void Exchange::invite_body() {
    if (std::exchange(expects_continue_, false) && !upload_.ended())
        caller_->on_interim(http::own_reply(100, 0));
}

void Exchange::pay_for_memory() {
    // A call that has or is about to have a connection frees its memory by going on.
    while (!upload_.charge() && (upload_.collecting() || held() || (queued_ && pool().congested()))) {
        watch(true);
        context_.totals.hit(Limit::buffer_memory);
        const size_t own_queue = readiness() == Readiness::ready ? pool().queued() : pool().waiting();
        if (!context_.free_memory() && !context_.shorten_longest_queue(Limit::buffer_memory, own_queue))
            return refuse(too_much_buffered);
    }
}

// Finding a connection

void Exchange::dispatch() {
    if (std::exchange(head_waits_, false)) Deferred::unlink();
    move_to_successor();
    queued_ = true;
    record_.set_held(readiness() != Readiness::ready);
    watch(true);
    if (held()) {
        if (!first_held_) first_held_ = loop().now();
        pool().hold(*this);
        if (caller_ != nullptr) keep_holding();
    } else {
        pool().enqueue(*this, upload_.ended());
    }
    if (caller_ != nullptr) pay_for_memory();
}

/// Until it is sent, a call belongs to whichever backend its site has for the prefix.
bool Exchange::move_to_successor() {
    if (!backend_->retired) return false;
    const auto successor = std::find_if(
        site_->backends.begin(), site_->backends.end(),
        [&](const auto& each) { return each->settings().prefix == backend_->settings().prefix; });
    if (successor == site_->backends.end() || *successor == backend_) return false;
    pool().leave(*this);
    backend_ = *successor;
    return true;
}

Readiness Exchange::readiness() const {
    const upstream::RouteView* const own = route();
    const Readiness known = own != nullptr ? own->readiness : backend_->view->readiness;
    return known == Readiness::ready && pool().needs_recheck() ? Readiness::checking : known;
}

void Exchange::reconsider() {
    if (move_to_successor() || held() != (readiness() != Readiness::ready)) return dispatch();
    if (held()) keep_holding();
}

/// Refuses a held call whose time is up.
void Exchange::keep_holding() {
    const Readiness state = readiness();
    const bool stopping = context_.snapshot().phase != gate::Gate::Phase::running;
    Duration longest{};
    if (state == Readiness::checking) {
        longest = stopping ? time_for_check_while_stopping
                           : std::max(backend_->settings().hold, context_.settings().timeouts.backend);
    } else if (!stopping) {
        longest = std::max(state == Readiness::lost ? backend_->settings().hold : Duration{}, time_for_check);
    }
    const Instant now = loop().now();
    if (backend_->retired || now >= latest_hold_ || now - first_held_.value_or(now) >= longest)
        return refuse(route() != nullptr ? route_not_ready(route()->route) : not_ready);
    if (state != Readiness::checking) request_check();
}

void Exchange::on_connection(net::Owned<upstream::Connection> connection) {
    queued_ = false;
    generation_when_sent_ = connection->generation;
    times_missing_when_sent_ = route() != nullptr ? route()->times_missing : 0;

    connection_ = std::move(connection);
    connection_->set_user(*this);
    connection_->begin_call(is_head_);
    upload_.attach(*connection_);
    invite_body();
    on_request_room();
}

void Exchange::on_turned_away(std::string_view why) {
    refuse({503, why});
}

/// Only for a call that no handler can have seen.
void Exchange::send_again() {
    release_connection();
    withheld_.reset();
    if (!upload_.rewind() || ++times_resent_ > most_resends) return refuse(not_ready);
    site_->stats().resent_calls.add();
    dispatch();
}

void Exchange::release_connection() {
    if (!connection_) return;
    // A reset, so that the backend cannot take part of a request for the whole.
    if (!upload_.fully_sent() || !connection_->has_sent()) connection_->stream().abort();
    upload_.detach();
    const bool reusable = std::exchange(keeps_connection_, false) && connection_->reusable();
    pool().release(std::move(connection_), reusable);
}

// The reply

void Exchange::on_reply_head(const http::Head& head) {
    pool().end_accept_wait(*this);
    backend_->view->feedback->note_answer(loop().now());
    pool().view().feedback->note_answer(loop().now());
    if (head.status < 200) {
        if (head.status != 100) caller_->on_interim(head);
        return;
    }
    // A server that answers without reading the body may go on to read it as a request of its own.
    body_may_be_unread_ =
        !upload_.fully_sent() || (upload_.received() > 0 && (body_is_unusual_ || head.status >= 300));

    const upstream::RouteView* const own = head.status >= 300 ? route() : nullptr;
    if (own != nullptr && own->verifies_404 && !backend_->retired) {
        if (head.status == 404) return withhold(head, *own);
        if (backend_->settings().means_route_missing(head.status)) request_check();
    }
    pass_reply_head(head);
}

void Exchange::withhold(const http::Head& head, const upstream::RouteView& route) {
    // A router answers promptly, so a check that overtook its 404 counts too.
    const bool is_prompt = loop().now() - waiting_since() < prompt_reply;
    withheld_ = std::make_unique<Withheld>(
        Withheld{.head = head,
                 .sequence = request_check(),
                 .times_missing = is_prompt ? times_missing_when_sent_ : route.times_missing,
                 .times_undecided = route.times_undecided});
    pool().await_accept(*this);
    watch(true);
}

void Exchange::pass_reply_head(const http::Head& head) {
    upload_.commit();
    // After a success the backend may still be reading. After anything else it wants no more.
    drops_request_ = head.status >= 300 && !upload_.fully_sent();
    begin_reply(head, drops_request_ && !upload_.ended() ? Afterwards::drop_request : Afterwards::carry_on);
    watch(true);
}

void Exchange::begin_reply(const http::Head& head, Afterwards afterwards) {
    reply_begun_ = true;
    record_.status = head.status;
    caller_->on_reply(head, afterwards);
}

void Exchange::on_reply_body(std::string_view bytes) {
    if (withheld_) return withheld_->body.append(bytes);
    record_.sent += bytes.size();
    watch(true);
    caller_->on_reply_body(bytes);
}

void Exchange::on_reply_end() {
    keeps_connection_ = !body_may_be_unread_;
    if (withheld_) {
        withheld_->ended = true;
        return release_connection();
    }
    reply_ended_ = true;
    caller_->on_reply_end();
    finish_if_done();
}

size_t Exchange::reply_room() {
    if (withheld_) return most_withheld - std::min(most_withheld, withheld_->body.size());
    const size_t room = caller_->reply_room();
    if (room == 0 && !std::exchange(reply_blocked_, true)) watch(false);
    return room;
}

void Exchange::resume_reply() {
    if (std::exchange(reply_blocked_, false)) watch(true);
    if (connection_) connection_->stream().resume();
}

void Exchange::on_checked() {
    if (!withheld_) return;
    // After a restart a check would meet another process, and say nothing of the one that answered.
    const upstream::RouteView* const own = route();
    if (own == nullptr || !own->verifies_404 || backend_->retired ||
        pool().view().generation != generation_when_sent_)
        return refuse(backend_failed);
    if (own->times_missing != withheld_->times_missing) return send_again();
    if (own->readiness == Readiness::lost) return refuse(backend_failed);
    if (own->checked < withheld_->sequence) return;
    if (own->times_missing != times_missing_when_sent_ || own->times_undecided != withheld_->times_undecided)
        return refuse(backend_failed);

    pool().end_accept_wait(*this);
    // The route is there, so the 404 is the application's.
    const std::unique_ptr<Withheld> reply = std::move(withheld_);
    pass_reply_head(reply->head);
    if (!reply->body.empty()) on_reply_body(reply->body.view());
    reply->ended ? on_reply_end() : resume_reply();
}

void Exchange::on_failure(upstream::Connection& /*connection*/, const upstream::Failure& failure) {
    if (reply_ended_) {
        release_connection();
        upload_.discard();
        return on_request_room();
    }
    if (failure.kind == upstream::Failure::Kind::unseen) {
        pool().recheck();
        return send_again();
    }
    request_check();
    const std::string& backend = pool().view().url;
    log::repeating(backend, "the backend failed a call", {{"backend", backend}, {"cause", failure.why}});
    refuse(backend_failed);
}

// Ending

void Exchange::finish_if_done() {
    if (caller_ == nullptr || !reply_ended_) return;
    // After an early reply, the last of the request must reach the kernel before the connection closes.
    const bool delivered =
        upload_.fully_sent() && (!body_may_be_unread_ || !connection_ || connection_->stream().room() > 0);
    if (delivered || drops_request_ || (upload_.discarding() && upload_.ended())) caller_->on_done();
}

void Exchange::refuse(const Refusal& refusal) {
    if (caller_ == nullptr) return;
    if (reply_begun_) {
        if (!reply_ended_) record_.status = refusal.status;
        return caller_->on_abort();
    }
    const std::string text = "hookgate: " + std::string(refusal.why) + "\n";
    http::Head head = http::own_reply(refusal.status, text.size());
    if (is_head_) head.body = http::Body::none;

    if (refusal.invites_retry) head.add("Retry-After", "1");
    const bool request_is_sound = upload_.ended() && refusal.status != 400;
    begin_reply(head, refusal.invites_retry ? Afterwards::close_connection
                      : request_is_sound    ? Afterwards::carry_on
                                            : Afterwards::drop_request);
    if (!is_head_) {
        record_.sent = text.size();
        caller_->on_reply_body(text);
    }
    caller_->on_reply_end();
    if (caller_ != nullptr) caller_->on_done();
}

// Time

/// Keeps the call under the timeout of whichever side it is waiting for.
void Exchange::watch(bool progressed) {
    if (caller_ == nullptr) return;
    const bool awaits_body = !upload_.ended() && !request_blocked_ && (connection_ || upload_.discarding());
    net::Deadlines& waits = upload_.collecting()            ? context_.collecting_waits
                            : awaits_body || reply_blocked_ ? context_.caller_waits
                                                            : context_.backend_waits;
    if (!progressed && waits_in(waits)) return;
    received_at_renewal_ = upload_.received();
    waits.start(*this);
}

void Exchange::on_deadline(const net::Deadlines& expired) {
    if (head_waits_) return dispatch();
    if (&expired != &context_.backend_waits) {
        if (reply_blocked_ && caller_->is_reading(waiting_since())) return watch(true);
        context_.totals.hit(Limit::body_timeout);
        return refuse(too_slow);
    }
    if (held() || (connection_ && connection_->stream().peer_is_reading(waiting_since()))) return watch(true);
    context_.totals.hit(Limit::backend_timeout);
    request_check();
    refuse(queued_ ? not_ready : backend_too_slow);
}

bool Exchange::give_way() {
    if (!connection_ || !waits_in(context_.caller_waits) ||
        loop().now() - waiting_since() < patience_under_pressure) {
        return false;
    }
    on_deadline(context_.caller_waits);
    return caller_ == nullptr;
}

}  // namespace hookgate::proxy
