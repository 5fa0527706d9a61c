#pragma once

#include <vector>

#include "hookgate/kubectl/certificate_plan.h"
#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// Lets the pod's service account do what its sidecar needs, to the named objects only.
/// It updates the roles of an earlier run.
void add_roles(const Manifest& manifest, Target& target, const CertificatePlan& certificate);

/// Adds the empty Secret that the issuer fills, so that its role needs no `create`.
void add_issuers_secret(Target& target, const std::string& name);

}  // namespace hookgate::kubectl
