#pragma once

#include <optional>
#include <string_view>

#include "hookgate/overload/buffer_account.h"
#include "hookgate/upstream/connection.h"

namespace hookgate::proxy {

/// The part of a request's body that cannot be sent yet, and a copy of what may have to be sent again.
/// It charges both to the buffer budget.
class RequestBody {
public:
    /// A body of unknown length is collected up to this size, since many old servers read chunked as empty.
    static constexpr size_t most_collected = 8 * MiB;
    /// A body up to this size is kept until its reply begins.
    static constexpr size_t most_kept = 64 * KiB;

    RequestBody(overload::Manager& overload, net::Callback on_memory);

    /// With no length, it is sent in chunks. `head_size` is charged along with the body.
    void describe(std::optional<uint64_t> length, size_t head_size);
    std::optional<uint64_t> length() const { return length_; }
    uint64_t received() const { return received_; }
    /// All that has come, unless some of it is gone.
    std::optional<std::string_view> whole() const {
        return keeping_ ? std::optional(stored_.view()) : std::nullopt;
    }
    bool has_unsent() const { return sent_ < stored_.size(); }
    /// Whether it holds more than a small call does.
    bool is_large() const;

    // While there is no connection

    void store(std::string_view bytes);
    /// Charges what is stored. False if the budget is badly overdrawn.
    bool charge();
    /// How much more of a sized body may be stored.
    size_t read_ahead_room();
    /// How much more of a body that is being collected may be stored. After 0, `on_memory` follows.
    /// None if the whole budget is too small.
    std::optional<size_t> collecting_room();

    // With a connection

    void forward(std::string_view bytes, upstream::Connection& connection);
    /// Sends as much of what is stored as the connection has room for.
    void flush(upstream::Connection& connection);
    /// Writes the end of the body, if that needs marking.
    void end(upstream::Connection& connection) const;

    /// Prepares to send it all again. False if some of it is gone.
    bool rewind();
    /// It will not be sent again, so the copy can go.
    void commit();
    /// Drops what is here. `bytes` are only counted.
    void discard(std::string_view bytes = {});

private:
    size_t footprint() const;
    void send(std::string_view bytes, upstream::Connection& connection) const;
    void keep_or_commit(const upstream::Connection& connection);

    Buffer stored_;
    overload::BufferAccount account_;
    std::optional<uint64_t> length_;
    uint64_t received_ = 0;
    size_t head_size_ = 0;
    size_t sent_ = 0;      ///< Of stored_.
    bool keeping_ = true;  ///< stored_ still starts at the first byte.
};

}  // namespace hookgate::proxy
