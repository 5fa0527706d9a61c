#pragma once

#include <string>
#include <vector>

#include "hookgate/certs/bundle.h"
#include "hookgate/certs/identity.h"
#include "hookgate/certs/pair.h"

namespace hookgate::certs {

/// What callers will ask of a certificate.
struct Demands {
    std::vector<std::string> names;
    std::vector<SharedBundle> bundles;  ///< The chain must verify against each.
    bool accepts_common_name = false;   ///< In a certificate that has no subject alternative name.

    bool operator==(const Demands&) const = default;
};

struct Verdict {
    Result<SharedIdentity> identity;
    /// When the clock alone may change this verdict.
    Date until = Date::max();
    /// With no bundle to end the path: its last certificate, unless that is a root. Points into the pair.
    X509* loose_end = nullptr;
};

/// Decides whether a Go client would accept the pair, and with which chain. Slow: call it off the loop.
Verdict validate(const Pair& pair, const Demands& demands, Date now);

}  // namespace hookgate::certs
