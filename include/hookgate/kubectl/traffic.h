#pragma once

#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// Points the webhook's Service ports at the sidecar, and no others.
void repoint_services(Target& target);

/// Each NetworkPolicy rule that admits the webhook's port then admits the sidecar's too.
void open_network_policies(const Manifest& manifest, Target& target);

}  // namespace hookgate::kubectl
