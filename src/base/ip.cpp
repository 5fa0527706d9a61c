#include "hookgate/base/ip.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace hookgate {
namespace {

constexpr std::array<uint8_t, 12> v4_prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

std::optional<Ip> Ip::parse(std::string_view text) {
    if (text.contains('\0')) return std::nullopt;
    const std::string terminated(text);
    in6_addr parsed{};
    if (inet_pton(AF_INET, terminated.c_str(), &parsed) == 1) return from_v4(&parsed);
    if (inet_pton(AF_INET6, terminated.c_str(), &parsed) == 1) return from_v6(&parsed);
    return std::nullopt;
}

Ip Ip::from_v4(const void* four_bytes) {
    Ip ip;
    std::memcpy(ip.bytes.data(), v4_prefix.data(), v4_prefix.size());
    std::memcpy(&ip.bytes[v4_prefix.size()], four_bytes, 4);
    return ip;
}

Ip Ip::from_v6(const void* sixteen_bytes) {
    Ip ip;
    std::memcpy(ip.bytes.data(), sixteen_bytes, ip.bytes.size());
    return ip;
}

bool Ip::is_v4() const {
    return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool Ip::is_loopback() const {
    return is_v4() ? bytes[v4_prefix.size()] == 127 : *this == from_v6(&in6addr_loopback);
}

std::string Ip::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (is_v4()) return inet_ntop(AF_INET, &bytes[v4_prefix.size()], text.data(), text.size());
    return inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

std::optional<Network> Network::parse(std::string_view text) {
    const size_t slash = text.find('/');
    const std::string_view address = text.substr(0, slash);
    const std::optional<Ip> base = Ip::parse(address);
    if (!base) return std::nullopt;
    if (slash == std::string_view::npos) return Network{*base, 128};

    const unsigned width = address.contains(':') ? 128 : 32;
    unsigned bits = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + slash + 1, end, bits);
    if (error != std::errc() || stop != end || bits > width) return std::nullopt;
    return Network{*base, 128 - width + bits};
}

bool Network::contains(const Ip& ip) const {
    if (ip.is_v4() && prefix_bits < 8 * v4_prefix.size()) return false;  // ::/0 is all of IPv6 only.
    const unsigned whole = prefix_bits / 8;
    const unsigned rest = prefix_bits % 8;
    return std::memcmp(base.bytes.data(), ip.bytes.data(), whole) == 0 &&
           (rest == 0 || (base.bytes[whole] ^ ip.bytes[whole]) >> (8 - rest) == 0);
}

bool contains(const std::vector<Network>& networks, const Ip& ip) {
    return std::any_of(networks.begin(), networks.end(),
                       [&](const Network& each) { return each.contains(ip); });
}

}  // namespace hookgate
