#include "hookgate/upstream/attempt.h"

#include "hookgate/base/log.h"

namespace hookgate::upstream {
namespace {

/// A caller that gives up after this long may have met a frozen backend.
constexpr Duration suspicious_wait{500};
/// A router answers within this time.
constexpr Duration prompt_reply{1000};
constexpr size_t most_withheld = 16 * KiB;

}  // namespace

Attempt::Attempt(Environment& environment, Owner& owner)
    : environment_(environment),
      owner_(owner),
      timeouts_(&environment.progress_timeouts),
      deadline_([this] { on_deadline(); }) {}

// Finding a connection

void Attempt::set_target(std::shared_ptr<Backend> backend, Route::Id route) {
    if (is_waiting()) end(State::unstarted);
    former_backend_ = std::exchange(backend_, std::move(backend));
    route_ = route;
}

void Attempt::hold() {
    state_ = State::held;
    request_sent_ = false;
    deadline_.cancel();
    pool().hold(*this);
}

void Attempt::start(bool whole) {
    state_ = State::queued;
    request_sent_ = false;
    note_progress();
    if (net::Owned<Connection> connection = pool().acquire(*this, whole)) attach(std::move(connection));
}

void Attempt::on_connection(net::Owned<Connection> connection) {
    attach(std::move(connection));
    note_progress();
    owner_.on_connected();
}

void Attempt::attach(net::Owned<Connection> connection) {
    state_ = State::sending;
    connection_ = std::move(connection);
    connection_->set_user(*this);
    generation_when_sent_ = connection_->generation;
    const RouteView* const own = route();
    times_missing_when_sent_ = own != nullptr ? own->times_missing : 0;
}

void Attempt::on_health_change() {
    state_ == State::verifying_404 ? verify_404() : owner_.on_health_change();
}

// The request

void Attempt::begin_request(const http::Head& request, bool is_upgrade) {
    const std::string_view method = request.method;
    connection_->begin_call(method == "HEAD", is_upgrade);
    is_upgrade_ = is_upgrade;
    has_body_ = request.body == http::Body::unsized || request.length > 0;
    body_may_be_unread_ = has_body_ && (method == "GET" || method == "HEAD" || method == "OPTIONS");
}

void Attempt::end_request() {
    request_sent_ = true;
    if (state_ == State::sending) state_ = State::awaiting_headers;
    note_progress();
}

net::Owned<Connection> Attempt::take_connection() {
    net::Owned<Connection> connection = std::move(connection_);
    pool().write_off();
    end(State::done);
    return connection;
}

bool Attempt::can_send() const {
    return !request_sent_ &&
           (state_ == State::sending || state_ == State::finishing || state_ == State::receiving);
}

void Attempt::on_request_room() {
    note_progress();
    owner_.on_request_room();
}

// The reply

void Attempt::on_reply_head(const http::Head& head) {
    const Instant now = environment_.loop.now();
    pool().on_accepted(*this);
    backend_->view->feedback->note_answer(now);
    pool().view().feedback->note_answer(now);
    if (head.status < 200 && !connection_->has_upgraded()) return owner_.on_interim(head);

    body_may_be_unread_ = body_may_be_unread_ || !request_sent_ || (has_body_ && head.status >= 300);
    const RouteView* const own = head.status >= 300 ? route() : nullptr;
    if (own != nullptr && own->verifies_404 && !backend_->retired) {
        if (head.status == 404) return withhold(head, *own);
        if (backend_->settings().means_route_missing(head.status)) request_check();
    }
    if (head.body == http::Body::unsized && head.value("Content-Type").starts_with("text/event-stream"))
        begin_event_stream();
    state_ = State::receiving;
    note_progress();
    owner_.on_reply(head);
}

/// Silence is usual in one, so it is treated like an idle connection.
void Attempt::begin_event_stream() {
    set_timeout(std::max(timeouts_->length(), environment_.longest_stream_silence));
    is_set_aside_ = pool().set_aside();
}

void Attempt::on_reply_body(std::string_view bytes) {
    if (state_ == State::verifying_404) return withheld_->body.append(bytes);
    note_progress();
    owner_.on_reply_body(bytes);
}

void Attempt::on_reply_end() {
    if (connection_->has_upgraded()) return owner_.on_upgrade(take_connection());
    if (state_ == State::verifying_404) {
        withheld_->ended = true;
        return release_connection(!body_may_be_unread_);
    }
    if (body_may_be_unread_) {
        state_ = State::finishing;
    } else {
        end(State::done, true);
    }
    owner_.on_reply_end();
}

size_t Attempt::reply_room() {
    if (state_ != State::verifying_404) return owner_.reply_room();
    return most_withheld - std::min(most_withheld, withheld_->body.size());
}

void Attempt::resume_reply() {
    if (state_ < State::sending || state_ > State::receiving || state_ == State::verifying_404) return;
    note_progress();
    connection_->stream().resume();
}

// Verifying a 404

void Attempt::withhold(const http::Head& head, const RouteView& route) {
    // A router answers promptly, so a check that overtook its 404 counts too.
    const bool is_prompt = environment_.loop.now() - deadline_.started() < prompt_reply;
    withheld_ = std::make_unique<Withheld>(
        Withheld{.head = head,
                 .sequence = request_check(),
                 .times_missing = is_prompt ? times_missing_when_sent_ : route.times_missing,
                 .times_undecided = route.times_undecided});
    state_ = State::verifying_404;
    note_progress();
    pool().await_check(*this);
}

void Attempt::verify_404() {
    // After a restart a check would meet another process, and say nothing of the one that answered.
    const RouteView* const own = route();
    if (own == nullptr || !own->verifies_404 || backend_->retired ||
        pool().view().generation != generation_when_sent_)
        return fail(Fault::backend_failed);
    if (own->times_missing != withheld_->times_missing) return fail(Fault::not_delivered);
    if (own->readiness == Readiness::lost) return fail(Fault::backend_failed);
    if (own->checked < withheld_->sequence) return;
    if (own->times_missing != times_missing_when_sent_ || own->times_undecided != withheld_->times_undecided)
        return fail(Fault::backend_failed);

    // The route is there, so the 404 is the application's.
    const std::unique_ptr<Withheld> reply = std::move(withheld_);
    pool().leave(*this);
    if (reply->ended) {
        end(State::done);
    } else {
        state_ = State::receiving;
        resume_reply();
    }
    owner_.on_reply(reply->head);
    if (!reply->body.empty()) owner_.on_reply_body(reply->body.view());
    if (reply->ended) owner_.on_reply_end();
}

// Ending

bool Attempt::finish() {
    if (state_ == State::finishing && request_sent_ && connection_->stream().room() > 0) end(State::done);
    return state_ == State::done;
}

void Attempt::cancel() {
    if (state_ == State::unstarted || state_ >= State::done) return;
    const bool waited_for_backend = (state_ == State::sending || state_ == State::awaiting_headers) &&
                                    environment_.loop.now() - deadline_.started() >= suspicious_wait;
    if (waited_for_backend && !owner_.waits_for_caller()) request_check();
    end(State::failed);
}

void Attempt::on_failure(Connection& /*connection*/, const Failure& failure) {
    if (state_ == State::finishing) {
        end(State::done);
        return owner_.on_request_room();
    }
    if (failure.kind == Failure::Kind::unseen) {
        pool().recheck();
        return fail(Fault::not_delivered);
    }
    request_check();
    const std::string& url = pool().view().url;
    log::repeating(url, "the backend failed a call", {{"backend", url}, {"cause", failure.why}});
    fail(Fault::backend_failed);
}

void Attempt::on_deadline() {
    const bool is_writing = state_ != State::queued && state_ != State::verifying_404;
    if (owner_.waits_for_caller() ||
        (is_writing && connection_->stream().peer_is_reading(deadline_.started())))
        return note_progress();
    environment_.overload.usage().hit(overload::Limit::backend_timeout);
    request_check();
    fail(state_ == State::queued ? Fault::never_connected : Fault::timed_out);
}

void Attempt::fail(Fault fault) {
    end(State::failed);
    owner_.on_fault(fault);
}

void Attempt::end(State state, bool keeps_connection) {
    state_ = state;
    deadline_.cancel();
    withheld_.reset();
    pool().leave(*this);
    release_connection(keeps_connection);
}

void Attempt::release_connection(bool reusable) {
    if (!connection_) return;
    // A reset, so that the backend cannot take part of a request for the whole.
    if (!request_sent_ || !connection_->has_sent()) connection_->stream().abort();
    if (std::exchange(is_set_aside_, false)) pool().count_again();
    // Some servers stop reading HTTP from a connection that has asked for an upgrade.
    reusable = reusable && connection_->reusable() && !is_upgrade_;
    pool().release(std::move(connection_), reusable);
}

}  // namespace hookgate::upstream
