#pragma once

#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// Warns of what may keep the sidecar from working, and that inject cannot change. Throws a Refusal where
/// that is certain.
void check_obstacles(const Manifest& manifest, Target& target);

}  // namespace hookgate::kubectl
