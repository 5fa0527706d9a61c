#pragma once

#include <optional>
#include <string>

#include "hookgate/config/settings.h"

namespace hookgate::app {

/// What this process may use, which in a container is far less than the node has.
struct Resources {
    size_t cpus = 1;
    std::optional<size_t> memory;
    size_t descriptors = 1024;

    /// Also raises the soft descriptor limit, as far as could be useful.
    static Resources discover();
    /// Lowers `cpus` and `memory` to the tightest limits of cgroup v1 or v2, from `own_group` up to the root.
    void apply_cgroup(const std::string& mount, std::string own_group);

    /// The setting, with `auto` worked out.
    size_t workers(const config::Settings& settings) const;
};

}  // namespace hookgate::app
