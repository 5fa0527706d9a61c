#include "hookgate/cluster/ours.h"

#include <algorithm>

#include "hookgate/base/text.h"

namespace hookgate::cluster {
namespace {

std::vector<std::string> hosts_of(const Endpoints& endpoints) {
    std::vector<std::string> hosts;
    for (const Endpoint& endpoint : endpoints) add_once(hosts, endpoint.host);
    return hosts;
}

Result<std::vector<std::string>> our_names(const std::vector<std::string>& hosts, const Clues& clues,
                                           const std::string& source) {
    const auto is_listed = [&](const std::string& host) { return is_covered(host, clues.names); };
    if (std::any_of(hosts.begin(), hosts.end(), is_listed)) return clues.names;

    const std::vector<std::string>& served = clues.hosts_served;
    if (clues.names.empty()) {
        const auto known = std::find_first_of(served.begin(), served.end(), hosts.begin(), hosts.end());
        if (known != served.end()) return std::vector{*known};
        if (hosts.size() == 1 && (served.empty() || is_covered(hosts.front(), clues.covered))) return hosts;
    }
    const std::vector<std::string>& sought = clues.names.empty() ? served : clues.names;
    return Problem{"which_webhook", source,
                   sought.empty()
                       ? "it lists webhooks of several hosts: " + join(hosts)
                       : "its webhooks are for " + join(hosts) + ", and none is for " + join(sought),
                   "set name to the host that this proxy serves, and have the certificate cover it"};
}

}  // namespace

Result<Endpoints> select_ours(const Endpoints& all, const Clues& clues, const std::string& source) {
    if (all.empty())
        return Problem{"no_webhook", source, "it lists no webhook", "add one, or correct webhook-config"};
    const Result<std::vector<std::string>> names = our_names(hosts_of(all), clues, source);
    if (!names) return names.problem();
    Endpoints ours = all;
    std::erase_if(ours, [&](const Endpoint& endpoint) { return !is_covered(endpoint.host, *names); });
    return ours;
}

}  // namespace hookgate::cluster
