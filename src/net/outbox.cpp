#include "hookgate/net/outbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace hookgate::net {

template <class Visit>
void Outbox::for_each_piece(const Visit& visit) const {
    size_t done = 0;
    for (const Loan& loan : loans_) {
        if (loan.after > done) visit(own_.view().substr(done, loan.after - done));
        visit(loan.bytes);
        done = loan.after;
    }
    if (own_.size() > done) visit(own_.view().substr(done));
}

size_t Outbox::size() const {
    size_t size = own_.size();
    for (const Loan& loan : loans_) size += loan.bytes.size();
    return size;
}

ssize_t Outbox::send(int socket, int flags) const {
    if (loans_.empty()) return ::send(socket, own_.view().data(), own_.size(), flags | MSG_NOSIGNAL);

    std::vector<iovec> pieces;
    pieces.reserve(2 * loans_.size() + 1);
    for_each_piece(
        [&](std::string_view piece) { pieces.push_back({const_cast<char*>(piece.data()), piece.size()}); });
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = std::min<size_t>(pieces.size(), IOV_MAX)};
    return sendmsg(socket, &message, flags | MSG_NOSIGNAL);
}

void Outbox::consume(size_t count) {
    if (loans_.empty()) return own_.consume(count);

    Buffer rest;
    rest.reserve(size() - count);
    for_each_piece([&](std::string_view piece) {
        const size_t skipped = std::min(count, piece.size());
        count -= skipped;
        rest.append(piece.substr(skipped));
    });
    clear();
    own_.swap(rest);
}

void Outbox::clear() {
    own_.clear();
    loans_ = std::vector<Loan>();
}

}  // namespace hookgate::net
