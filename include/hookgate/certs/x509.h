#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/certs/identity.h"

/// Facts about one certificate. Nothing here validates.
namespace hookgate::certs {

template <auto release>
struct Release {
    template <class T>
    void operator()(T* object) const {
        release(object);
    }
};
/// Owns one of the OpenSSL types that are too rare for tls::Ref.
template <class T, auto release>
using Own = std::unique_ptr<T, Release<release>>;

using Certificates = std::vector<tls::Ref<X509>>;

struct AltNames {
    std::vector<std::string> hosts;
    std::vector<std::string> addresses;  ///< As Ip::text() writes them.
    std::vector<std::string> others;     ///< URIs and mailboxes.
    bool malformed = false;              ///< Some name is not ASCII, or some address has the wrong length.

    bool names_a_server() const { return !hosts.empty() || !addresses.empty(); }
};

AltNames alt_names(const X509* certificate);
/// The alternative names or, if they name no server and `accepts_common_name`, the common name.
AltNames server_names(const X509* certificate, bool accepts_common_name);
std::string common_name(const X509* certificate);
std::string subject_text(const X509* certificate);
std::string issuer_text(const X509* certificate);
std::string key_text(const X509* certificate);
Date not_before(const X509* certificate);
Date not_after(const X509* certificate);

/// Whether the extended key usage, if there is one, includes an XKU_* purpose.
bool allows_purpose(X509* certificate, uint32_t purpose);

bool same_certificate(const X509* a, const X509* b);

/// Whether `child` names `parent` as its issuer, byte for byte.
bool names_issuer(const X509* child, const X509* parent);
/// Whether the child's authority key identifier is the parent's.
bool names_key_of(X509* child, X509* parent);

/// Whether `child` names `parent` as its issuer and bears its signature.
bool signed_by(X509* child, const X509* parent);

void sort_longest_lasting_first(std::vector<X509*>& certificates);

/// The dates are the certificate's own.
Summary summarise(const X509* certificate, bool accepts_common_name = false);

}  // namespace hookgate::certs
