#pragma once

#include "hookgate/downstream/connection.h"

namespace hookgate::downstream {

/// Keeps a caller of a `passthrough` site waiting until its backend is ready, and has taken a connection. A
/// Tunnel then takes over.
class Passthrough final : public Session, private upstream::Attempt::Owner {
public:
    Passthrough(Connection& connection, const proxy::VirtualHost& site);

    /// Takes the caller's first bytes. No more are read.
    void on_data(std::string_view bytes) override;

private:
    void close() override;

    size_t room() override { return 0; }
    void on_end(net::Stream::End /*end*/) override { connection_.abort(); }
    void on_hangup(bool /*broken*/) override { connection_.abort(); }
    void on_timeout(bool /*in_head*/) override {}

    void on_connected() override {
        connection_.begin_tunnel(attempt_.take_connection(), first_bytes_.view());
    }
    void on_health_change() override;
    void on_fault(upstream::Attempt::Fault /*fault*/) override { give_up_.schedule(); }

    void dispatch();

    Connection& connection_;
    const proxy::VirtualHost& site_;
    Buffer first_bytes_;
    Instant began_;
    upstream::Attempt attempt_;
    net::EndOfTurn give_up_;
};

}  // namespace hookgate::downstream
