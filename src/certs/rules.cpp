#include "hookgate/certs/rules.h"

#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <format>
#include <set>

#include "hookgate/base/ip.h"
#include "hookgate/base/text.h"

namespace hookgate::certs {
namespace {

using Constraints = Own<NAME_CONSTRAINTS, NAME_CONSTRAINTS_free>;

constexpr int min_rsa_bits = 1024;
constexpr int max_rsa_bits = 8192;

bool one_of(int value, std::initializer_list<int> set) {
    return std::ranges::contains(set, value);
}

std::string object_text(const ASN1_OBJECT* object) {
    std::array<char, 80> text{};
    OBJ_obj2txt(text.data(), text.size(), object, 0);
    return text.data();
}

Fault malformed(std::string_view what) {
    return {"malformed", std::format("has {}, which callers may refuse", what),
            "have it issued again without that"};
}

Fault unsupported_key(const X509* certificate) {
    return {"unsupported_key", std::format("has a key that callers refuse ({})", key_text(certificate)),
            "use RSA of 2,048 to 8,192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519"};
}

/// The key's algorithm, and its size if RSA or its curve's NID if EC.
struct KeyForm {
    int algorithm = NID_undef;
    int bits = 0;
    int curve = NID_undef;  ///< None where the curve is spelled out instead of named.
    bool compressed = false;
};

KeyForm key_form(const X509* certificate) {
    ASN1_OBJECT* algorithm = nullptr;
    const uint8_t* key = nullptr;
    int size = 0;
    X509_ALGOR* parameters = nullptr;
    X509_PUBKEY_get0_param(&algorithm, &key, &size, &parameters, X509_get_X509_PUBKEY(certificate));
    int type = 0;
    const void* value = nullptr;
    X509_ALGOR_get0(nullptr, &type, &value, parameters);
    return {.algorithm = OBJ_obj2nid(algorithm),
            .bits = EVP_PKEY_get_bits(X509_get0_pubkey(certificate)),
            .curve = type == V_ASN1_OBJECT ? OBJ_obj2nid(static_cast<const ASN1_OBJECT*>(value)) : NID_undef,
            .compressed = size == 0 || key[0] != POINT_CONVERSION_UNCOMPRESSED};
}

MaybeFault key_form_fault(const X509* certificate) {
    const KeyForm key = key_form(certificate);
    if (key.algorithm == NID_rsaEncryption && key.bits > max_rsa_bits) return unsupported_key(certificate);
    if (key.algorithm != NID_X9_62_id_ecPublicKey) return std::nullopt;
    if (key.curve == NID_undef) return malformed("explicit curve parameters");
    if (!one_of(key.curve, {NID_secp224r1, NID_X9_62_prime256v1, NID_secp384r1, NID_secp521r1})) {
        return unsupported_key(certificate);
    }
    if (key.compressed) return malformed("a compressed public key");
    return std::nullopt;
}

bool can_sign(const KeyForm& key) {
    return key.algorithm == NID_rsaEncryption
               ? key.bits >= min_rsa_bits
               : one_of(key.algorithm, {NID_X9_62_id_ecPublicKey, NID_ED25519});
}

/// The name constraints, without the kinds that Go does not know. Says whether there were any such.
Constraints known_constraints(const X509* certificate, bool& had_unknown) {
    Constraints constraints(static_cast<NAME_CONSTRAINTS*>(
        X509_get_ext_d2i(certificate, NID_name_constraints, nullptr, nullptr)));
    if (!constraints) return nullptr;
    for (auto* const subtrees : {constraints->permittedSubtrees, constraints->excludedSubtrees}) {
        for (int i = sk_GENERAL_SUBTREE_num(subtrees) - 1; i >= 0; --i) {
            const int type = sk_GENERAL_SUBTREE_value(subtrees, i)->base->type;
            if (one_of(type, {GEN_DNS, GEN_IPADD, GEN_EMAIL, GEN_URI})) continue;
            GENERAL_SUBTREE_free(sk_GENERAL_SUBTREE_delete(subtrees, i));
            had_unknown = true;
        }
    }
    return constraints;
}

bool is_understood(const X509* certificate, int extension) {
    if (extension == NID_name_constraints) {
        bool had_unknown = false;
        return known_constraints(certificate, had_unknown) && !had_unknown;
    }
    return one_of(extension, {NID_key_usage, NID_basic_constraints, NID_subject_alt_name, NID_ext_key_usage,
                              NID_crl_distribution_points, NID_certificate_policies, NID_policy_mappings,
                              NID_policy_constraints, NID_inhibit_any_policy});
}

/// What is asked of every certificate on a path, the anchor included.
MaybeFault member_fault(X509* certificate, Date now) {
    if (auto fault = form_fault(certificate)) return fault;
    if (auto fault = date_fault(certificate, now)) return fault;
    if (!can_sign(key_form(certificate))) return unsupported_key(certificate);
    for (int i = -1; (i = X509_get_ext_by_critical(certificate, 1, i)) >= 0;) {
        const ASN1_OBJECT* const id = X509_EXTENSION_get_object(X509_get_ext(certificate, i));
        if (is_understood(certificate, OBJ_obj2nid(id))) continue;
        return Fault{"critical_extension",
                     std::format("has a critical extension that callers do not know ({})", object_text(id)),
                     "have it issued again without that extension, or with it not critical"};
    }
    if (!allows_purpose(certificate, XKU_SSL_SERVER)) {
        return Fault{"wrong_usage", "is not for TLS servers: its extended key usage lacks serverAuth",
                     "have it issued again with serverAuth"};
    }
    return std::nullopt;
}

/// A wildcard stands for one whole label, the first. A name that is itself a wildcard needs the same one.
bool covers(const AltNames& offered, std::string_view name) {
    if (const auto ip = Ip::parse(name)) {
        return std::ranges::contains(offered.addresses, ip->text());
    }
    if (name.ends_with('.')) name.remove_suffix(1);
    const std::string_view parent = name.substr(std::min(name.find('.'), name.size()));
    return std::any_of(offered.hosts.begin(), offered.hosts.end(), [&](std::string_view host) {
        return equals_ignoring_case(host, name) ||
               (host.starts_with("*.") && equals_ignoring_case(host.substr(1), parent));
    });
}

MaybeFault authority_fault(X509* issuer, bool is_anchor) {
    // Version 1 has no extensions with which to say that it is a CA.
    const bool is_ca = (X509_get_extension_flags(issuer) & EXFLAG_CA) != 0 ||
                       (is_anchor && X509_get_version(issuer) < X509_VERSION_3);
    if (is_ca && (X509_get_key_usage(issuer) & KU_KEY_CERT_SIGN) != 0) return std::nullopt;
    return Fault{"issuer_not_ca",
                 is_ca ? "may not sign certificates: its key usage lacks keyCertSign" : "is not a CA",
                 "use an issuer with basicConstraints CA:TRUE and the key usage keyCertSign"};
}

MaybeFault constraint_fault(X509* issuer, const std::vector<X509*>& below) {
    const long limit = X509_get_pathlen(issuer);
    if (limit >= 0 && std::ssize(below) - 1 > limit) {
        return Fault{"path_too_long",
                     std::format("has a path length limit of {}, which the chain exceeds", limit),
                     "have the certificate issued through fewer intermediates"};
    }
    bool had_unknown = false;
    const Constraints constraints = known_constraints(issuer, had_unknown);
    const auto is_forbidden = [&](X509* member) {
        const bool goes_by_common_name = member == below.front() && !alt_names(member).names_a_server();
        return NAME_CONSTRAINTS_check(member, constraints.get()) != X509_V_OK ||
               (goes_by_common_name && NAME_CONSTRAINTS_check_CN(member, constraints.get()) != X509_V_OK);
    };
    if (constraints && std::any_of(below.begin(), below.end(), is_forbidden)) {
        return Fault{"name_constraint", "has name constraints that forbid a name in the chain",
                     "have the certificate issued with permitted names only, or by another CA"};
    }
    return std::nullopt;
}

}  // namespace

std::string names_text(const AltNames& offered) {
    constexpr size_t most_shown = 10;
    std::vector<std::string> shown;
    for (const auto& host : offered.hosts) shown.push_back(Ip::parse(host) ? "DNS:" + host : host);
    shown.insert(shown.end(), offered.addresses.begin(), offered.addresses.end());
    if (const size_t count = shown.size(); count > most_shown) {
        shown.resize(most_shown);
        shown.push_back(std::format("and {} more", count - most_shown));
    }
    return join(shown);
}

MaybeFault date_fault(const X509* certificate, Date now) {
    if (now >= not_after(certificate)) {
        return Fault{
            "expired", "expired on " + date_text(not_after(certificate)),
            std::format("have {} renew it, or correct this machine's clock", issuer_text(certificate))};
    }
    if (now < not_before(certificate)) {
        return Fault{"not_yet_valid", "is not valid until " + date_text(not_before(certificate)),
                     "wait until then, or correct the issuer's clock or this machine's"};
    }
    return std::nullopt;
}

MaybeFault form_fault(X509* certificate) {
    if (ASN1_STRING_type(X509_get0_serialNumber(certificate)) == V_ASN1_NEG_INTEGER) {
        return malformed("a negative serial number");
    }
    if (auto fault = key_form_fault(certificate)) return fault;
    if ((X509_get_extension_flags(certificate) & EXFLAG_INVALID) != 0)
        return malformed("an invalid extension");
    const X509_ALGOR* algorithm = nullptr;
    X509_get0_signature(nullptr, &algorithm, certificate);
    if (X509_ALGOR_cmp(algorithm, X509_get0_tbs_sigalg(certificate)) != 0) {
        return malformed("two different signature algorithms");
    }

    std::set<std::string> seen;
    for (int i = 0; i < X509_get_ext_count(certificate); ++i) {
        X509_EXTENSION* const extension = X509_get_ext(certificate, i);
        const ASN1_OBJECT* const id = X509_EXTENSION_get_object(extension);
        if (!seen.insert(object_text(id)).second) return malformed(object_text(id) + " twice");
        if (X509_EXTENSION_get_critical(extension) == 1 &&
            one_of(OBJ_obj2nid(id),
                   {NID_authority_key_identifier, NID_subject_key_identifier, NID_info_access})) {
            return malformed("a critical " + object_text(id));
        }
    }
    if (alt_names(certificate).malformed) return malformed("a malformed subject alternative name");
    return std::nullopt;
}

MaybeFault name_fault(const X509* leaf, const std::vector<std::string>& names, bool accepts_common_name) {
    const AltNames offered = server_names(leaf, accepts_common_name);
    if (!offered.names_a_server()) {
        std::string fix = "have it issued again with a subjectAltName for " +
                          (names.empty() ? "each name that callers dial" : join(names));
        if (!common_name(leaf).empty())
            fix += "; or, if its callers do accept a common name (Kubernetes does not), set legacy-callers";
        return Fault{"no_san",
                     std::format("has no subject alternative name for a host or address, and {}",
                                 accepts_common_name ? "no common name" : "callers ignore the common name"),
                     fix};
    }
    for (const std::string& name : names) {
        if (covers(offered, name)) continue;
        return Fault{"name_not_covered",
                     std::format("does not cover {}; it covers {}", name, names_text(offered)),
                     std::format("have it issued again with the subjectAltName {}:{}, or correct the name",
                                 Ip::parse(name) ? "IP" : "DNS", name)};
    }
    return std::nullopt;
}

MaybeFault leaf_fault(X509* leaf, Date now) {
    if (auto fault = member_fault(leaf, now)) return fault;
    // P-224 may sign certificates, but TLS has no signature scheme for it.
    if (key_form(leaf).curve == NID_secp224r1) return unsupported_key(leaf);
    return std::nullopt;
}

MaybeFault issuer_fault(X509* issuer, const std::vector<X509*>& below, bool is_anchor, Date now) {
    if (auto fault = member_fault(issuer, now)) return fault;
    if (auto fault = authority_fault(issuer, is_anchor)) return fault;
    return constraint_fault(issuer, below);
}

MaybeFault signature_fault(X509* certificate) {
    int digest = NID_undef;
    int key = NID_undef;
    uint32_t flags = 0;
    X509_get_signature_info(certificate, &digest, &key, nullptr, &flags);
    // For RSA-PSS, the flag says that the salt is as long as the digest.
    const bool usual_padding = key != NID_rsassaPss || (flags & X509_SIG_INFO_TLS) != 0;
    if (key == NID_ED25519 || (one_of(key, {NID_rsaEncryption, NID_rsassaPss, NID_X9_62_id_ecPublicKey}) &&
                               one_of(digest, {NID_sha256, NID_sha384, NID_sha512}) && usual_padding)) {
        return std::nullopt;
    }
    std::string algorithm = OBJ_nid2ln(X509_get_signature_nid(certificate));
    if (!usual_padding) algorithm = "RSA-PSS and a salt that is not as long as the digest";
    if (digest == NID_sha1) algorithm = "SHA-1";
    if (digest == NID_md5) algorithm = "MD5";
    return Fault{"weak_signature", std::format("is signed with {}, which callers refuse", algorithm),
                 "have it issued again with SHA-256"};
}

}  // namespace hookgate::certs
