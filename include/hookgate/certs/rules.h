#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/certs/x509.h"

/// What Go's crypto/x509 and crypto/tls ask of each certificate. OpenSSL's verifier differs both ways.
namespace hookgate::certs {

struct Fault {
    std::string code;
    std::string why;  ///< Follows the name of the certificate, as in "expired on ...".
    std::string fix;
};
using MaybeFault = std::optional<Fault>;

/// The first few hosts and addresses, for a message.
std::string names_text(const AltNames& offered);

MaybeFault date_fault(const X509* certificate, Date now);

/// What ends a handshake wherever the certificate stands, even off the path that callers would build.
MaybeFault form_fault(X509* certificate);

/// Whether the leaf names a server, and covers each of `names`.
MaybeFault name_fault(const X509* leaf, const std::vector<std::string>& names, bool accepts_common_name);

/// Everything about the leaf but its names and its signature.
MaybeFault leaf_fault(X509* leaf, Date now);

/// Whether `issuer` may stand on top of `below`, which starts with the leaf.
MaybeFault issuer_fault(X509* issuer, const std::vector<X509*>& below, bool is_anchor, Date now);

/// The signature's algorithm, which matters for every certificate but an anchor.
MaybeFault signature_fault(X509* certificate);

}  // namespace hookgate::certs
