#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hookgate/app/component_cache.h"
#include "hookgate/app/reason.h"

namespace hookgate::app {

using HealthCheckers = std::vector<std::shared_ptr<upstream::HealthChecker>>;

/// The backends of one path: one for each URL or, where its host has several addresses, for each of those.
class BackendGroup {
public:
    /// `site` must outlive it.
    BackendGroup(ComponentCache& components, const config::Site& site, std::string prefix);

    /// Follows DNS, and tells each member what to check. Until there is a `host`, they only connect.
    void update(const std::optional<std::string>& host, const std::vector<upstream::Route>& routes);
    void inherit(const BackendGroup& predecessor);

    const std::string& prefix() const { return prefix_; }
    /// What its members share.
    const config::Backend& settings() const { return members_.front()->settings(); }
    /// Never empty.
    const HealthCheckers& members() const { return members_; }

    bool checked() const;
    bool is_up() const { return availability() == gate::Availability::up; }
    /// How many members are up, and answer.
    size_t serving() const;
    /// That of its best member.
    gate::Availability availability() const;
    /// Whether every member that is not lost has stopped answering. One that has never answered counts only
    /// if it `should_have`.
    bool is_frozen(bool should_have) const;

    /// Why no member is serving. Empty if one is.
    Reasons reasons() const;
    /// What is wrong although some member is serving.
    Reasons degradations() const;

private:
    struct Host {
        const config::Backend* settings;
        std::shared_ptr<upstream::HostWatch> watch;  ///< Null unless it is a name.
        HealthCheckers members;
    };

    std::vector<std::optional<Ip>> wanted_addresses(const Host& host) const;

    ComponentCache& components_;
    const config::Site& site_;
    std::string prefix_;
    std::vector<Host> hosts_;
    HealthCheckers members_;
};

}  // namespace hookgate::app
