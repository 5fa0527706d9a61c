#include "hookgate/certs/x509.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <format>
#include <span>

#include "hookgate/base/ip.h"

namespace hookgate::certs {
namespace {

std::span<const uint8_t> bytes_of(const ASN1_STRING* string) {
    return {ASN1_STRING_get0_data(string), static_cast<size_t>(ASN1_STRING_length(string))};
}

std::string hex(std::span<const uint8_t> bytes) {
    std::string text;
    for (const uint8_t byte : bytes) text += std::format("{:02x}", byte);
    return text;
}

std::string name_text(const X509_NAME* name) {
    const tls::Ref<BIO> memory(BIO_new(BIO_s_mem()));
    X509_NAME_print_ex(memory.get(), name, 0, XN_FLAG_RFC2253);
    char* text = nullptr;
    const long size = BIO_get_mem_data(memory.get(), &text);
    return size > 0 ? std::string(text, size) : "(no name)";
}

std::string_view encoding_of(const X509_NAME* name) {
    const uint8_t* der = nullptr;
    size_t size = 0;
    X509_NAME_get0_der(name, &der, &size);
    return {reinterpret_cast<const char*>(der), size};
}

/// A malformed time reads as 1970.
Date date_of(const ASN1_TIME* time) {
    std::tm parts{};
    return Date(std::chrono::seconds(ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0));
}

}  // namespace

AltNames alt_names(const X509* certificate) {
    const Own<GENERAL_NAMES, GENERAL_NAMES_free> all(
        static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
    AltNames names;
    for (int i = 0; i < sk_GENERAL_NAME_num(all.get()); ++i) {
        int type = 0;
        const auto* const value =
            static_cast<ASN1_STRING*>(GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(all.get(), i), &type));
        if (type == GEN_DNS || type == GEN_URI || type == GEN_EMAIL) {
            const auto name = bytes_of(value);
            (type == GEN_DNS ? names.hosts : names.others).emplace_back(name.begin(), name.end());
            if (std::any_of(name.begin(), name.end(), [](uint8_t c) { return c >= 0x80; }))
                names.malformed = true;
        } else if (type == GEN_IPADD) {
            const auto address = bytes_of(value);
            if (address.size() == 4) {
                names.addresses.push_back(Ip::from_v4(address.data()).text());
            } else if (address.size() == 16) {
                names.addresses.push_back(Ip::from_v6(address.data()).text());
            } else {
                names.malformed = true;
            }
        }
    }
    return names;
}

AltNames server_names(const X509* certificate, bool accepts_common_name) {
    AltNames names = alt_names(certificate);
    if (!accepts_common_name || names.names_a_server()) return names;
    std::string name = common_name(certificate);
    if (const auto ip = Ip::parse(name)) {
        names.addresses.push_back(ip->text());
    } else if (!name.empty()) {
        names.hosts.push_back(std::move(name));
    }
    return names;
}

std::string common_name(const X509* certificate) {
    const X509_NAME* const subject = X509_get_subject_name(certificate);
    // Of several, the last is the most specific.
    int last = -1;
    for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, NID_commonName, at)) >= 0;) last = at;
    if (last < 0) return {};
    uint8_t* utf8 = nullptr;
    const int size = ASN1_STRING_to_UTF8(&utf8, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, last)));
    std::string name(utf8, utf8 + std::max(size, 0));
    OPENSSL_free(utf8);
    return name;
}

std::string subject_text(const X509* certificate) {
    return name_text(X509_get_subject_name(certificate));
}

std::string issuer_text(const X509* certificate) {
    return name_text(X509_get_issuer_name(certificate));
}

std::string key_text(const X509* certificate) {
    const EVP_PKEY* const key = X509_get0_pubkey(certificate);
    if (key == nullptr) return "unknown";
    switch (EVP_PKEY_get_base_id(key)) {
        case EVP_PKEY_RSA: return std::format("RSA {}", EVP_PKEY_get_bits(key));
        case EVP_PKEY_ED25519: return "Ed25519";
        case EVP_PKEY_EC: {
            std::array<char, 64> curve{};
            EVP_PKEY_get_group_name(key, curve.data(), curve.size(), nullptr);
            const char* const nist = EC_curve_nid2nist(OBJ_sn2nid(curve.data()));
            return std::format("ECDSA {}", nist != nullptr ? nist : curve.data());
        }
        default: {
            const char* const type = EVP_PKEY_get0_type_name(key);
            return type != nullptr ? type : "unknown";
        }
    }
}

Date not_before(const X509* certificate) {
    return date_of(X509_get0_notBefore(certificate));
}

Date not_after(const X509* certificate) {
    return date_of(X509_get0_notAfter(certificate));
}

bool allows_purpose(X509* certificate, uint32_t purpose) {
    return (X509_get_extended_key_usage(certificate) & (purpose | XKU_ANYEKU)) != 0;
}

bool same_certificate(const X509* a, const X509* b) {
    return X509_cmp(a, b) == 0;
}

bool names_issuer(const X509* child, const X509* parent) {
    return encoding_of(X509_get_issuer_name(child)) == encoding_of(X509_get_subject_name(parent));
}

bool names_key_of(X509* child, X509* parent) {
    const ASN1_OCTET_STRING* const wanted = X509_get0_authority_key_id(child);
    const ASN1_OCTET_STRING* const offered = X509_get0_subject_key_id(parent);
    return wanted != nullptr && offered != nullptr && ASN1_OCTET_STRING_cmp(wanted, offered) == 0;
}

bool signed_by(X509* child, const X509* parent) {
    const bool verified = names_issuer(child, parent) && X509_verify(child, X509_get0_pubkey(parent)) == 1;
    ERR_clear_error();
    return verified;
}

void sort_longest_lasting_first(std::vector<X509*>& certificates) {
    std::stable_sort(certificates.begin(), certificates.end(),
                     [](X509* a, X509* b) { return not_after(a) > not_after(b); });
}

Summary summarise(const X509* certificate, bool accepts_common_name) {
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
    X509_digest(certificate, EVP_sha256(), digest.data(), nullptr);
    AltNames names = server_names(certificate, accepts_common_name);
    names.hosts.insert(names.hosts.end(), names.addresses.begin(), names.addresses.end());
    return {.subject = subject_text(certificate),
            .issuer = issuer_text(certificate),
            .serial = hex(bytes_of(X509_get0_serialNumber(certificate))),
            .fingerprint = hex(digest),
            .key = key_text(certificate),
            .names = std::move(names.hosts),
            .not_before = not_before(certificate),
            .not_after = not_after(certificate),
            .terms = {{"", not_before(certificate), not_after(certificate)}}};
}

}  // namespace hookgate::certs
