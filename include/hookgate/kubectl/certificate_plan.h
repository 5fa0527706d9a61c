#pragma once

#include <string>

#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

struct CertificatePlan {
    Mode mode = Mode::passthrough;  ///< secret, passthrough or issue
    std::string secret;
    std::string
        export_volume;  ///< The Secret's volume, which hookgate fills in the kubelet's place. May be empty.
    bool is_optional = false;  ///< Whether the webhook may start before that Secret exists.
    bool may_have_own_ca =
        false;  ///< Each pod may make a CA, and put it in the caBundle in place of the last.
};

/// Finds the webhook's certificate, and notes the choice. Throws a Refusal.
CertificatePlan plan_certificate(const Manifest& manifest, Target& target);

}  // namespace hookgate::kubectl
