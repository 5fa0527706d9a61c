#pragma once

#include <string>
#include <vector>

#include "hookgate/kube/object.h"

namespace hookgate::kube {

/// Tells the webhooks that call this proxy from those of other services in the same object.
struct WebhookSelector {
    std::vector<std::string> names;         ///< From the settings. If there are any, they alone decide.
    std::vector<std::string> hosts_served;  ///< Those that have been selected and served, the earliest first.
    std::vector<std::string> covered;       ///< By the certificate on disk.

    /// With no names, this takes the webhooks of a host that was served before, or else of the object's only
    /// host. Once a host has been served, another takes its place only if it is covered.
    Result<Webhooks> select(const Webhooks& all, const std::string& source) const;
};

}  // namespace hookgate::kube
