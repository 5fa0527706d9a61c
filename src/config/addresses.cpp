#include "hookgate/config/addresses.h"

#include <sys/un.h>

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t longest_target = 2 * KiB;

/// Whether `text` holds only ASCII letters, digits and `punctuation`.
bool is_made_of(std::string_view text, std::string_view punctuation) {
    return std::all_of(text.begin(), text.end(), [&](char c) {
        return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || (c >= '0' && c <= '9') ||
               punctuation.contains(c);
    });
}

bool is_dns_name(std::string_view name) {
    if (name.size() > 253 || name.ends_with('.') || !is_made_of(name, "-_.")) return false;
    std::string_view label;
    do {
        label = take_until(name, '.');
        if (label.empty() || label.size() > 63) return false;
    } while (!name.empty());
    // Digits at the end mean a mistyped address, such as 10.0.0.256.
    return label.find_first_not_of("0123456789") != npos;
}

struct Endpoint {
    std::string_view host;  ///< Without brackets. May be empty.
    std::optional<uint16_t> port;
};

Result<Endpoint> split_endpoint(std::string_view text) {
    const size_t colon = text.ends_with(']') ? npos : text.rfind(':');
    std::string_view host = text.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) {
        host = host.substr(1, host.size() - 2);
        if (!host.contains(":") || !Ip::parse(host)) {
            return wrong(in_quotes(host) + " is not an IPv6 address",
                         "keep brackets for addresses such as [::1]");
        }
    } else if (host.contains(":")) {
        return wrong(in_quotes(text) + " is not a host and a port",
                     "write HOST:PORT, with an IPv6 address in brackets, as in [::1]:8080");
    }
    if (colon == npos) return Endpoint{host};

    const std::string_view digits = text.substr(colon + 1);
    const Result<size_t> port = parse_count(digits, 1, 65535);
    if (!port) return wrong(in_quotes(digits) + " is not a port", port.problem().fix);
    return Endpoint{host, static_cast<uint16_t>(*port)};
}

/// What follows "scheme://". Problems do not repeat all of it, since it may hold a secret.
Result<Url> parse_authority(Url::Scheme scheme, std::string_view text) {
    if (text.contains("@")) return wrong("the URL has a user name", "give only the scheme, host and port");
    if (text.ends_with('/')) text.remove_suffix(1);
    if (text.find_first_of("/?#") != npos) {
        return wrong("the URL has a path or a query",
                     "give only the scheme, host and port; each call keeps its own path");
    }
    const Result<Endpoint> endpoint = split_endpoint(text);
    if (!endpoint) return endpoint.problem();
    if (endpoint->host.empty()) return wrong("the URL has no host", "add one, such as 127.0.0.1");
    Result<std::string> host = parse_host(endpoint->host);
    if (!host) return host.problem();
    // The final dot tells the resolver to skip its search domains.
    if (endpoint->host.ends_with('.')) *host += '.';
    return Url{scheme, *host, endpoint->port.value_or(scheme == Url::Scheme::https ? 443 : 80)};
}

Result<Url> parse_socket_path(std::string_view text, std::string_view folder) {
    if (text.starts_with('@') || (text.starts_with("//") && !text.starts_with("///"))) {
        return wrong(in_quotes(text) + " is not the path of a socket", R"(write it as "unix:/run/app.sock")");
    }
    const Result<std::string> path = parse_file_path(text, folder);
    if (!path) return path.problem();
    constexpr size_t longest = sizeof(sockaddr_un::sun_path) - 1;
    if (path->size() > longest) {
        return wrong(std::format("{} is longer than the {} bytes that a socket's path may have",
                                 in_quotes(*path), longest),
                     "move the socket to a shorter path");
    }
    return Url{Url::Scheme::unix_socket, *path};
}

bool take_scheme(std::string_view& text, std::string_view scheme) {
    if (!equals_ignoring_case(text.substr(0, scheme.size()), scheme)) return false;
    text.remove_prefix(scheme.size());
    return true;
}

bool has_broken_escape(std::string_view text) {
    for (size_t at = text.find('%'); at != npos; at = text.find('%', at + 1)) {
        const std::string_view digits = text.substr(at + 1, 2);
        if (digits.size() < 2 || digits.find_first_not_of("0123456789abcdefABCDEF") != npos) return true;
    }
    return false;
}

}  // namespace

Result<std::string> parse_host(std::string_view text) {
    if (const std::optional<Ip> ip = Ip::parse(text)) return ip->text();
    const std::string_view name = text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0));
    if (is_dns_name(name)) return to_lower(name);
    return wrong(in_quotes(text) + " is not a host name or an IP address",
                 std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; })
                     ? "give one bare name or address, such as hook.example.com or 10.0.0.1"
                     : "write the name in ASCII, in its xn-- form if it is international");
}

Result<std::string> parse_site_name(std::string_view text) {
    if (!text.starts_with("*.")) return parse_host(text);
    const Result<std::string> parent = parse_host(text.substr(2));
    if (parent && !Ip::parse(*parent)) return "*." + *parent;
    return wrong(in_quotes(text) + " is not a wildcard name", R"(write it as "*.example.com")");
}

Result<Network> parse_network(std::string_view text) {
    if (const std::optional<Network> network = Network::parse(text)) return *network;
    return wrong(in_quotes(text) + " is not a network",
                 R"(give one address or range for each value, such as "10.0.0.0/8" or "fd00::/8")");
}

std::optional<Ip> known_address(std::string_view host) {
    return Ip::parse(equals_ignoring_case(host, "localhost") ? "127.0.0.1" : host);
}

Result<ListenAddress> parse_listen_address(std::string_view text) {
    const bool bare_port = text.find_first_not_of("0123456789") == npos;
    const std::string whole = (bare_port ? ":" : "") + std::string(text);
    const Result<Endpoint> endpoint = split_endpoint(whole);
    if (!endpoint) return endpoint.problem();
    const std::optional<Ip> ip = known_address(endpoint->host);
    if (endpoint->port && (ip || endpoint->host.empty())) return ListenAddress{ip, *endpoint->port};
    return wrong(in_quotes(text) + (endpoint->port ? " has no IP address before its port" : " has no port"),
                 R"(write ":7443" for every address, or "127.0.0.1:7443" or "[::1]:7443" for one)");
}

Result<Url> parse_backend_url(std::string_view text, std::string_view folder) {
    if (take_scheme(text, "http://")) return parse_authority(Url::Scheme::http, text);
    if (take_scheme(text, "https://")) return parse_authority(Url::Scheme::https, text);
    if (take_scheme(text, "unix:")) return parse_socket_path(text, folder);
    return wrong("the URL does not start with http://, https:// or unix:",
                 R"(write it as "http://127.0.0.1:8080" or "unix:/run/app.sock")");
}

Result<Url> parse_https_url(std::string_view text) {
    if (take_scheme(text, "https://")) return parse_authority(Url::Scheme::https, text);
    return wrong("the URL does not start with https://", R"(write it as "https://HOST:PORT")");
}

Result<std::string> parse_method(std::string_view text) {
    constexpr auto fix =
        "give a method that the backend answers without acting, such as OPTIONS, HEAD or GET";
    if (text.empty() || text.size() > 32 || !is_made_of(text, "!#$%&'*+-.^_`|~")) {
        return wrong(in_quotes(text) + " is not an HTTP method", fix);
    }
    if (equals_ignoring_case(text, "CONNECT")) return wrong("CONNECT asks for a tunnel, not for a path", fix);
    if (text.find_first_of("abcdefghijklmnopqrstuvwxyz") != npos) {
        return wrong(in_quotes(text) + " is not in capitals, so servers would not know it", fix);
    }
    return std::string(text);
}

Result<std::string> parse_target(std::string_view text) {
    if (!text.starts_with('/')) {
        return wrong(in_quotes(text) + R"( does not start with "/")", R"(give a path, such as "/validate")");
    }
    if (text.size() > longest_target) {
        return wrong("the path is longer than " + size_text(longest_target), "give a shorter path");
    }
    if (!is_made_of(text, "-._~!$&'()*+,;=:@/?%[]") || has_broken_escape(text)) {
        return wrong(in_quotes(text) + " has a character that cannot stand in a URL's path",
                     "write the path as callers send it, such as %20 for a space");
    }
    return std::string(text);
}

Result<std::string> parse_route(std::string_view text) {
    if (text.contains("?")) return wrong("the path has a query", R"(leave out the "?" and what follows it)");
    const std::string closed = std::string(text) + '/';
    if (closed.contains("/./") || closed.contains("/../")) {
        return wrong(in_quotes(text) + R"( has a "." or ".." segment)", "write the path that it leads to");
    }
    for (std::string_view rest = text; !rest.empty();) {
        if (const std::string_view segment = take_until(rest, '/'); segment.contains("*") && segment != "*") {
            return wrong(in_quotes(text) + R"( has a "*" that is only part of a segment)",
                         R"(let it stand for a whole segment, as in "/hooks/*")");
        }
    }
    return parse_target(text);
}

Result<std::string> parse_prefix(std::string_view text) {
    Result<std::string> prefix = parse_route(text);
    if (!prefix) return prefix;
    if (text == "/") return wrong(R"("/" is every path)", "make this the site's own backend");
    if (text.contains("//") || text.find_first_of("%;*") != npos) {
        return wrong(in_quotes(text) + R"( has "//", "%", ";" or "*")",
                     R"(give plain segments, such as "/github", which covers every path below it)");
    }
    if (prefix->ends_with('/')) prefix->pop_back();
    return prefix;
}

}  // namespace hookgate::config
