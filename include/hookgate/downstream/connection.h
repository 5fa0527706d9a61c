#pragma once

#include <list>
#include <memory>

#include "hookgate/downstream/server.h"
#include "hookgate/downstream/session.h"
#include "hookgate/proxy/request.h"

namespace hookgate::downstream {

/// A caller's connection: the PROXY header, the handshake, the choice of site, draining, and the close.
class Connection final : public net::Closable, private net::Stream::Reader, private tls::Host {
public:
    /// The first three share one `head-timeout`.
    enum class State : uint8_t {
        proxy_header,
        awaiting_hello,  ///< It has sent no TLS yet, and costs no TLS state.
        handshake,
        active,          ///< A session serves it. Its activity says which deadline runs.
        drain_notice,    ///< The caller has been told to go elsewhere, and has 1 s to show that it heard.
        drain_final,     ///< It takes no new call, and ends with its last one.
        lingering,       ///< The last reply is written, and the caller has 2 s to close too.
        lingering_long,  ///< The caller is still reading or sending, and has `body-timeout` at a time.
        closed,
    };

    /// What a session is doing.
    enum class Activity : uint8_t {
        idle,          ///< `idle-timeout`
        reading_head,  ///< `head-timeout`
        serving,       ///< Each request keeps its own time.
    };

    using Place = std::list<net::Owned<Connection>>::iterator;

    Connection(Server& server, Place place, Descriptor socket, const Ip& peer);

    /// Applies changed settings, trust or phase.
    void on_snapshot();

    // For the session.

    net::Stream& stream() { return *stream_; }
    Server& server() const { return server_; }
    proxy::Context& context() const { return server_.context; }
    State state() const { return state_; }
    http::HeadLimits head_limits() const;
    net::Owned<proxy::Request> begin_request(proxy::Caller& caller);
    void set_activity(Activity activity);

    /// Whether the caller should take its next call elsewhere, or make way for one who is waiting.
    bool should_drain();
    /// From `active` to `drain_notice`, for a session that can give notice ahead of a reply.
    void begin_drain();
    /// From `drain_notice` to `drain_final`, which the session then hears of.
    void finalise_drain();

    bool site_is_gone() const { return site_is_gone_; }

    /// Replaces the session. `first_bytes` are the caller's, and have been read already.
    void begin_tunnel(net::Owned<upstream::Connection> backend, std::string_view first_bytes);

    /// The next three drop the session.
    /// Delivers what was written, then closes. `caller_is_done` says that no more input can be on its way.
    void finish(bool caller_is_done = false);
    void drop();
    void abort();

private:
    /// What only the handshake needs.
    struct Opening {
        Buffer proxy_header;
        std::optional<proxy::HandshakeFailure> refusal;
        std::string detail;
        certs::SharedIdentity offered;
    };

    void close() override;

    size_t room() override { return tls::record_size; }
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_secured() override;

    std::optional<tls::Offer> on_hello(std::string_view name) override;
    bool on_client_certificate(X509* leaf, const std::vector<X509*>& intermediates) override;

    void begin_passthrough(std::string_view first_bytes);
    void enter(State state);
    bool is_opening() const { return state_ <= State::handshake; }
    bool has_session() const { return state_ >= State::active && state_ <= State::drain_final; }
    bool is_draining() const;
    bool is_unwanted() const;

    void set_address(const Ip& address);
    bool source_is_allowed() const;
    bool client_is_still_trusted();
    void fail_handshake(proxy::HandshakeFailure cause, std::string_view detail);

    void start_activity_deadline();
    overload::Evictable::Kind eviction_kind() const;
    void track_silence();
    void on_deadline();
    void on_linger_deadline();
    size_t evict(const overload::Shortage& shortage);

    Server& server_;
    Place place_;
    State state_;
    Activity activity_ = Activity::serving;
    bool has_served_ = false;
    bool site_is_gone_ = false;
    net::Owned<net::Stream> stream_;
    net::Owned<Session> session_;
    std::unique_ptr<Opening> opening_;
    std::shared_ptr<proxy::VirtualHost> site_;
    proxy::Origin origin_;
    /// What the client certificate was validated against.
    std::shared_ptr<const config::Site> validated_settings_;
    certs::SharedBundle validated_trust_;

    net::Deadline deadline_;
    std::unique_ptr<net::Deadline> notice_deadline_;
    overload::Evictable evictable_;
};

}  // namespace hookgate::downstream
