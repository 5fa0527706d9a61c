#include "hookgate/certs/servers.h"

#include <openssl/x509_vfy.h>

#include <format>

namespace hookgate::certs {

Fault server_fault(long error, const std::vector<X509*>& path) {
    if (path.empty()) return {"untrusted", "it sent no certificate", "give the backend a certificate"};
    X509* const leaf = path.front();
    if (error == X509_V_ERR_HOSTNAME_MISMATCH || error == X509_V_ERR_IP_ADDRESS_MISMATCH) {
        const std::string names = names_text(alt_names(leaf));
        if (names.empty()) {
            return {"no_san", "it has no subject alternative name for a host or address",
                    "have it issued again with a subjectAltName for backend-name"};
        }
        return {"name_not_covered", "it covers only " + names,
                "set backend-name to a name that it covers, or have it issued again"};
    }
    if (error == X509_V_ERR_CERT_HAS_EXPIRED || error == X509_V_ERR_CERT_NOT_YET_VALID) {
        for (X509* const member : path) {
            MaybeFault fault = date_fault(member, today());
            if (!fault) continue;
            fault->why.insert(0, member == leaf ? "it " : "the issuer " + subject_text(member) + " ");
            return *fault;
        }
    }
    return {"untrusted",
            std::format("{} (issued by {})", X509_verify_cert_error_string(error), issuer_text(leaf)),
            "point backend-ca at its issuer"};
}

}  // namespace hookgate::certs
