#pragma once

#include "hookgate/downstream/connection.h"

namespace hookgate::downstream {

/// Relays a caller's bytes to a connection of its own to the backend, and back. Each side is read only as
/// fast as the other takes it.
///
/// It cannot see where a call ends, so a drain leaves it open until one side closes. A WebSocket ends with
/// its site.
class Tunnel final : public Session {
public:
    /// `site` and `origin` are the connection's.
    Tunnel(Connection& connection, const proxy::VirtualHost& site, const proxy::Origin& origin,
           net::Owned<upstream::Connection> backend);

private:
    /// In each, silence ends it at `idle-timeout`.
    enum class State : uint8_t {
        opening,       ///< The backend has sent nothing yet.
        caller_spoke,  ///< The last bytes were the caller's, so a reply is likely on its way.
        backend_spoke,
    };

    /// Reads the backend's side.
    class Replies final : public net::Stream::Reader {
    public:
        explicit Replies(Tunnel& tunnel) : tunnel_(tunnel) {}

    private:
        size_t room() override { return tunnel_.caller_.room(); }
        void on_data(std::string_view bytes) override;
        void on_end(net::Stream::End end) override;
        void on_room() override { tunnel_.caller_.resume(); }

        Tunnel& tunnel_;
    };

    void close() override;

    size_t room() override { return backend().room(); }
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_room() override { backend().resume(); }
    void on_hangup(bool broken) override;
    void on_drain() override;
    void on_timeout(bool /*in_head*/) override {}

    void note_progress(State state);
    void abort();
    size_t evict(const overload::Shortage& shortage);
    net::Stream& backend() { return backend_->stream(); }

    Connection& connection_;
    net::Stream& caller_;
    const proxy::VirtualHost& site_;
    const proxy::Origin& origin_;
    State state_ = State::opening;
    bool caller_has_closed_ = false;
    Instant began_;
    uint64_t received_ = 0;
    uint64_t sent_ = 0;

    Replies replies_{*this};
    net::Owned<upstream::Connection> backend_;
    net::Deadline deadline_;
    overload::Evictable evictable_;
};

}  // namespace hookgate::downstream
