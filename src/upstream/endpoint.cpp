#include "hookgate/upstream/endpoint.h"

#include <format>

#include "hookgate/upstream/pacing.h"

namespace hookgate::upstream {
namespace {

/// A refused connection costs the server nothing, so the wait for its return stays short.
constexpr Duration longest_retry_interval{250};

}  // namespace

config::Backend Endpoint::address_of(const config::Backend& backend) {
    return {.url = backend.url,
            .ca = backend.ca,
            .name = backend.name,
            .insecure = backend.insecure,
            .passthrough = backend.passthrough,
            .address = backend.address};
}

Endpoint::Endpoint(net::Loop& loop, const net::ListenerLookup& listeners, config::Backend address,
                   std::shared_ptr<certs::BundleReloader> trust, net::Callback wake)
    : loop_(loop),
      listeners_(listeners),
      address_(std::move(address)),
      trust_(std::move(trust)),
      resolver_(loop,
                address_.address
                    ? config::Url{address_.url.scheme, address_.address->text(), address_.url.port}
                    : address_.url,
                [this] {
                    if (state_ == State::unknown || resolver_.addresses() != view_->destination.addresses)
                        probe();
                }),
      next_probe_(loop, [this] { on_time(); }),
      waiting_since_(loop.now()),
      next_view_{.feedback = std::make_shared<Feedback>(std::move(wake)),
                 .url = address_.text(),
                 .passthrough = address_.passthrough} {
    if (address_.url.scheme == config::Url::Scheme::https && !trust_) make_unverified_context();
    view_ = std::make_shared<EndpointView>(next_view_);
    next_probe_.start({});
}

void Endpoint::make_unverified_context() {
    next_view_.destination.tls = std::make_shared<tls::ClientContext>(nullptr, address_.name);
    if (address_.passthrough) next_view_.destination.tls->never_resume();
}

void Endpoint::set_server_name(const std::string& name) {
    if (std::exchange(address_.name, name) == name) return;
    make_unverified_context();
    probe_afresh();
}

void Endpoint::await_certificate(bool awaits) {
    if (std::exchange(awaits_certificate_, awaits) == awaits || !awaits || state_ != State::accepting) return;
    waiting_since_ = loop_.now();
    if (!connecting_) schedule();
}

/// For when the TLS context has changed.
void Endpoint::probe_afresh() {
    if (std::exchange(connecting_, false)) outdated_probe_ = std::move(probe_);
    probe();
}

void Endpoint::attend() {
    requested_ = view_->feedback->take_requests().sequence;
    if (trust_ && trust_->state().bundle && trust_->state().bundle != bundle_in_use_) {
        bundle_in_use_ = trust_->state().bundle;
        next_view_.destination.tls =
            std::make_shared<tls::ClientContext>(bundle_in_use_->store.get(), address_.name);
        probe_afresh();
    } else if (trust_ && !bundle_in_use_ && trust_->state().problem != problem_) {
        probe();
    } else if (requested_ > probing_ && !connecting_) {
        schedule();
    }
}

// Probing

void Endpoint::on_time() {
    const Instant now = loop_.now();
    const bool is_in_use =
        !address_.passthrough && view_->feedback->last_answer() > now - steady_check_interval;
    if (state_ == State::accepting && requested_ == probing_ && is_in_use &&
        listeners_.find(view_->destination.addresses) == view_->listener) {
        // Its answers to others say all that a probe would, and some servers log each connection.
        next_probe_.start(steady_check_interval);
        return on_answer();
    }
    if (problem_ || state_ == State::unknown) resolver_.refresh();
    probe();
}

void Endpoint::probe() {
    // A server logs a handshake that is cut short, so that one ends first.
    if (connecting_) return;
    probe_.reset();
    next_probe_.stop();
    probe_began_ = loop_.now();
    probing_ = requested_;
    next_view_.destination.addresses = resolver_.addresses();

    // Where there is neither an answer nor a problem yet, one of them will bring us back here.
    const bool lacks_trust = trust_ && !bundle_in_use_;
    if (lacks_trust || resolver_.addresses().empty()) {
        if (const auto& problem = lacks_trust ? trust_->state().problem : resolver_.problem())
            refuse(*problem);
        return;
    }
    connecting_ = true;
    probe_ = net::make_owned<Fetch>(loop_, next_view_.destination,
                                    Fetch::Request{.timeout = check_timeout(timeouts_in_a_row_),
                                                   .on_connected = [this] { on_connected(); },
                                                   .keeps_chain = address_.passthrough},
                                    [this, trust = next_view_.destination.tls](const Fetch::Reply& reply) {
                                        if (trust == next_view_.destination.tls) return on_probe_end(reply);
                                        outdated_probe_.reset();
                                    });
}

void Endpoint::on_connected() {
    connecting_ = false;
    // Whatever troubled a worker may have been a restart, since a listening socket can outlive its process.
    const net::ListenerLookup::Id listener = listeners_.find(next_view_.destination.addresses);
    const bool may_be_new = listener != view_->listener || view_->feedback->suspected() == view_->generation;
    if (state_ != State::accepting || may_be_new) begin_generation();
    state_ = State::accepting;
    if (!silent()) problem_.reset();
    next_view_.listener = listener;
    next_view_.checked = probing_;
    if (requested_ > probing_) schedule();
    publish();
}

void Endpoint::on_probe_end(const Fetch::Reply& reply) {
    const std::optional<Failure>& failure = reply.failure;
    probe_.reset();
    if (!reply.chain.empty() && (!next_view_.chain || *next_view_.chain != reply.chain))
        next_view_.chain = std::make_shared<const std::string>(reply.chain);
    if (!failure && connecting_) on_connected();
    connecting_ = false;
    next_view_.checked = probing_;
    if (!failure) {
        on_answer();
    } else if (failure->kind == Failure::Kind::timeout) {
        silence_.on_timeout(probe_began_, view_->feedback->last_answer(), loop_.now());
        // A full backlog drops connections too, but then the server is known to listen, or answers others.
        if (reply.was_dialing && (silent() || state_ == State::refusing) &&
            !listeners_.find(next_view_.destination.addresses))
            return on_refusal({Failure::Kind::unreachable, "connection attempts get no answer"});
        ++timeouts_in_a_row_;
        problem_ = explain(*failure);
        ++next_view_.timeouts;
    } else if (failure->kind == Failure::Kind::shortage) {
        // The fault is hookgate's own, and says nothing of the server.
        if (state_ != State::accepting) problem_ = explain(*failure);
    } else {
        return on_refusal(*failure);
    }
    schedule();
    publish();
}

void Endpoint::schedule() {
    Duration interval = steady_check_interval;
    if (requested_ > probing_) {
        interval = shortest_check_interval;
    } else if (!repeats_) {
        return;
    } else if (state_ != State::accepting || awaits_certificate_) {
        interval = backoff_interval(loop_.now() - waiting_since_, longest_retry_interval);
    }
    next_probe_.start(std::max(probe_began_ + interval, loop_.now()) - loop_.now());
}

// Findings

void Endpoint::look_for_restart() {
    const net::ListenerLookup::Id listener = listeners_.find(view_->destination.addresses);
    if (state_ != State::accepting || listener == view_->listener) return;
    next_view_.listener = listener;
    begin_generation();
    if (!listener) probe();
    publish();
}

void Endpoint::on_answer() {
    const bool is_news = silent() || !has_answered_;
    silence_ = {};
    timeouts_in_a_row_ = 0;
    has_answered_ = true;
    if (state_ == State::accepting) problem_.reset();
    if (is_news) publish();
}

void Endpoint::on_timeout() {
    ++next_view_.timeouts;
    publish();
}

void Endpoint::on_refusal(const Failure& failure) {
    refuse(explain(failure));
}

void Endpoint::refuse(Problem problem) {
    if (std::exchange(state_, State::refusing) == State::accepting) {
        waiting_since_ = loop_.now();
        begin_generation();
    }
    silence_ = {};
    timeouts_in_a_row_ = 0;
    problem_ = std::move(problem);
    if (!connecting_) {
        probe_.reset();
        next_view_.checked = probing_;
        schedule();
    }
    publish();
}

void Endpoint::begin_generation() {
    ++next_view_.generation;
    has_answered_ = false;
}

void Endpoint::publish() {
    if (next_view_.destination != view_->destination) begin_generation();
    if (next_view_ != *view_) view_ = std::make_shared<EndpointView>(next_view_);
    watchers_.for_each([](Watcher& watcher) { watcher.on_endpoint_change(); });
}

Problem Endpoint::explain(const Failure& failure) const {
    const std::string& where = view_->url;
    switch (failure.kind) {
        case Failure::Kind::unreachable:
            return {"unreachable", where, failure.why, "start the backend, or correct its address"};
        case Failure::Kind::shortage:
            return {"shortage", where, "cannot dial: " + failure.why,
                    "raise hookgate's descriptor or memory limit"};
        case Failure::Kind::handshake:
            return {"handshake_failed", where, "the TLS handshake failed: " + failure.why,
                    "use http:// if the backend does not serve TLS"};
        case Failure::Kind::untrusted:
            return {"untrusted", where,
                    std::format("its certificate is not trusted for {} by {}: {}", address_.name,
                                address_.ca.empty() ? "the system's roots" : address_.ca, failure.why),
                    failure.fix};
        case Failure::Kind::timeout:
            return {"slow", where, failure.why, "see whether the backend is stuck or overloaded"};
        default:
            return {"not_http", where, failure.why,
                    view_->destination.tls
                        ? "check that the backend serves HTTP/1.1 there, and needs no client certificate"
                        : "check that the backend serves plain HTTP there; if it serves TLS, use https://"};
    }
}

}  // namespace hookgate::upstream
