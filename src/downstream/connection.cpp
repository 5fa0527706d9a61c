#include "hookgate/downstream/connection.h"

#include <utility>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/certs/clients.h"
#include "hookgate/downstream/http1.h"
#include "hookgate/downstream/http2.h"
#include "hookgate/downstream/passthrough.h"
#include "hookgate/downstream/tunnel.h"
#include "hookgate/net/proxy_protocol.h"

namespace hookgate::downstream {
namespace {

using Phase = gate::Gate::Phase;
using overload::Shortage;
using proxy::HandshakeFailure;

HandshakeFailure cause_of(tls::Fault::Kind kind) {
    switch (kind) {
        case tls::Fault::Kind::certificate_rejected: return HandshakeFailure::certificate_rejected;
        case tls::Fault::Kind::client_certificate: return HandshakeFailure::client_certificate;
        case tls::Fault::Kind::not_tls: return HandshakeFailure::not_tls;
        default: return HandshakeFailure::protocol;
    }
}

}  // namespace

Connection::Connection(Server& server, Place place, Descriptor socket, const Ip& peer)
    : Closable(server.context.loop),
      server_(server),
      place_(place),
      state_(contains(context().settings().proxy_protocol_from, peer) ? State::proxy_header
                                                                      : State::awaiting_hello),
      stream_(net::make_owned<net::Stream>(loop(), std::move(socket), static_cast<Reader&>(*this))),
      opening_(std::make_unique<Opening>()),
      deadline_([this] { on_deadline(); }),
      evictable_([this](const Shortage& shortage) { return evict(shortage); }) {
    set_address(peer);
    server_.head_timeouts.start(deadline_);
    track_silence();
    on_snapshot();
}

void Connection::enter(State state) {
    if ((state_ == State::handshake) != (state == State::handshake))
        context().totals.usage.handshakes.add(state == State::handshake ? 1 : -1);
    if (state_ == State::drain_notice) notice_deadline_->cancel();
    state_ = state;
}

void Connection::set_address(const Ip& address) {
    origin_.address = address;
    origin_.address_text = address.text();
}

// Opening

void Connection::on_data(std::string_view bytes) {
    if (state_ == State::proxy_header) {
        Buffer& seen = opening_->proxy_header;
        const size_t seen_before = seen.size();
        seen.append(bytes);
        const net::ProxyHeader header = net::parse_proxy_header(seen.view());
        if (header.status == net::ProxyHeader::Status::incomplete) return;
        if (header.status == net::ProxyHeader::Status::malformed) {
            return fail_handshake(HandshakeFailure::proxy_protocol,
                                  "the connection does not start with a PROXY header");
        }
        if (header.source) set_address(*header.source);
        enter(State::awaiting_hello);
        seen.clear();
        bytes.remove_prefix(header.size - seen_before);
    }
    if (bytes.empty()) return;
    if (context().sites().front()->settings().certificate.passthrough) return begin_passthrough(bytes);
    enter(State::handshake);
    track_silence();
    stream_->accept_tls(*context().snapshot().tls, *this, bytes);
}

/// Such a site is the only one.
void Connection::begin_passthrough(std::string_view first_bytes) {
    site_ = context().sites().front();
    if (!source_is_allowed()) return fail_handshake(HandshakeFailure::source_denied, {});
    if (!site_->view->identity) return fail_handshake(HandshakeFailure::site_unready, {});
    enter(State::active);
    opening_.reset();
    start_activity_deadline();
    session_ = net::make_owned<Passthrough>(*this, *site_);
    stream_->set_reader(*session_);
    session_->on_data(first_bytes);
}

std::optional<tls::Offer> Connection::on_hello(std::string_view name) {
    context().overload.track(evictable_, eviction_kind());
    origin_.server_name = name;
    site_ = context().site_for(name);

    // A lone site that has just closed still shakes hands with those who got in, and answers 503.
    const bool is_lone = context().sites().size() == 1;
    if (!site_) {
        opening_->refusal = HandshakeFailure::unknown_name;
    } else if (!source_is_allowed()) {
        opening_->refusal = HandshakeFailure::source_denied;
    } else if (!site_->view->identity || (site_->view->state == gate::SiteState::closed && !is_lone)) {
        opening_->refusal = HandshakeFailure::site_unready;
    }
    if (opening_->refusal) return std::nullopt;

    opening_->offered = site_->view->identity;
    const certs::Identity& identity = *opening_->offered;
    return tls::Offer{identity.leaf.get(),
                      identity.key.get(),
                      identity.chain,
                      site_->view->session_scope,
                      !site_->settings().client_ca.empty(),
                      site_->settings().certificate.legacy_callers};
}

/// Behind a forwarder, each call is checked against the address that it carries instead.
bool Connection::source_is_allowed() const {
    const std::vector<Network>& allowed = site_->settings().allowed_networks;
    return allowed.empty() || contains(allowed, origin_.address) ||
           (!site_->settings().certificate.passthrough &&
            contains(context().settings().forwarded_from, origin_.address));
}

bool Connection::on_client_certificate(X509* leaf, const std::vector<X509*>& intermediates) {
    validated_settings_ = site_->view->settings;
    validated_trust_ = site_->view->client_trust;
    if (!validated_trust_) return false;
    const Result<std::string> name =
        certs::validate_client(leaf, intermediates, *validated_trust_, validated_settings_->allowed_clients);
    if (name) origin_.identity = percent_encoded(*name, "%");
    if (!name && is_opening()) opening_->detail = name.problem().text();
    return static_cast<bool>(name);
}

void Connection::on_secured() {
    context().overload.note_handshake(loop().now() - evictable_.since());
    enter(State::active);
    opening_.reset();
    site_->stats().handshakes.add();
    if (stream_->tls()->speaks_http2()) {
        session_ = net::make_owned<Http2>(*this);
    } else {
        session_ = net::make_owned<Http1>(*this);
    }
    stream_->set_reader(*session_);
    // Clients dial ahead of need, and keep the connection for later.
    set_activity(Activity::idle);
    on_snapshot();
}

void Connection::on_end(net::Stream::End end) {
    if (!is_opening()) return drop();
    if (end == net::Stream::End::tls_fault) {
        const tls::Fault& fault = stream_->tls()->fault();
        if (opening_->refusal) return fail_handshake(*opening_->refusal, {});
        if (fault.kind == tls::Fault::Kind::no_shared_cipher && site_ &&
            !site_->settings().certificate.legacy_callers) {
            opening_->detail =
                fault.reason +
                "; if this is an old sender with only CBC ciphers or SHA-1, set legacy-callers";
        }
        return fail_handshake(cause_of(fault.kind),
                              opening_->detail.empty() ? fault.reason : opening_->detail);
    }
    if (state_ == State::handshake) return fail_handshake(HandshakeFailure::closed, {});
    context().totals.empty_connections.add();
    drop();
}

void Connection::fail_handshake(HandshakeFailure cause, std::string_view detail) {
    const auto index = std::to_underlying(cause);
    (site_ ? site_->stats().handshake_failures : context().totals.handshake_failures)[index].add();

    const std::string site = site_ ? site_->settings().label : "";
    const std::string_view name = proxy::handshake_failure_names[index];
    if (cause == HandshakeFailure::certificate_rejected && opening_->offered) {
        log::repeating(site, "callers reject the served certificate",
                       {{"site", site},
                        {"caller", origin_.address_text},
                        {"name", origin_.server_name},
                        {"alert", detail},
                        {"issuer", opening_->offered->summary.issuer},
                        {"likely_cause",
                         "their CA bundle (a webhook's caBundle) lacks this issuer, or they ask for "
                         "a name that the certificate does not cover"}});
    } else if (cause != HandshakeFailure::closed && cause != HandshakeFailure::timeout) {
        log::repeating(site.empty() ? std::string(name) : site + " " + std::string(name),
                       "a handshake failed",
                       {{"site", site},
                        {"cause", name},
                        {"caller", origin_.address_text},
                        {"name", origin_.server_name},
                        {"detail", detail}});
    }
    // A TLS 1.3 client has sent its request by now, and a reset would hide the alert from it.
    cause == HandshakeFailure::client_certificate ? finish() : drop();
}

// Serving

http::HeadLimits Connection::head_limits() const {
    const config::Limits& limits = context().settings().limits;
    return {limits.head_size, limits.fields};
}

net::Owned<proxy::Request> Connection::begin_request(proxy::Caller& caller) {
    has_served_ = true;
    return net::make_owned<proxy::Request>(context(), *site_, origin_, caller);
}

void Connection::begin_tunnel(net::Owned<upstream::Connection> backend, std::string_view first_bytes) {
    session_ = net::make_owned<Tunnel>(*this, *site_, origin_, std::move(backend));
    stream_->set_reader(*session_);
    stream_->resume();
    if (!first_bytes.empty()) session_->on_data(first_bytes);
}

void Connection::set_activity(Activity activity) {
    if (std::exchange(activity_, activity) != activity) start_activity_deadline();
}

void Connection::start_activity_deadline() {
    if (activity_ == Activity::serving) {
        deadline_.cancel();
        return evictable_.unlink();
    }
    (activity_ == Activity::reading_head ? server_.head_timeouts
     : is_unwanted()                     ? server_.parting_timeouts
                                         : server_.idle_timeouts)
        .start(deadline_);
    context().overload.track(evictable_, eviction_kind());
}

void Connection::on_snapshot() {
    if (is_opening() && is_unwanted()) server_.linger_timeouts.start(deadline_);
    if (!has_session()) return;

    site_is_gone_ = context().site_for(origin_.server_name) != site_;
    if (!client_is_still_trusted()) {
        log::repeating(site_->settings().label, "closed a connection whose client is not trusted any more",
                       {{"site", site_->settings().label}, {"client", origin_.identity}});
        return abort();
    }
    if (!is_draining()) return;
    if (activity_ == Activity::idle && is_unwanted()) start_activity_deadline();
    session_->on_drain();
}

bool Connection::client_is_still_trusted() {
    const proxy::SiteView& site = *site_->view;
    if (site.settings->client_ca.empty()) return true;
    if (site.settings == validated_settings_ && site.client_trust == validated_trust_) return true;
    X509* const leaf = stream_->tls()->client_certificate();
    return leaf != nullptr && on_client_certificate(leaf, stream_->tls()->client_intermediates());
}

// Draining

bool Connection::is_draining() const {
    return site_is_gone_ || context().snapshot().phase != Phase::running;
}

/// Whether it should not even be kept for a call that may come.
bool Connection::is_unwanted() const {
    return site_is_gone_ || context().snapshot().phase >= Phase::finishing;
}

bool Connection::should_drain() {
    return is_draining() || context().overload.should_yield_connection();
}

void Connection::begin_drain() {
    notice_deadline_ = std::make_unique<net::Deadline>([this] { finalise_drain(); });
    server_.notice_timeouts.start(*notice_deadline_);
    enter(State::drain_notice);
}

void Connection::finalise_drain() {
    enter(State::drain_final);
    session_->on_drain_final();
}

// Time

void Connection::on_deadline() {
    if (has_session()) return session_->on_timeout(activity_ == Activity::reading_head);
    if (state_ == State::handshake) return fail_handshake(HandshakeFailure::timeout, {});
    is_opening() ? on_end(net::Stream::End::closed) : on_linger_deadline();
}

/// A caller that is still taking the last reply, or that reads it only once it has sent everything, gets the
/// usual time.
void Connection::on_linger_deadline() {
    const bool is_first = state_ == State::lingering;
    const bool is_delivered = stream_->delivered();
    const bool gets_longer = is_delivered ? is_first && stream_->has_discarded_input()
                                          : is_first || stream_->peer_is_reading(deadline_.started());
    if (!gets_longer) return is_delivered ? drop() : abort();
    enter(State::lingering_long);
    context().body_timeouts.start(deadline_);
}

overload::Evictable::Kind Connection::eviction_kind() const {
    using Kind = overload::Evictable::Kind;
    if (state_ >= State::lingering) return Kind::closing;
    return has_served_ && activity_ == Activity::idle ? Kind::idle : Kind::opening;
}

/// While callers wait, the time that this one has already spent in silence counts, even in the backlog.
void Connection::track_silence() {
    overload::Manager& overload = context().overload;
    const bool counts = overload.callers_are_waiting() && !stream_->has_unread_input();
    overload.track(evictable_, eviction_kind(), counts ? stream_->silence() : Duration{});
}

size_t Connection::evict(const Shortage& shortage) {
    const bool helps = shortage.resource == Shortage::Of::connections ||
                       (shortage.resource == Shortage::Of::handshakes && state_ == State::handshake);
    // A loop that is short of CPU has yet to see what the caller has done.
    if (!helps || (stream_->has_unread_input() && stream_->flushed())) return 0;
    const bool is_lingering = state_ == State::lingering || state_ == State::lingering_long;
    if (is_lingering && stream_->silence() < overload::Manager::patience_when_closing) return 0;

    if (!is_opening() && !stream_->delivered()) {
        // It has a reply to take, and is given as long as any reader.
        const Instant since = loop().now() - overload::Manager::patience;
        if (deadline_.started() > since || stream_->peer_is_reading(since)) return 0;
        abort();
    } else if (is_lingering) {
        drop();
    } else {
        deadline_.cancel();
        evictable_.unlink();
        on_deadline();
    }
    return 1;
}

// Closing

void Connection::finish(bool caller_is_done) {
    if (caller_is_done && stream_->room() > 0) return drop();
    enter(State::lingering);
    opening_.reset();
    session_.reset();
    stream_->set_reader(*this);
    stream_->finish();
    server_.linger_timeouts.start(deadline_);
    track_silence();
}

void Connection::abort() {
    if (state_ != State::closed) stream_->abort();
    drop();
}

void Connection::drop() {
    if (state_ != State::closed) server_.connections_.erase(place_);
}

void Connection::close() {
    enter(State::closed);
    deadline_.cancel();
    evictable_.unlink();
    const net::Owned<net::Stream> closed_last = std::move(stream_);
    session_.reset();
    context().totals.usage.connections.add(-1);
}

}  // namespace hookgate::downstream
