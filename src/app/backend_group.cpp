#include "hookgate/app/backend_group.h"

#include <algorithm>

#include "hookgate/config/addresses.h"

namespace hookgate::app {
namespace {

template <class Predicate>
bool any_member(const HealthCheckers& members, Predicate predicate) {
    return std::any_of(members.begin(), members.end(),
                       [&](const auto& member) { return predicate(*member); });
}

bool is_serving(const upstream::HealthChecker& member) {
    return member.is_up() && !member.silent();
}

void add_problems(Reasons& reasons, const std::vector<Problem>& problems) {
    for (const Problem& problem : problems) reasons.push_back({"backend", problem});
}

}  // namespace

BackendGroup::BackendGroup(ComponentCache& components, const config::Site& site, std::string prefix)
    : components_(components), site_(site), prefix_(std::move(prefix)) {
    for (const config::Backend& backend : site.backends) {
        if (backend.prefix != prefix_) continue;
        const bool is_name = backend.url.scheme != config::Url::Scheme::unix_socket &&
                             !config::known_address(backend.url.host);
        hosts_.push_back(
            {&backend, is_name && !backend.passthrough ? components.host_watch(backend.url) : nullptr});
    }
    update(std::nullopt, {});
}

/// None stands for the URL as a whole.
std::vector<std::optional<Ip>> BackendGroup::wanted_addresses(const Host& host) const {
    const std::vector<Ip> found = host.watch ? host.watch->addresses() : std::vector<Ip>();
    // The two loopback addresses are one server.
    const bool is_one = found.size() < 2 || (found.size() == 2 && found[0].is_loopback() &&
                                             found[1].is_loopback() && found[0].is_v4() != found[1].is_v4());
    const bool was_split =
        any_member(host.members, [](const auto& member) { return member.settings().address.has_value(); });
    if (found.empty() || (is_one && !was_split)) return {std::nullopt};
    return {found.begin(), found.end()};
}

void BackendGroup::update(const std::optional<std::string>& host_name,
                          const std::vector<upstream::Route>& routes) {
    members_.clear();
    for (Host& host : hosts_) {
        HealthCheckers wanted;
        for (const std::optional<Ip>& address : wanted_addresses(host)) {
            const auto known =
                std::find_if(host.members.begin(), host.members.end(),
                             [&](const auto& member) { return member->settings().address == address; });
            if (known != host.members.end()) {
                wanted.push_back(*known);
                host.members.erase(known);
                continue;
            }
            config::Backend settings = *host.settings;
            settings.address = address;
            wanted.push_back(components_.health_checker(site_, settings));
        }
        const HealthCheckers leaving = std::exchange(host.members, wanted);
        // Those that DNS has dropped serve until the others have been checked, so that a change closes
        // nothing.
        if (any_member(wanted, [](const auto& member) { return !member.has_checked(); }) &&
            !any_member(wanted, is_serving))
            host.members.insert(host.members.end(), leaving.begin(), leaving.end());
        for (const auto& member : host.members) {
            if (host_name) member->configure(*host_name, routes);
            members_.push_back(member);
        }
        for (const auto& member : wanted) {
            for (const auto& earlier : leaving) member->inherit(*earlier);
        }
    }
}

void BackendGroup::inherit(const BackendGroup& predecessor) {
    for (const auto& member : members_) {
        for (const auto& earlier : predecessor.members_) member->inherit(*earlier);
    }
}

bool BackendGroup::checked() const {
    return std::all_of(hosts_.begin(), hosts_.end(),
                       [](const Host& host) { return !host.watch || host.watch->has_answered(); }) &&
           !any_member(members_, [](const auto& member) { return !member.has_checked(); });
}

size_t BackendGroup::serving() const {
    return std::count_if(members_.begin(), members_.end(),
                         [](const auto& member) { return is_serving(*member); });
}

gate::Availability BackendGroup::availability() const {
    gate::Availability best = gate::Availability::down;
    for (const auto& member : members_) best = std::min(best, member->view()->availability);
    return best;
}

bool BackendGroup::is_frozen(bool should_have) const {
    return serving() == 0 && any_member(members_, [&](const auto& member) {
               return member.silent() && (should_have || member.endpoint().has_answered());
           });
}

Reasons BackendGroup::reasons() const {
    Reasons reasons;
    if (serving() > 0) return reasons;
    for (const auto& member : members_) add_problems(reasons, member->problems());
    if (reasons.empty()) reasons.push_back({"backend", pending(settings().text())});
    return reasons;
}

Reasons BackendGroup::degradations() const {
    Reasons reasons;
    const bool is_served = serving() > 0;
    for (const auto& member : members_) {
        add_problems(reasons, member->warnings());
        // Many hosts have an IPv6 address on which their server does not listen.
        const bool is_expected = member->has_been_up() || !member->settings().address;
        if (is_served && is_expected) add_problems(reasons, member->problems());
    }
    return reasons;
}

}  // namespace hookgate::app
