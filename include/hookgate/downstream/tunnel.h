#pragma once

#include "hookgate/downstream/connection.h"

namespace hookgate::downstream {

/// Relays a caller's bytes to a connection of its own to the backend, and back. Each side is read only as
/// fast as the other takes it.
///
/// It cannot see where a call ends, so a drain leaves it open until one side closes.
class Tunnel final : public Session, private upstream::Attempt::Owner {
public:
    /// `site` and `origin` are the connection's.
    Tunnel(Connection& connection, const proxy::VirtualHost& site, const proxy::Origin& origin);

    void on_data(std::string_view bytes) override;

private:
    enum class State : uint8_t {
        waiting,       ///< For the backend. Its attempt keeps the time, or else `hold`.
        opening,       ///< The backend has sent nothing yet. From here on, silence ends it at `idle-timeout`.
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

    size_t room() override { return state_ == State::waiting ? 0 : backend().room(); }
    void on_end(net::Stream::End end) override;
    void on_room() override;
    void on_hangup(bool broken) override;
    void on_timeout(bool /*in_head*/) override {}

    void on_connected() override;
    void on_health_change() override;
    void on_fault(upstream::Attempt::Fault /*fault*/) override { give_up_.schedule(); }

    void dispatch();
    void note_progress(State state);
    void abort();
    size_t evict(const overload::Shortage& shortage);
    net::Stream& backend() { return attempt_.connection().stream(); }

    Connection& connection_;
    net::Stream& caller_;
    const proxy::VirtualHost& site_;
    const proxy::Origin& origin_;
    State state_ = State::waiting;
    bool caller_has_closed_ = false;
    Buffer first_bytes_;
    Instant began_;
    uint64_t received_ = 0;
    uint64_t sent_ = 0;

    Replies replies_{*this};
    upstream::Attempt attempt_;
    net::Deadline deadline_;
    net::EndOfTurn give_up_;
    overload::Evictable evictable_;
};

}  // namespace hookgate::downstream
