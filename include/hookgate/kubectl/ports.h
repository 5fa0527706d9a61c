#pragma once

#include <vector>

#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// Gives each target's sidecar two ports that nothing else in its pod seems to use. Throws a Refusal.
void choose_ports(const Manifest& manifest, std::vector<Target>& targets);

}  // namespace hookgate::kubectl
