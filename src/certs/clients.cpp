#include "hookgate/certs/clients.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <format>
#include <optional>

#include "hookgate/base/ip.h"
#include "hookgate/base/text.h"
#include "hookgate/certs/x509.h"

namespace hookgate::certs {
namespace {

void free_stack(STACK_OF(X509) * stack) {
    sk_X509_free(stack);
}

/// This verdict guards the backend, so the path is OpenSSL's to verify.
std::optional<std::string> distrust(X509* leaf, const std::vector<X509*>& intermediates,
                                    const Bundle& trust) {
    const Own<STACK_OF(X509), free_stack> offered(sk_X509_new_null());
    for (X509* const intermediate : intermediates) sk_X509_push(offered.get(), intermediate);
    const tls::Ref<X509_STORE_CTX> context(X509_STORE_CTX_new());
    if (X509_STORE_CTX_init(context.get(), trust.store.get(), leaf, offered.get()) != 1)
        return tls::take_error();
    // Level 1 refuses MD5, SHA-1 and RSA below 1,024 bits.
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context.get()), 1);
    const bool verified = X509_verify_cert(context.get()) == 1;
    ERR_clear_error();
    if (!verified) return X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get()));

    const STACK_OF(X509)* const path = X509_STORE_CTX_get0_chain(context.get());
    for (int i = 0; i < sk_X509_num(path); ++i) {
        if (!allows_purpose(sk_X509_value(path, i), XKU_SSL_CLIENT))
            return "its extended key usage lacks clientAuth";
    }
    return std::nullopt;
}

bool answers_to(const std::string& wanted, const AltNames& names, const std::string& common) {
    const auto ip = Ip::parse(wanted);
    return (!common.empty() && wanted == common) || std::ranges::contains(names.others, wanted) ||
           (ip && std::ranges::contains(names.addresses, ip->text())) ||
           std::any_of(names.hosts.begin(), names.hosts.end(),
                       [&](const std::string& host) { return equals_ignoring_case(host, wanted); });
}

}  // namespace

Result<std::string> validate_client(X509* leaf, const std::vector<X509*>& intermediates, const Bundle& trust,
                                    const std::vector<std::string>& allowed) {
    if (const auto why = distrust(leaf, intermediates, trust)) {
        return Problem{"client_untrusted", subject_text(leaf),
                       std::format("the caller's certificate, issued by {}, does not verify against {}: {}",
                                   issuer_text(leaf), trust.source, *why),
                       "give the caller a current client certificate from a CA in client-ca"};
    }
    const AltNames names = alt_names(leaf);
    const std::string common = common_name(leaf);
    for (const std::string& wanted : allowed) {
        if (answers_to(wanted, names, common)) return wanted;
    }

    std::vector<std::string> all = names.hosts;
    all.insert(all.end(), names.others.begin(), names.others.end());
    all.insert(all.end(), names.addresses.begin(), names.addresses.end());
    all.push_back(common.empty() ? subject_text(leaf) : common);
    if (allowed.empty()) return all.front();
    return Problem{"client_not_allowed", subject_text(leaf),
                   std::format("none of the caller's names ({}) is allowed", join(all)),
                   "if it should be let in, add one of them to allow-client"};
}

}  // namespace hookgate::certs
