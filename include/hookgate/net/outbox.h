#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "hookgate/base/buffer.h"

namespace hookgate::net {

/// Bytes on their way to a socket: its own, and between them borrowed ones that it hopes never to copy.
class Outbox {
public:
    bool empty() const { return own_.empty() && loans_.empty(); }
    size_t size() const;

    /// Append here.
    Buffer& tail() { return own_; }
    /// `bytes` must last until the next consume() or clear().
    void borrow(std::string_view bytes) { loans_.push_back({own_.size(), bytes}); }

    /// One system call, whose result and errno it leaves to the caller.
    ssize_t send(int socket, int flags = 0) const;
    /// Drops the first `count` bytes, and copies whatever remains of borrowed ones.
    void consume(size_t count);
    void clear();

private:
    struct Loan {
        size_t after;  ///< This many of the outbox's own bytes.
        std::string_view bytes;
    };

    template <class Visit>
    void for_each_piece(const Visit& visit) const;

    Buffer own_;
    std::vector<Loan> loans_;
};

}  // namespace hookgate::net
