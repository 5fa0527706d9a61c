#include "hookgate/http/target.h"

#include <array>
#include <charconv>

#include "hookgate/base/text.h"

namespace hookgate::http {
namespace {

constexpr bool is_alphanumeric(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

constexpr bool fits_method(char c) {
    return (c >= 'A' && c <= 'Z') || c == '-' || c == '_';
}

constexpr bool fits_target(char c) {
    return static_cast<unsigned char>(c) > ' ' && c != '\x7f' && c != '#';
}

constexpr bool fits_authority(char c) {
    return is_alphanumeric(c) || c == '.' || c == '-' || c == ':' || c == '_' || c == '[' || c == ']' ||
           c == '~';
}

template <bool (*fits)(char)>
bool consists_of(std::string_view text) {
    static constexpr auto fitting = [] {
        std::array<bool, 256> table{};
        for (size_t byte = 0; byte < table.size(); ++byte) table[byte] = fits(static_cast<char>(byte));
        return table;
    }();
    return std::all_of(text.begin(), text.end(), [](unsigned char byte) { return fitting[byte]; });
}

/// Splits "https://authority/rest". The authority is empty for any other form.
std::pair<std::string_view, std::string_view> split_absolute(std::string_view target) {
    for (const std::string_view scheme : {"https://", "http://"}) {
        if (!equals_ignoring_case(target.substr(0, scheme.size()), scheme)) continue;
        const size_t end = std::min(target.find_first_of("/?", scheme.size()), target.size());
        return {target.substr(scheme.size(), end - scheme.size()), target.substr(end)};
    }
    return {{}, target};
}

/// Empty if none is given.
std::string_view port_of(std::string_view authority) {
    const size_t colon = authority.find(':', authority.starts_with('[') ? authority.find(']') : 0);
    return colon == std::string_view::npos ? "" : authority.substr(colon + 1);
}

/// Senders often give the port in only one of the two.
bool names_same_server(std::string_view authority, std::string_view host) {
    const std::string_view port = port_of(authority);
    return equals_ignoring_case(host_of(authority), host_of(host)) &&
           port.find_first_not_of("0123456789") == std::string_view::npos &&
           (port.empty() || port_of(host).empty() || port == port_of(host));
}

/// Decodes escapes, and escapes of escapes, in one pass.
std::string fully_decoded(std::string_view path) {
    std::string decoded;
    for (const char c : path) {
        decoded += c;
        while (decoded.size() >= 3 && decoded[decoded.size() - 3] == '%') {
            const char* const end = decoded.data() + decoded.size();
            unsigned char byte = 0;
            if (std::from_chars(end - 2, end, byte, 16).ptr != end) break;
            decoded.replace(decoded.size() - 3, 3, 1, static_cast<char>(byte));
        }
    }
    return decoded;
}

}  // namespace

std::optional<std::string_view> find_ambiguity(const Head& request) {
    if (request.method.empty() || !consists_of<fits_method>(request.method)) return "invalid method";

    const size_t hosts = request.count(Role::host);
    const std::string_view host = request.value(Role::host);
    if (hosts > 1 || (hosts == 0 && !request.http_1_0)) return "a request needs exactly one Host";
    if (hosts == 1 && (host.empty() || !consists_of<fits_authority>(host))) return "invalid Host";

    const std::string_view target = request.target;
    if (!consists_of<fits_target>(target)) return "invalid character in the target";
    if (!target.starts_with('/') && (target != "*" || request.method != "OPTIONS")) {
        return authority_of(target).empty() ? "invalid target" : "the target and Host disagree";
    }

    if (request.has(Role::forged_framing))
        return "a field can be mistaken for Content-Length or Transfer-Encoding";
    return std::nullopt;
}

void to_origin_form(Head& request) {
    const auto [authority, rest] = split_absolute(request.target);
    if (authority.empty() || !consists_of<fits_authority>(authority)) return;
    if (request.http_1_0 && !request.has(Role::host)) request.add("Host", authority);
    if (!names_same_server(authority, request.value(Role::host))) return;
    request.target = std::string(rest.starts_with('/') ? "" : "/").append(rest);
}

std::string_view path_of(std::string_view target) {
    if (!target.starts_with('/')) target = split_absolute(target).second;
    const std::string_view path = target.substr(0, target.find('?'));
    return path.empty() ? "/" : path;
}

std::string_view authority_of(std::string_view target) {
    return split_absolute(target).first;
}

std::string_view host_of(std::string_view authority) {
    if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
    std::string_view host = authority.substr(0, authority.find(':'));
    if (host.ends_with('.')) host.remove_suffix(1);
    return host;
}

bool is_under(std::string_view path, std::string_view prefix) {
    return prefix.empty() ||
           (path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/'));
}

std::string without_prefix(std::string_view target, std::string_view prefix) {
    target.remove_prefix(std::min(prefix.size(), target.size()));
    return std::string(target.starts_with('/') ? "" : "/").append(target);
}

bool upgrades_to_websocket(const Head& head) {
    if (!head.has(Role::hop_by_hop) || !head.has(Role::connection) || head.http_1_0) return false;
    const bool fits = head.status == 101 ||
                      (head.method == "GET" && head.body != Body::unsized && head.length.value_or(0) == 0);
    return fits && equals_ignoring_case(head.value("Upgrade"), "websocket");
}

std::optional<std::string> lenient_path(std::string_view path) {
    std::string decoded = fully_decoded(path);
    std::replace(decoded.begin(), decoded.end(), '\\', '/');

    std::string lenient;
    for (std::string_view rest = decoded; !rest.empty();) {
        std::string_view segment = take_until(rest, '/');
        segment = trim(segment.substr(0, segment.find_first_of(std::string_view(";?#\0", 4))));
        if (segment == "." || segment == "..") return std::nullopt;
        if (!segment.empty()) lenient.append("/").append(segment);
    }
    return lenient;
}

}  // namespace hookgate::http
