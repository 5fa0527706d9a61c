#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/base/units.h"
#include "hookgate/tls/openssl.h"

namespace hookgate::certs {

/// The life of one member of a path.
struct Term {
    std::string authority;  ///< The subject of an issuer. Empty for the leaf.
    Date not_before;
    Date not_after;

    bool operator==(const Term&) const = default;
};

/// What may be shown of a certificate.
struct Summary {
    std::string subject;
    std::string issuer;
    std::string serial;
    std::string fingerprint;  ///< SHA-256 of the leaf, in lower-case hex.
    std::string key;          ///< Such as "ECDSA P-256".
    std::vector<std::string> names;
    Date not_before;  ///< The latest in the chain.
    Date not_after;   ///< The earliest in the chain.
    std::vector<Term> terms;
    /// Where there was no bundle to verify against: the issuer at which the chain ends.
    std::string unchecked_issuer;

    /// The first to end of the members whose renewal is overdue, or null. Such a member has less than a fifth
    /// of its life left, and at most 14 days.
    const Term* ending(Date now) const;
    bool ends_soon(Date now) const { return ending(now) != nullptr; }

    bool operator==(const Summary&) const = default;
};

/// The warning for a chain whose renewal is overdue.
std::optional<Problem> ending_problem(const Summary& summary, const std::string& where, Date now);

/// A certificate that has passed validation, ready to serve. Immutable, so threads share it.
struct Identity {
    tls::Ref<X509> leaf;
    tls::Ref<EVP_PKEY> key;             ///< Null if it is not hookgate that serves it.
    std::vector<tls::Ref<X509>> chain;  ///< What to send after the leaf, in order.
    Summary summary;
};
using SharedIdentity = std::shared_ptr<const Identity>;

}  // namespace hookgate::certs
