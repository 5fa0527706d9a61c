#include "hookgate/proxy/upload.h"

#include "hookgate/http/writer.h"
#include "hookgate/proxy/hoard.h"

namespace hookgate::proxy {
namespace {

/// So small a request is bounded by the queue's length, and is served even when the budget is spent.
constexpr size_t free_of_charge = 4 * KiB;
/// Enough for most calls to arrive whole while they wait. The rest stays in the kernel.
constexpr size_t most_read_ahead = 16 * KiB;
/// A call that waits half read also ties up a connection's TLS state.
constexpr size_t memory_of_waiting_caller = 24 * KiB;
constexpr size_t largest_piece = 256 * KiB;

}  // namespace

void Upload::begin(const http::Head& request) {
    collecting_ = request.body == http::Body::unsized;
    if (collecting_) return;
    length_ = request.length.value_or(0);
    ended_ = length_ == 0;
    head_.append(http::end_of_head);
}

void Upload::add(std::string_view bytes) {
    received_ += bytes.size();
    if (discarding_) return;
    if (received_ == bytes.size()) body_.reserve(size_if_small());
    if (connection_ == nullptr || sent_ < body_.size()) {
        body_.append(bytes);
        if (collecting_ && received_ > most_collected) end_collecting();
        return;
    }
    send(bytes);
    // Over a short path the acknowledgement comes at once, and spares the copy.
    if (keeping_ && received_ > most_kept) connection_->stream().flush();
    if (!worth_keeping()) return commit();
    body_.append(bytes);
    sent_ = body_.size();
}

/// A small body may come in several pieces, and is worth one allocation ahead of them.
size_t Upload::size_if_small() const {
    return length_ <= free_of_charge ? length_.value_or(0) : 0;
}

void Upload::end() {
    ended_ = true;
    if (collecting_) end_collecting();
    pump();
}

void Upload::end_collecting() {
    collecting_ = false;
    chunked_ = !ended_;
    if (chunked_) {
        head_.append(http::chunked_field);
    } else {
        length_ = received_;
        http::write_length(head_, received_);
    }
    head_.append(http::end_of_head);
}

void Upload::attach(upstream::Connection& connection) {
    connection_ = &connection;
    connection.stream().output().reserve(head_.size() + size_if_small());
    connection.stream().write(head_.view());
    pump();
}

void Upload::pump() {
    if (connection_ == nullptr || fully_sent_) return;
    if (sent_ < body_.size()) {
        while (sent_ < body_.size()) {
            const size_t room = connection_->stream().room();
            if (room == 0) return;
            const std::string_view piece = body_.view().substr(sent_, std::min(room, largest_piece));
            send(piece);
            sent_ += piece.size();
        }
        if (!worth_keeping()) commit();
    }
    if (!ended_) return;
    if (chunked_) connection_->stream().write(http::last_chunk);
    fully_sent_ = true;
}

void Upload::send(std::string_view bytes) {
    if (chunked_) return http::write_chunk(connection_->stream().output(), bytes);
    connection_->stream().write(bytes);
}

/// A large request is kept only until the backend's kernel has acknowledged some of it.
bool Upload::worth_keeping() {
    return keeping_ && (length_.value_or(received_) <= most_kept || connection_->may_be_unseen());
}

bool Upload::rewind() {
    connection_ = nullptr;
    sent_ = 0;
    fully_sent_ = false;
    return keeping_;
}

void Upload::commit() {
    keeping_ = false;
    head_.clear();
    if (sent_ < body_.size()) return;
    body_.clear();
    sent_ = 0;
    share_.resize(0);
}

void Upload::discard() {
    discarding_ = true;
    collecting_ = false;
    connection_ = nullptr;
    sent_ = body_.size();
    commit();
}

size_t Upload::room() {
    if (discarding_) return largest_piece;
    if (collecting_) return std::clamp<size_t>(received_, most_read_ahead, largest_piece);
    if (connection_ == nullptr) {
        // Part of a large body is of no use, and the record that it came in would be read to its end.
        const bool can_be_whole = length_.value_or(received_) <= most_read_ahead;
        return can_be_whole ? most_read_ahead : 0;
    }
    if (sent_ < body_.size()) return 0;
    return connection_->stream().room();
}

bool Upload::costs_memory() const {
    return collecting_ || head_.size() + body_.size() > free_of_charge;
}

bool Upload::charge() {
    const size_t held = head_.size() + body_.size();
    if (collecting_) return share_.resize(held + memory_for_call);  // It is in no queue yet.
    const size_t tied_up = connection_ == nullptr && received_ < length_ ? memory_of_waiting_caller : 0;
    if (share_.resize(costs_memory() ? held + tied_up : 0)) return true;
    if (connection_ == nullptr || sent_ < body_.size()) return false;
    commit();
    return true;
}

}  // namespace hookgate::proxy
