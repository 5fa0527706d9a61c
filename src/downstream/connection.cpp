#include "hookgate/downstream/connection.h"

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/certs/clients.h"
#include "hookgate/downstream/http1.h"
#include "hookgate/downstream/http2.h"
#include "hookgate/net/proxy_protocol.h"

namespace hookgate::downstream {
namespace {

using Phase = gate::Gate::Phase;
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
      stream_(net::make_owned<net::Stream>(loop(), std::move(socket), static_cast<Reader&>(*this))),
      opening_(new Opening{
          {server.handshakes, *stream_, [this] { fail_handshake(HandshakeFailure::timeout, {}); }}}) {
    set_address(peer);
    opening_->expects_proxy_header = contains(context().settings().proxy_protocol_from, peer);
    server_.opening_waits.start(*this);
    reconsider();
}

void Connection::set_address(const Ip& address) {
    origin_.address = address;
    origin_.address_text = address.text();
}

// Opening

size_t Connection::room() {
    return opening_->turn.take() ? tls::record_size : 0;
}

void Connection::on_data(std::string_view bytes) {
    if (opening_->expects_proxy_header) {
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
        opening_->expects_proxy_header = false;
        seen.clear();
        bytes.remove_prefix(header.size - seen_before);
    }
    // Only now, so that a connection that stays silent costs no TLS state.
    if (!bytes.empty()) stream_->accept_tls(*context().snapshot().tls, *this, bytes);
}

std::optional<tls::Offer> Connection::on_hello(std::string_view name) {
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

/// Behind a forwarder, each call is checked by the address that it carries instead.
bool Connection::source_is_allowed() const {
    const std::vector<Network>& allowed = site_->settings().allowed_networks;
    return allowed.empty() || contains(allowed, origin_.address) ||
           contains(context().settings().forwarded_from, origin_.address);
}

bool Connection::on_client_certificate(X509* leaf, const std::vector<X509*>& intermediates) {
    validated_settings_ = site_->view->settings;
    validated_trust_ = site_->view->client_trust;
    if (!validated_trust_) return false;
    const Result<std::string> name =
        certs::validate_client(leaf, intermediates, *validated_trust_, validated_settings_->allowed_clients);
    if (name) origin_.identity = percent_encoded(*name, "%");
    if (!name && opening_) opening_->detail = name.problem().text();
    return static_cast<bool>(name);
}

void Connection::on_secured() {
    opening_.reset();
    site_->stats().handshakes.add();
    if (stream_->tls()->speaks_http2()) {
        session_ = net::make_owned<Http2>(*this);
    } else {
        session_ = net::make_owned<Http1>(*this);
    }
    stream_->set_reader(*session_);
    // Not for_head: clients dial ahead of need, and keep the connection for later.
    wait(Waiting::for_call);
    reconsider();
}

void Connection::on_end(net::Stream::End end) {
    if (!opening_) return drop();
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
    if (stream_->tls() != nullptr) return fail_handshake(HandshakeFailure::closed, {});
    context().totals.empty_connections.add();
    drop();
}

void Connection::fail_handshake(HandshakeFailure cause, std::string_view detail) {
    const auto index = static_cast<size_t>(cause);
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

net::Owned<proxy::Exchange> Connection::begin_exchange(proxy::Caller& caller) {
    return net::make_owned<proxy::Exchange>(context(), *site_, origin_, caller);
}

bool Connection::draining() const {
    return site_is_gone_ || context().snapshot().phase != Phase::running;
}

void Connection::wait(Waiting waiting) {
    if (waiting == Waiting::on_exchanges) return cancel_deadline();
    const bool unwanted = site_is_gone_ || context().snapshot().phase >= Phase::finishing;
    net::Deadlines& waits = waiting == Waiting::for_head ? server_.opening_waits
                            : unwanted                   ? server_.parting_waits
                                                         : server_.idle_waits;
    if (!waits_in(waits)) waits.start(*this);
}

void Connection::reconsider() {
    if (opening_ && context().snapshot().phase >= Phase::finishing) server_.closing_waits.start(*this);
    if (!session_) return;

    site_is_gone_ = context().site_for(origin_.server_name) != site_;
    if (!client_is_still_trusted()) {
        log::repeating(site_->settings().label, "closed a connection whose client is not trusted any more",
                       {{"site", site_->settings().label}, {"client", origin_.identity}});
        return abort();
    }
    if (!draining()) return;
    if (waits_in(server_.idle_waits)) wait(Waiting::for_call);
    session_->on_drain();
}

bool Connection::client_is_still_trusted() {
    const proxy::SiteView& site = *site_->view;
    if (site.settings->client_ca.empty()) return true;
    if (site.settings == validated_settings_ && site.client_trust == validated_trust_) return true;
    X509* const leaf = stream_->tls()->client_certificate();
    return leaf != nullptr && on_client_certificate(leaf, stream_->tls()->client_intermediates());
}

// Closing

void Connection::on_deadline(const net::Deadlines& expired) {
    if (session_) return session_->on_timeout(&expired == &server_.opening_waits);
    if (opening_ && stream_->tls() != nullptr) return fail_handshake(HandshakeFailure::timeout, {});
    if (opening_) return on_end(net::Stream::End::closed);

    // A caller that is still taking the last reply, or that reads it only once it has sent everything, gets
    // the usual time.
    const bool has_had_longer = &expired != &server_.closing_waits;
    const bool gets_longer = stream_->flushed()
                                 ? stream_->has_discarded_input() && !has_had_longer
                                 : !has_had_longer || stream_->peer_is_reading(waiting_since());
    if (gets_longer) return context().caller_waits.start(*this);
    stream_->flushed() ? drop() : abort();
}

void Connection::finish(bool caller_is_done) {
    if (caller_is_done && stream_->room() > 0) return drop();
    opening_.reset();
    session_.reset();
    stream_->set_reader(*this);
    stream_->finish();
    server_.closing_waits.start(*this);
}

void Connection::abort() {
    if (stream_) stream_->abort();
    drop();
}

void Connection::drop() {
    if (stream_) server_.connections_.erase(place_);
}

void Connection::close() {
    cancel_deadline();
    if (opening_) opening_->turn.end();
    const net::Owned<net::Stream> closed_last = std::move(stream_);
    session_.reset();
    --server_.size_;
    context().totals.connections.add(-1);
}

}  // namespace hookgate::downstream
