#pragma once

#include <list>
#include <memory>

#include "hookgate/downstream/server.h"
#include "hookgate/net/stream.h"
#include "hookgate/proxy/exchange.h"

namespace hookgate::downstream {

/// One version of HTTP on an established connection: wire bytes to and from exchanges.
class Session : public net::Closable, public net::Stream::Reader {
public:
    explicit Session(proxy::Context& context)
        : Closable(context.loop), unfinished_head_(context, [this] { on_timeout(true); }) {}

    /// The caller should take its next calls elsewhere.
    virtual void on_drain() {}
    /// A head, or an idle spell, has lasted too long. End the connection.
    virtual void on_timeout(bool in_head) = 0;

protected:
    /// Says how much of a head has come so far, or 0 once it is whole. False if there is no memory to wait
    /// for the rest.
    bool keep_head(size_t size) {
        // What a connection is reckoned to cost covers a small one. The buffers of a large one grow by
        // doubling.
        return unfinished_head_.resize(size > 4 * KiB ? 2 * size : 0);
    }

private:
    proxy::Hoard unfinished_head_;
};

/// A caller's connection: the PROXY header, the handshake, the choice of site, and the close.
class Connection final : public net::Closable,
                         private net::Deadline,
                         private net::Stream::Reader,
                         private tls::Host {
public:
    using Place = std::list<net::Owned<Connection>>::iterator;

    Connection(Server& server, Place place, Descriptor socket, const Ip& peer);

    /// Applies changed settings, trust or phase.
    void reconsider();

    // For the session.

    net::Stream& stream() { return *stream_; }
    proxy::Context& context() const { return server_.context; }
    http::HeadLimits head_limits() const;
    net::Owned<proxy::Exchange> begin_exchange(proxy::Caller& caller);
    bool draining() const;

    /// Says what the connection as a whole is waiting for. Exchanges keep their own time.
    enum class Waiting { for_head, for_call, on_exchanges };
    void wait(Waiting waiting);

    /// The next three drop the session.
    /// Delivers what was written, then closes. `caller_is_done` says that no more input can be on its way.
    void finish(bool caller_is_done = false);
    void drop();
    void abort();

private:
    /// State that only the handshake needs.
    struct Opening {
        Turnstile::Turn turn;
        Buffer proxy_header;
        std::optional<proxy::HandshakeFailure> refusal;
        std::string detail;
        certs::SharedIdentity offered;
        bool expects_proxy_header = false;
    };

    void close() override;
    void on_deadline(const net::Deadlines& expired) override;

    size_t room() override;
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_secured() override;

    std::optional<tls::Offer> on_hello(std::string_view name) override;
    bool on_client_certificate(X509* leaf, const std::vector<X509*>& intermediates) override;

    void set_address(const Ip& address);
    bool source_is_allowed() const;
    bool client_is_still_trusted();
    void fail_handshake(proxy::HandshakeFailure cause, std::string_view detail);

    Server& server_;
    Place place_;
    net::Owned<net::Stream> stream_;
    net::Owned<Session> session_;
    std::unique_ptr<Opening> opening_;
    std::shared_ptr<proxy::VirtualHost> site_;
    proxy::Origin origin_;
    /// What the client certificate was checked by.
    std::shared_ptr<const config::Site> validated_settings_;
    certs::SharedBundle validated_trust_;
    bool site_is_gone_ = false;
};

}  // namespace hookgate::downstream
