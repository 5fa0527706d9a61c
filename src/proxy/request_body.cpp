#include "hookgate/proxy/request_body.h"

#include "hookgate/http/writer.h"

namespace hookgate::proxy {
namespace {

/// So small a request is bounded by the number of backend connections once it is sent, and is not charged.
constexpr size_t small_request = 4 * KiB;
/// Enough for most calls to arrive whole while they wait. The rest stays in the kernel.
constexpr size_t most_read_ahead = 16 * KiB;
constexpr size_t least_collecting_step = 16 * KiB;
constexpr size_t largest_collecting_step = 1 * MiB;

}  // namespace

RequestBody::RequestBody(overload::Manager& overload, net::Callback on_memory)
    : account_(overload, std::move(on_memory)) {}

void RequestBody::describe(std::optional<uint64_t> length, size_t head_size) {
    length_ = length;
    account_.note_completion();
    head_size_ = head_size;
    // A small body may come in several pieces, and is worth one allocation ahead of them.
    if (length && *length > stored_.size() && *length <= small_request)
        stored_.reserve(*length - stored_.size());
}

size_t RequestBody::footprint() const {
    return overload::BufferAccount::memory_for_call + head_size_ + stored_.size();
}

bool RequestBody::is_large() const {
    return head_size_ + stored_.size() > small_request;
}

// While there is no connection

void RequestBody::store(std::string_view bytes) {
    received_ += bytes.size();
    stored_.append(bytes);
}

bool RequestBody::charge() {
    return account_.resize(std::max(footprint(), account_.size())) || account_.has_reserve();
}

size_t RequestBody::read_ahead_room() {
    // Part of a large body is of no use, and the record that it came in would be read to its end.
    if (!length_ || *length_ > most_read_ahead) return 0;
    const size_t rest = *length_ - received_;
    return *length_ <= small_request || account_.try_resize(footprint() + rest) ? rest : 0;
}

/// Room is paid for before it is offered, so that an HTTP/2 window is never larger than the memory behind it.
std::optional<size_t> RequestBody::collecting_room() {
    const size_t paid = account_.size() - std::min(account_.size(), footprint());
    const size_t wanted = std::clamp<size_t>(received_ / 2, least_collecting_step, largest_collecting_step);
    if (paid >= wanted / 2) return paid;
    for (size_t step = wanted; step >= std::max(paid, least_collecting_step); step /= 2) {
        if (account_.try_resize(footprint() + step)) return step;
    }
    if (paid > 0) return paid;
    // A small body never waits, and a caller that sends nothing is seen to have stalled.
    if (received_ < small_request) return small_request - received_;
    if (account_.has_reserve()) return std::nullopt;
    if (account_.claim_reserve()) return collecting_room();
    account_.wait();
    return 0;
}

// With a connection

void RequestBody::forward(std::string_view bytes, upstream::Connection& connection) {
    if (has_unsent()) {
        store(bytes);
        charge();
        return;
    }
    received_ += bytes.size();
    send(bytes, connection);
    if (!keeping_) return;
    // Over a short path the acknowledgement comes at once, and spares the copy.
    if (received_ > most_kept) connection.stream().flush();
    if (length_.value_or(received_) > most_kept && !connection.may_be_unseen()) return commit();
    stored_.append(bytes);
    sent_ = stored_.size();
    keep_or_commit(connection);
}

void RequestBody::flush(upstream::Connection& connection) {
    while (has_unsent()) {
        const std::string_view piece = stored_.view().substr(sent_, connection.stream().room());
        if (piece.empty()) return;
        send(piece, connection);
        sent_ += piece.size();
    }
    if (!stored_.empty()) keep_or_commit(connection);
}

/// A large body is kept only until the backend's kernel has acknowledged some of it.
void RequestBody::keep_or_commit(const upstream::Connection& connection) {
    const bool is_worth_it =
        keeping_ && (length_.value_or(received_) <= most_kept || connection.may_be_unseen());
    if (!is_worth_it || !account_.try_resize(is_large() ? footprint() : 0)) commit();
}

void RequestBody::send(std::string_view bytes, upstream::Connection& connection) const {
    length_ ? connection.stream().write(bytes) : http::write_chunk(connection.stream().output(), bytes);
}

void RequestBody::end(upstream::Connection& connection) const {
    if (!length_) connection.stream().write(http::last_chunk);
}

bool RequestBody::rewind() {
    sent_ = 0;
    return keeping_;
}

void RequestBody::commit() {
    keeping_ = false;
    if (has_unsent()) return;
    stored_.clear();
    sent_ = 0;
    account_.close();
}

void RequestBody::discard(std::string_view bytes) {
    received_ += bytes.size();
    sent_ = stored_.size();
    commit();
}

}  // namespace hookgate::proxy
