#include "hookgate/net/channel.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace hookgate::net {
namespace {

constexpr size_t most_descriptors = 3;

/// One byte, with room for descriptors.
struct Packet {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
    msghdr header{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

std::pair<Descriptor, Descriptor> Channel::make_pair() {
    std::array ends = {-1, -1};
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data());
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool Channel::send_over(const Descriptor& socket, std::string_view text,
                        const std::vector<int>& descriptors) {
    ensure(descriptors.size() < most_descriptors, "few descriptors in a message");
    const Descriptor file(memfd_create("message", MFD_CLOEXEC));
    if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text)) return false;
    std::vector<int> all = {file.get()};
    all.insert(all.end(), descriptors.begin(), descriptors.end());

    Packet packet;
    const size_t size = all.size() * sizeof(int);
    const cmsghdr rights{.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(packet.control.data(), &rights, sizeof rights);
    std::memcpy(packet.control.data() + CMSG_LEN(0), all.data(), size);
    packet.header.msg_controllen = CMSG_SPACE(size);
    return sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL) == 1;
}

Channel::Channel(Loop& loop, std::function<void(Message)> on_message, std::function<void()> on_end)
    : on_message_(std::move(on_message)), on_end_(std::move(on_end)), poll_(loop, *this) {}

void Channel::open(Descriptor socket) {
    close();
    socket_ = std::move(socket);
    poll_.want(socket_.get(), UV_READABLE);
}

void Channel::close() {
    poll_.reset();
    socket_ = Descriptor();
}

void Channel::on_ready(int /*events*/, bool /*has_error*/) {
    Packet packet;
    const ssize_t count = recvmsg(socket_.get(), &packet.header, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EAGAIN) return;
    const cmsghdr* const rights = count == 1 ? CMSG_FIRSTHDR(&packet.header) : nullptr;
    std::vector<int> all(rights != nullptr ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0);
    if (all.empty()) {
        close();
        return on_end_();
    }
    std::memcpy(all.data(), packet.control.data() + CMSG_LEN(0), all.size() * sizeof(int));

    const Descriptor file(all.front());
    struct stat status{};
    fstat(file.get(), &status);
    Message message{std::string(status.st_size, '\0')};
    message.text.resize(std::max<ssize_t>(pread(file.get(), message.text.data(), message.text.size(), 0), 0));
    for (size_t index = 1; index < all.size(); ++index) message.descriptors.emplace_back(all[index]);
    on_message_(std::move(message));
}

}  // namespace hookgate::net
