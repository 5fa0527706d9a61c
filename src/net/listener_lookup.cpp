#include "hookgate/net/listener_lookup.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

namespace hookgate::net {
namespace {

/// Each bind makes the socket's file anew. The time is needed because inode numbers are used again.
ListenerLookup::Id find_unix(const Address& address) {
    struct stat file{};
    if (stat(reinterpret_cast<const sockaddr_un*>(address.get())->sun_path, &file) != 0) return std::nullopt;
    return (file.st_ino << 32U) + file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
}

inet_diag_sockid socket_id(const Address& address) {
    inet_diag_sockid id{.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (address.family() == AF_INET) {
        const auto* const v4 = reinterpret_cast<const sockaddr_in*>(address.get());
        id.idiag_sport = v4->sin_port;
        std::memcpy(id.idiag_src, &v4->sin_addr, sizeof v4->sin_addr);
    } else {
        const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(address.get());
        id.idiag_sport = v6->sin6_port;
        std::memcpy(id.idiag_src, &v6->sin6_addr, sizeof v6->sin6_addr);
    }
    return id;
}

template <class Body>
struct NetlinkMessage {
    nlmsghdr header;
    Body body;
};

}  // namespace

ListenerLookup::ListenerLookup()
    : sock_diag_(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG)) {}

ListenerLookup::Id ListenerLookup::find(const std::vector<Address>& addresses) const {
    Id all;
    for (const Address& address : addresses) {
        if (!address.is_local()) return std::nullopt;
        if (const Id one = address.family() == AF_UNIX ? find_unix(address) : find_tcp(address))
            all = all.value_or(0) + *one;
    }
    return all;
}

/// The kernel gives each socket a cookie that it never uses again, and has answered when `send` returns.
ListenerLookup::Id ListenerLookup::find_tcp(const Address& address) const {
    const NetlinkMessage<inet_diag_req_v2> question{
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = static_cast<uint8_t>(address.family()),
         .sdiag_protocol = IPPROTO_TCP,
         .id = socket_id(address)}};
    NetlinkMessage<inet_diag_msg> answer{};
    if (send(sock_diag_.get(), &question, sizeof question, 0) < 0 ||
        recv(sock_diag_.get(), &answer, sizeof answer, 0) != sizeof answer ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
        return std::nullopt;
    }
    return uint64_t{answer.body.id.idiag_cookie[1]} << 32U | answer.body.id.idiag_cookie[0];
}

}  // namespace hookgate::net
