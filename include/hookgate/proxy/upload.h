#pragma once

#include <optional>
#include <string_view>

#include "hookgate/base/budget.h"
#include "hookgate/upstream/connection.h"

namespace hookgate::proxy {

/// A request on its way to the backend: what cannot be sent yet, and a copy of what may have to be sent
/// again.
class Upload {
public:
    /// A body of unknown length is collected up to this size, since many old servers read chunked as empty.
    static constexpr size_t most_collected = 8 * MiB;
    /// A request up to this size is kept until its reply begins.
    static constexpr size_t most_kept = 64 * KiB;

    explicit Upload(Budget& budget) : share_(budget) {}

    /// Write the request line and fields here, then call begin().
    Buffer& head() { return head_; }
    void begin(const http::Head& request);
    void add(std::string_view bytes);
    void end();

    /// Sends what there is, and from now on what comes. A second time, only after rewind().
    void attach(upstream::Connection& connection);
    /// Sends more, when the connection has room again.
    void pump();
    void detach() { connection_ = nullptr; }
    /// Prepares to send it all again. False if some of it is gone.
    bool rewind();
    /// It will not be sent again, so copies can go.
    void commit();
    /// Drops what is here, and all that comes.
    void discard();

    /// How much add() can take now.
    size_t room();
    /// Charges what is held to the budget. False if the budget is spent.
    bool charge();

    /// Whether charge() asks for anything.
    bool costs_memory() const;

    bool collecting() const { return collecting_; }
    bool ended() const { return ended_; }
    bool fully_sent() const { return fully_sent_; }
    bool discarding() const { return discarding_; }
    uint64_t received() const { return received_; }

private:
    void send(std::string_view bytes);
    size_t size_if_small() const;
    bool worth_keeping();
    void end_collecting();

    Buffer head_;
    Buffer body_;
    Budget::Share share_;
    upstream::Connection* connection_ = nullptr;
    std::optional<uint64_t> length_;
    uint64_t received_ = 0;
    size_t sent_ = 0;      ///< Of body_.
    bool keeping_ = true;  ///< body_ still starts at the first byte.
    bool collecting_ = false;
    bool chunked_ = false;
    bool ended_ = false;
    bool fully_sent_ = false;
    bool discarding_ = false;
};

}  // namespace hookgate::proxy
