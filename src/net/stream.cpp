#include "hookgate/net/stream.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "hookgate/base/log.h"
#include "hookgate/net/sockets.h"

namespace hookgate::net {
namespace {

/// Any fresh socket takes this much, so a small call never has to ask the kernel.
constexpr size_t first_credit = 32 * KiB;
constexpr size_t least_room = 8 * KiB;
/// From this size, a system call of its own is cheaper than a copy.
constexpr size_t large_piece = 32 * KiB;
constexpr size_t least_borrowed = 2 * KiB;
constexpr int reads_in_one_turn = 2;
/// A peer that sends less at a time is too slow to wait for.
constexpr size_t least_brisk_read = 4 * KiB;

/// A kernel short of socket memory refuses bytes that it had room for, and they must then wait here. For a
/// while after that, the loop's streams ask for little at a time.
void begin_socket_memory_backoff(Loop& loop) {
    loop.sockets().backoff_until = loop.now() + Duration{10'000};
    log::repeating("socket memory", "the kernel is short of socket memory, so bodies move slowly for a while",
                   {{"fix", "raise the memory limit, or the sysctl net.ipv4.tcp_mem"}});
}

}  // namespace

Stream::Stream(Loop& loop, Descriptor socket, Reader& reader)
    : Closable(loop),
      socket_(std::move(socket)),
      poll_(loop, *this),
      reader_(&reader),
      credit_(first_credit) {
    loop.defer(*this);  // To be watched, unless it is closed first.
}

void Stream::accept_tls(const tls::ServerContext& context, tls::Host& host, std::string_view hello) {
    tls_ = std::make_unique<tls::Session>(context, host, wire_out_.tail());
    hello_ = hello;
}

void Stream::connect_tls(std::shared_ptr<tls::ClientContext> context) {
    tls_ = std::make_unique<tls::Session>(std::move(context), wire_out_.tail());
    std::string_view nothing;
    tls_->handshake(nothing);
    loop().defer(*this);
}

void Stream::close() {
    if (aborted_) {
        const linger reset{.l_onoff = 1, .l_linger = 0};
        setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    } else if (!shut_down_) {
        const bool peer_awaits_nothing = saw_fin_ && flushed();
        encrypt_output();
        if (tls_ && !peer_awaits_nothing) tls_->say_goodbye();
        send();
    }
    unlink();
    poll_.reset();
    if (low_water_) low_water_->stop();
    if (account_) account_->close();
    socket_ = Descriptor();
}

void Stream::on_ready(int events, bool has_error) {
    if ((events & UV_WRITABLE) != 0 && blocked_) on_writable();
    if (socket_ && !input_ended_) {
        if (!paused_ && (events & UV_READABLE) != 0) await_more(read());
        if (socket_ && paused_ && !hung_up_ && (events & UV_DISCONNECT) != 0) {
            hung_up_ = true;
            reader_->on_hangup(has_error);
        }
    }
    update_interest();
}

/// Reading stays on between calls, and stops only when data arrives that there is no room for.
void Stream::update_interest() {
    if (!socket_) return;
    int events = blocked_ ? UV_WRITABLE : 0;
    if (!input_ended_ && !paused_) events |= UV_READABLE;
    if (!input_ended_ && paused_ && !hung_up_) events |= UV_DISCONNECT;
    poll_.want(socket_.get(), events);
}

// Reading

void Stream::resume() {
    if (std::exchange(paused_, false)) update_interest();
}

size_t Stream::read() {
    // The space left free in front is for the start of a record that an earlier read brought.
    const std::span<char> space = loop().scratch().subspan(tls::wire_record_size);
    size_t total = 0;
    for (int round = 0; round < reads_in_one_turn && socket_ && !input_ended_; ++round) {
        const size_t room = finishing_ ? space.size() : std::min(reader_->room(), space.size());
        if (room == 0) {
            paused_ = round == 0;
            break;
        }
        const size_t wanted =
            std::min(room + room / 256 + 256, space.size());  // With the records' own bytes.
        const ssize_t count = recv(socket_.get(), space.data(), wanted, 0);
        if (count < 0 && errno == EAGAIN) break;
        if (count <= 0) {
            // A failed write takes the socket's error, after which a reset reads like a FIN.
            saw_fin_ = count == 0 && write_error_ != ECONNRESET;
            end_input(saw_fin_ && !(tls_ && tls_->unfinished_record() > 0) ? End::closed : End::broken);
            break;
        }
        has_discarded_input_ = finishing_;
        if (finishing_) break;
        total += count;

        // A large read is passed on at once and without a copy, or a turn with many busy sockets would hold
        // all of their bytes together. But if the first read fills its buffer, read again before writing, to
        // save a system call.
        const std::string_view wire(space.data(), count);
        const bool awaits_next = round == 0 && wire.size() == wanted && room == tls::record_size;
        wire.size() >= least_room && !awaits_next ? loop().lend_scratch([&] { receive(wire); })
                                                  : receive(wire);
        if (wire.size() < wanted) break;
    }
    return total;
}

void Stream::await_more(size_t last_read) {
    if (!socket_) return;
    unchecked_input_ += static_cast<uint32_t>(last_read);
    if (2 * unchecked_input_ >=
        loop().sockets().receive_buffer.value_or(SocketPolicy::usual_receive_buffer)) {
        unchecked_input_ = 0;
        if (account() != nullptr) account_->check_receive_buffer();
    }

    size_t due = last_read >= least_brisk_read && !finishing_ && !input_ended_ ? reader_->due() : 0;
    if (tls_) due -= std::min(due, tls_->unfinished_record());
    // The kernel enlarges the buffer to twice the mark.
    if (due >= large_piece && account() != nullptr)
        due = std::min(due, account_->allow_receive_buffer(2 * std::min(due, LowWater::highest_mark)) / 2);
    if (due < large_piece && !(low_water_ && low_water_->raised())) return;
    if (!low_water_)
        low_water_ =
            std::make_unique<LowWater>(loop(), socket_.get(), [this] { on_ready(UV_READABLE, false); });
    low_water_->expect(due);
}

void Stream::receive(std::string_view wire) {
    if (tls_) return receive_tls(wire);
    reader_->on_data(wire);
    if (socket_ && !hello_.empty()) receive_tls(std::exchange(hello_, {}));
}

void Stream::receive_tls(std::string_view wire) {
    using Status = tls::Session::Status;
    Status status = Status::established;
    if (!tls_->established()) {
        status = tls_->handshake(wire);
        if (status == Status::established) reader_->on_secured();
    }
    if (status == Status::established && socket_ && !finishing_) {
        std::span<char> plain = loop().scratch().subspan(wire.data() - loop().scratch().data(), wire.size());
        status = tls_->decrypt(plain);
        if (!plain.empty()) reader_->on_data({plain.data(), plain.size()});
    }
    if (!socket_) return;
    if (!wire_out_.empty()) loop().defer(*this);
    if (status == Status::closed) {
        saw_fin_ = true;
        end_input(End::closed);
    } else if (status == Status::failed) {
        end_input(End::tls_fault);
    }
}

void Stream::end_input(End end) {
    input_ended_ = true;
    if (finishing_) return loop().defer(*this);
    reader_->on_end(end);
}

// Writing

void Stream::write(std::string_view bytes) {
    Buffer& queued = output();
    if (!tls_ && bytes.size() >= least_borrowed && loop().is_lent(bytes)) return wire_out_.borrow(bytes);
    if (bytes.size() < large_piece) return queued.append(bytes);
    if (tls_) {
        encrypt_output();
        tls_->encrypt(bytes);
    } else {
        wire_out_.borrow(bytes);
        send();
    }
}

void Stream::flush() {
    encrypt_output();
    if (!blocked_) send();
}

void Stream::push() {
    more_follows_ = false;
    // Setting it again sends whatever is pending.
    if (std::exchange(is_kept_back_, false)) set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
}

size_t Stream::room() {
    if (blocked_) return 0;
    const size_t queued = plain_out_.size() + wire_out_.size();
    credit_ = std::min(credit_, loop().sockets().send_limit(loop().now()));
    if (credit_ < queued + least_room) credit_ = write_error_ == 0 ? room_in_kernel() : queued + first_credit;
    largest_credit_ =
        std::max(largest_credit_, static_cast<uint32_t>(std::min(credit_, SocketPolicy::usual_send_limit)));
    if (credit_ >= queued + least_room) return credit_ - queued;
    block();
    loop().defer(*this);
    return 0;
}

void Stream::run_deferred() {
    encrypt_output();
    if (finishing_ && tls_) {
        tls_->say_goodbye();
        tls_.reset();
    }
    if (!wire_out_.empty()) send();
    set_wake_mark(blocked_);
    update_interest();
    // Once a peer has closed its side, only a failed write tells that it is not reading either.
    if (write_error_ != 0 && !finishing_ && (input_ended_ || hung_up_)) return reader_->on_hangup(true);
    if (half_closing_ && wire_out_.empty() && !std::exchange(shut_down_, true))
        shutdown(socket_.get(), SHUT_WR);
    if (!finishing_ || !wire_out_.empty()) return;

    if (!std::exchange(shut_down_, true) && !input_ended_) shutdown(socket_.get(), SHUT_WR);
    if (input_ended_) reader_->on_end(End::finished);
}

void Stream::on_writable() {
    blocked_ = false;
    set_wake_mark(false);
    credit_ = std::max(room_in_kernel(), 2 * least_room);
    run_deferred();
    if (socket_ && !blocked_ && !finishing_) reader_->on_room();
}

void Stream::encrypt_output() {
    if (plain_out_.empty()) return;
    tls_->encrypt(plain_out_.view());
    plain_out_.clear();
}

void Stream::send() {
    if (write_error_ != 0 || wire_out_.empty()) return wire_out_.clear();
    const ssize_t result = wire_out_.send(socket_.get(), more_follows_ ? MSG_MORE : 0);
    if (result < 0 && errno != EAGAIN) {
        // The end is reported by reading, since the peer may have replied before it closed.
        write_error_ = errno;
        return wire_out_.clear();
    }
    const size_t count = std::max<ssize_t>(result, 0);
    sent_ += count;
    if (count > 0) is_kept_back_ = more_follows_;
    if (wire_out_.size() > count + large_piece && credit_ > count + large_piece &&
        room_in_kernel() > large_piece)
        begin_socket_memory_backoff(loop());
    if (count >= least_room && account() != nullptr) account_->add_sent(count);
    credit_ -= std::min(credit_, count);
    wire_out_.consume(count);
    if (!wire_out_.empty()) block();
}

void Stream::block() {
    if (std::exchange(blocked_, true)) return;
    push();
    acknowledged_mark_ = acknowledged();
    update_interest();
}

/// A stream that has stopped at the send limit must not be woken while the kernel merely has room.
void Stream::set_wake_mark(bool lowered) {
    if (std::exchange(wake_mark_lowered_, lowered) == lowered) return;
    set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
               lowered ? static_cast<int>(loop().sockets().send_limit(loop().now())) : INT_MAX);
}

void Stream::finish() {
    finishing_ = true;
    resume();
    loop().defer(*this);
}

void Stream::half_close() {
    half_closing_ = true;
    loop().defer(*this);
}

void Stream::abort() {
    aborted_ = true;
}

// Asking the kernel

size_t Stream::unacknowledged() const {
    int count = 0;
    ioctl(socket_.get(), SIOCOUTQ, &count);
    return count;
}

uint64_t Stream::acknowledged() const {
    return sent_ - std::min<uint64_t>(sent_, unacknowledged());
}

bool Stream::peer_is_reading(Instant since) {
    const uint64_t taken = acknowledged();
    if (taken >= acknowledged_mark_ + tls::record_size) {
        acknowledged_mark_ = taken;
        mark_moved_ = loop().now();
    }
    return taken < sent_ && mark_moved_ > since;
}

Duration Stream::silence() const {
    return Duration(tcp_state(socket_.get()).tcpi_last_data_recv);
}

bool Stream::has_unread_input() const {
    int count = 0;
    ioctl(socket_.get(), SIOCINQ, &count);
    return count > 0;
}

size_t Stream::room_in_kernel() {
    const SocketMemory memory = socket_memory(socket_.get());
    // Where the kernel will not say, as under gVisor, a refused write is the only brake.
    if (memory.send_buffer == 0) return 2 * first_credit;
    if (account_ || (memory.sent > SocketPolicy::least_send_limit && account() != nullptr))
        account_->set_sent(memory.sent + wire_out_.size());

    // Bytes in flight do not count against the limit, or it would cap the speed of a distant peer.
    const size_t limit = loop().sockets().send_limit(loop().now());
    int unsent = static_cast<int>(memory.sent);
    if (memory.sent > limit / 4) ioctl(socket_.get(), SIOCOUTQNSD, &unsent);
    const size_t unused = memory.send_buffer - std::min(memory.sent, memory.send_buffer);
    // The kernel charges its own bookkeeping to the buffer too.
    return std::min(unused - unused / 4, limit - std::min<size_t>(limit, unsent));
}

/// Null on a loop that counts nothing.
SocketAccount* Stream::account() {
    if (!account_ && loop().sockets().budget != nullptr)
        account_ = std::make_unique<SocketAccount>(loop(), socket_.get());
    return account_.get();
}

}  // namespace hookgate::net
