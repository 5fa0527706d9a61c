#include "hookgate/kube/webhook_selector.h"

#include <algorithm>

#include "hookgate/base/text.h"

namespace hookgate::kube {
namespace {

std::vector<std::string> hosts_of(const Webhooks& webhooks) {
    std::vector<std::string> hosts;
    for (const Webhook& webhook : webhooks) add_once(hosts, webhook.host);
    return hosts;
}

Result<std::vector<std::string>> selected_names(const std::vector<std::string>& hosts,
                                                const WebhookSelector& selector, const std::string& source) {
    const auto is_listed = [&](const std::string& host) { return is_covered(host, selector.names); };
    if (std::any_of(hosts.begin(), hosts.end(), is_listed)) return selector.names;

    const std::vector<std::string>& served = selector.hosts_served;
    if (selector.names.empty()) {
        const auto known = std::find_first_of(served.begin(), served.end(), hosts.begin(), hosts.end());
        if (known != served.end()) return std::vector{*known};
        if (hosts.size() == 1 && (served.empty() || is_covered(hosts.front(), selector.covered)))
            return hosts;
    }
    const std::vector<std::string>& sought = selector.names.empty() ? served : selector.names;
    return Problem{"which_webhook", source,
                   sought.empty()
                       ? "it lists webhooks of several hosts: " + join(hosts)
                       : "its webhooks are for " + join(hosts) + ", and none is for " + join(sought),
                   "set name to the host that this proxy serves, and have the certificate cover it; or "
                   "restart, to take the only host"};
}

}  // namespace

Result<Webhooks> WebhookSelector::select(const Webhooks& all, const std::string& source) const {
    if (all.empty())
        return Problem{"no_webhook", source, "it lists no webhook", "add one, or correct webhook-config"};
    const Result<std::vector<std::string>> wanted = selected_names(hosts_of(all), *this, source);
    if (!wanted) return wanted.problem();
    Webhooks selected = all;
    std::erase_if(selected, [&](const Webhook& webhook) { return !is_covered(webhook.host, *wanted); });
    return selected;
}

}  // namespace hookgate::kube
