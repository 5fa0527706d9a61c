#include "hookgate/proxy/exchange.h"

#include "hookgate/base/log.h"
#include "hookgate/http/writer.h"

namespace hookgate::proxy {
namespace {

using Afterwards = Caller::Afterwards;

constexpr unsigned most_resends = 3;
constexpr Duration suspicious_wait{500};
constexpr Duration prompt_reply{1000};
constexpr size_t most_withheld = 16 * KiB;

constexpr Refusal too_large{413, "the body is too large"};
constexpr Refusal too_slow{408, "the request came too slowly"};
constexpr Refusal not_ready{503, "the backend is not ready"};
constexpr Refusal backend_failed{502, "the backend failed, and may have acted on the call"};
constexpr Refusal backend_too_slow{504, "the backend did not answer in time, and may have acted on the call"};

}  // namespace

Exchange::Exchange(Context& context, const Site& site, const Origin& origin, Caller& caller)
    : Closable(context.loop),
      context_(context),
      site_(site),
      origin_(origin),
      caller_(&caller),
      upload_(context.totals.buffer_memory),
      record_(site) {}

void Exchange::close() {
    // Callers give up on a frozen backend long before its timeout comes.
    const bool was_waiting_on_backend = client_ && !reply_begun_ && waits_in(context_.backend_waits);
    if (was_waiting_on_backend && loop().now() - waiting_since() >= suspicious_wait) pool_->ask_for_check();

    caller_ = nullptr;
    cancel_deadline();
    Deferred::unlink();
    if (pool_) pool_->leave(*this);
    release_client();
    record_.close(context_.settings().access_log, origin_, upload_.received());
    upload_.discard();
}

// The request

void Exchange::begin(const http::Head& request) {
    const config::Settings& settings = context_.settings();
    if (settings.access_log) record_.describe(request, client_address(request, origin_, settings));
    is_head_ = request.method == "HEAD";

    const std::variant<Route, Refusal> admission = admit(request, origin_, site_, context_);
    if (const auto* route = std::get_if<Route>(&admission)) {
        pool_ = site_.pools[route->backend];
        route_ = route->route;
        write_forwarded_head(upload_.head(), request, origin_, settings, pool_->settings().url);
    }
    upload_.begin(request);
    if (!pool_) return refuse(std::get<Refusal>(admission));
    if (request.length > settings.limits.body_size) {
        context_.totals.hit(Limit::body_size);
        return refuse(too_large);
    }

    body_is_unusual_ = is_head_ || request.method == "GET" || request.method == "OPTIONS";
    expects_continue_ = request.has(http::Role::expect) && !request.http_1_0;
    // Callers often send a head by itself, and passing it on so would cost a second write. One that needs
    // memory or must queue goes on at once, where the limits apply.
    head_waits_ = request.length > 0 && !expects_continue_ && !upload_.costs_memory() && !pool_->congested();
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
    while (!upload_.charge() && (upload_.collecting() || (queued_ && pool_->congested()))) {
        watch(true);
        context_.totals.hit(Limit::buffer_memory);
        if (!context_.free_memory() && !context_.shorten_longest_queue(Limit::buffer_memory, pool_.get()))
            return refuse(too_much_buffered);
    }
}

// Finding a connection

void Exchange::dispatch() {
    if (std::exchange(head_waits_, false)) Deferred::unlink();
    move_to_successor();
    queued_ = true;
    watch(true);
    pool_->enqueue(*this, upload_.ended());
    if (caller_ != nullptr) pay_for_memory();
}

/// Until it is sent, a call belongs to whichever backend its site has for the prefix.
bool Exchange::move_to_successor() {
    const config::Backend& old = pool_->settings();
    const auto successor = std::find_if(site_.pools.begin(), site_.pools.end(), [&](const auto& pool) {
        return pool->settings().prefix == old.prefix;
    });
    if (successor == site_.pools.end() || *successor == pool_) return false;
    if (route_) route_ = (*successor)->settings().find_route(old.routes[*route_]);
    pool_->leave(*this);
    pool_ = *successor;
    return true;
}

void Exchange::on_dropped() {
    if (move_to_successor()) dispatch();
}

void Exchange::on_connection(net::Owned<Client> client) {
    queued_ = false;
    record_.set_held(false);
    times_failed_when_sent_ = pool_->view().times_failed;
    times_missing_when_sent_ = times_route_missing();

    client_ = std::move(client);
    client_->set_user(*this);
    client_->begin_call(is_head_);
    upload_.attach(*client_);
    invite_body();
    on_request_room();
}

void Exchange::on_turned_away(std::string_view why) {
    refuse({503, why});
}

void Exchange::on_hold(bool holding) {
    record_.set_held(holding);
    watch(true);
}

/// Only for a call that no handler can have seen.
void Exchange::send_again() {
    release_client();
    withheld_.reset();
    if (!upload_.rewind() || ++times_resent_ > most_resends) return refuse(not_ready);
    site_.stats().resent_calls.add();
    dispatch();
}

void Exchange::release_client() {
    if (!client_) return;
    // A reset, so that the backend cannot take part of a request for the whole.
    if (!upload_.fully_sent() || !client_->has_sent()) client_->stream().abort();
    upload_.detach();
    const bool reusable = std::exchange(keeps_connection_, false) && client_->reusable();
    pool_->release(std::move(client_), reusable);
}

// The reply

void Exchange::on_reply_head(const http::Head& head) {
    if (head.status < 200) {
        if (head.status != 100) caller_->on_interim(head);
        return;
    }
    // A server that answers without reading the body may go on to read it as a request of its own.
    body_may_be_unread_ =
        !upload_.fully_sent() || (upload_.received() > 0 && (body_is_unusual_ || head.status >= 300));

    if (head.status == 404 && guards_route() && !pool_->retired()) {
        withheld_ = std::make_unique<Withheld>();
        withheld_->head = head;
        // A router answers promptly, so a check that overtook its 404 counts too.
        const bool is_prompt = loop().now() - waiting_since() < prompt_reply;
        withheld_->times_missing = is_prompt ? times_missing_when_sent_ : times_route_missing();
        withheld_->ticket = pool_->ask_for_check();
        return watch(true);
    }
    if (guards_route() && pool_->settings().means_route_missing(head.status)) pool_->ask_for_check();
    pass_reply_head(head);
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
        return release_client();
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
    if (client_) client_->stream().resume();
}

uint64_t Exchange::times_route_missing() const {
    return route_ && guards_route() ? pool_->view().times_route_missing[*route_] : 0;
}

void Exchange::on_checked() {
    if (!withheld_ || !pool_->has_checked(withheld_->ticket)) return;
    // After a restart the check has met another process, and says nothing of the one that answered.
    const bool check_tells = pool_->view().times_failed == times_failed_when_sent_ && !pool_->retired();
    if (check_tells && times_route_missing() != withheld_->times_missing) return send_again();
    if (!check_tells || times_route_missing() != times_missing_when_sent_) return refuse(backend_failed);

    // The route is there, so the 404 is the application's.
    const std::unique_ptr<Withheld> reply = std::move(withheld_);
    pass_reply_head(reply->head);
    if (!reply->body.empty()) on_reply_body(reply->body.view());
    reply->ended ? on_reply_end() : resume_reply();
}

void Exchange::on_failure(Client& /*client*/, const Failure& failure) {
    if (reply_ended_) {
        release_client();
        upload_.discard();
        return on_request_room();
    }
    if (failure.kind == Failure::Kind::unseen) {
        pool_->suspect();
        return send_again();
    }
    pool_->ask_for_check();
    const std::string backend = pool_->settings().url.text();
    log::repeating(backend, "the backend failed a call", {{"backend", backend}, {"cause", failure.why}});
    refuse(backend_failed);
}

// Ending

void Exchange::finish_if_done() {
    if (caller_ == nullptr || !reply_ended_) return;
    // After an early reply, the last of the request must reach the kernel before the connection closes.
    const bool delivered =
        upload_.fully_sent() && (!body_may_be_unread_ || !client_ || client_->stream().room() > 0);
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

    // Only a call that no handler saw gets 503, so only 503 invites a retry.
    const bool invites_retry = refusal.status == 503;
    if (invites_retry) head.add("Retry-After", "1");
    const bool request_is_sound = upload_.ended() && refusal.status != 400;
    begin_reply(head, invites_retry      ? Afterwards::close_connection
                      : request_is_sound ? Afterwards::carry_on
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
    const bool awaits_body = !upload_.ended() && !request_blocked_ && (client_ || upload_.discarding());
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
    const bool within_hold = queued_ && pool_->view().availability == gate::Availability::holding;
    if (within_hold || (client_ && client_->stream().peer_is_reading(waiting_since()))) return watch(true);
    context_.totals.hit(Limit::backend_timeout);
    pool_->ask_for_check();
    refuse(queued_ ? not_ready : backend_too_slow);
}

bool Exchange::give_way() {
    if (!client_ || !waits_in(context_.caller_waits) ||
        loop().now() - waiting_since() < patience_under_pressure) {
        return false;
    }
    on_deadline(context_.caller_waits);
    return caller_ == nullptr;
}

}  // namespace hookgate::proxy
