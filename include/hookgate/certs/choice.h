#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/certs/validation.h"

namespace hookgate::certs {

/// One entry of the cluster's webhook configuration, as a verifier of the certificate.
struct Webhook {
    std::string name;  ///< For messages.
    std::string host;
    SharedBundle bundle;    ///< Null if it can trust nothing.
    bool optional = false;  ///< The API server goes on without it.

    bool operator==(const Webhook&) const = default;
};
using Webhooks = std::vector<Webhook>;

/// What to serve, of the pair on disk and the one last served.
struct Choice {
    SharedPair pair;  ///< Null when neither is good.
    SharedIdentity identity;
    std::optional<Problem> refused;   ///< What is wrong with the files on disk.
    std::optional<Problem> lapsed;    ///< What is wrong with the pair last served, when neither is good.
    std::vector<Problem> rejections;  ///< Why some webhooks will not accept what is served.
    bool unsettled = false;           ///< The files are good, but may be the first part of a longer chain.
    Date until = Date::max();         ///< When the clock alone may change this choice.
};

/// A pair must meet `demands`, and satisfy at least one of `webhooks` unless all are optional. Of two such
/// pairs, the one that satisfies more is served.
/// `last` may be null. `settled` says that the files were swapped in, or have not changed for a while.
/// Problem codes: those of validate(), and chain_incomplete. Slow: call it off the loop.
Choice choose(const Result<SharedPair>& on_disk, const SharedPair& last, const Demands& demands, Date now,
              bool settled, const Webhooks& webhooks = {});

}  // namespace hookgate::certs
