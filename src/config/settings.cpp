#include "hookgate/config/settings.h"

#include <format>

namespace hookgate::config {
namespace {

std::string host_and_port(const std::string& host, uint16_t port) {
    return host.contains(':') ? std::format("[{}]:{}", host, port) : std::format("{}:{}", host, port);
}

bool covers(const std::optional<Ip>& wide, const std::optional<Ip>& narrow) {
    if (!wide || wide == narrow || wide == Ip::parse("::")) return true;
    return wide == Ip::parse("0.0.0.0") && narrow && narrow->is_v4();
}

}  // namespace

std::string ListenAddress::text() const {
    return host_and_port(ip ? ip->text() : "", port);
}

bool ListenAddress::overlaps(const ListenAddress& other) const {
    return port == other.port && (covers(ip, other.ip) || covers(other.ip, ip));
}

std::string Url::text() const {
    if (scheme == Scheme::unix_socket) return "unix:" + host;
    return (scheme == Scheme::https ? "https://" : "http://") + authority();
}

std::string Url::authority() const {
    return scheme == Scheme::unix_socket ? "localhost" : host_and_port(host, port);
}

std::string KubeObject::text() const {
    if (kind == Kind::secret) return std::format("secret/{}/{}", kube_namespace, name);
    return (kind == Kind::validating ? "validating/" : kind == Kind::mutating ? "mutating/" : "crd/") + name;
}

}  // namespace hookgate::config
