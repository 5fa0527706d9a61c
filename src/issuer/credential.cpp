#include "hookgate/issuer/credential.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <format>

#include "hookgate/base/ip.h"
#include "hookgate/certs/x509.h"
#include "hookgate/config/addresses.h"

namespace hookgate::issuer {
namespace {

using certs::Own;
using std::chrono::seconds;
using Name = Own<X509_NAME, X509_NAME_free>;

/// RFC 5280's limit for each part of a subject.
constexpr size_t longest_name_part = 64;
/// Go allows nothing for a clock that is behind ours.
constexpr seconds longest_backdating = std::chrono::hours(1);

void ensure_made(bool made) {
    ensure(made, "OpenSSL to make a certificate");
}

tls::Ref<BIO> reader_of(const std::string& text) {
    return tls::Ref<BIO>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
    return -1;
}

tls::Ref<X509> certificate_in(const std::string& pem) {
    return tls::Ref<X509>(PEM_read_bio_X509(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
}

tls::Ref<EVP_PKEY> key_in(const std::string& pem) {
    return tls::Ref<EVP_PKEY>(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
}

template <class Write>
std::string written_by(const Write& write) {
    const tls::Ref<BIO> memory(BIO_new(BIO_s_mem()));
    ensure_made(write(memory.get()) == 1);
    char* text = nullptr;
    const long size = BIO_get_mem_data(memory.get(), &text);
    return {text, static_cast<size_t>(size)};
}

Credential describe(X509* certificate, std::string key = {}) {
    certs::Summary summary = certs::summarise(certificate);
    return {.certificate = written_by([&](BIO* out) { return PEM_write_bio_X509(out, certificate); }),
            .key = std::move(key),
            .not_before = summary.not_before,
            .not_after = summary.not_after,
            .names = std::move(summary.names),
            .subject = std::move(summary.subject)};
}

std::string in_hex(const uint8_t* bytes) {
    return std::format("{:02x}{:02x}{:02x}{:02x}", bytes[0], bytes[1], bytes[2], bytes[3]);
}

/// A digest, since the owner's own name may not fit in a subject.
std::string authority_prefix(std::string_view owner) {
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const uint8_t*>(owner.data()), owner.size(), digest.data());
    return std::format("hookgate CA {}-", in_hex(digest.data()));
}

Name subject_named(const std::string& common_name) {
    Name name(X509_NAME_new());
    ensure_made(X509_NAME_add_entry_by_NID(name.get(), NID_commonName, MBSTRING_UTF8,
                                           reinterpret_cast<const uint8_t*>(common_name.c_str()), -1, -1,
                                           0) == 1);
    return name;
}

struct Profile {
    std::string common_name;
    Date not_before;
    Date not_after;
    std::vector<std::pair<int, std::string>> extensions;
};

/// With no authority, it signs itself.
Credential sign(const Profile& profile, const Credential* authority) {
    const tls::Ref<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
    const tls::Ref<X509> certificate(X509_new());
    const tls::Ref<X509> parent = authority != nullptr ? certificate_in(authority->certificate) : nullptr;
    const tls::Ref<EVP_PKEY> parent_key = authority != nullptr ? key_in(authority->key) : nullptr;
    X509* const made = certificate.get();
    X509* const signer = parent ? parent.get() : made;

    const Own<BIGNUM, BN_free> serial(BN_new());
    ensure_made(key && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
    BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made));
    X509_set_version(made, X509_VERSION_3);
    X509_set_subject_name(made, subject_named(profile.common_name).get());
    X509_set_issuer_name(made, X509_get_subject_name(signer));
    ASN1_TIME_set(X509_getm_notBefore(made), profile.not_before.time_since_epoch().count());
    ASN1_TIME_set(X509_getm_notAfter(made), profile.not_after.time_since_epoch().count());
    X509_set_pubkey(made, key.get());

    X509V3_CTX context;
    X509V3_set_ctx(&context, signer, made, nullptr, nullptr, 0);
    for (const auto& [kind, value] : profile.extensions) {
        const Own<X509_EXTENSION, X509_EXTENSION_free> extension(
            X509V3_EXT_nconf_nid(nullptr, &context, kind, value.c_str()));
        ensure_made(extension && X509_add_ext(made, extension.get(), -1) == 1);
    }
    ensure_made(X509_sign(made, (parent_key ? parent_key : key).get(), EVP_sha256()) > 0);
    return describe(made, written_by([&](BIO* out) {
                        return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr,
                                                        nullptr);
                    }));
}

Date backdated(Date now, seconds lifetime) {
    return now - std::min(lifetime / 10, longest_backdating);
}

}  // namespace

bool Credential::belongs_to(std::string_view owner) const {
    return subject.starts_with("CN=" + authority_prefix(owner));
}

std::optional<Credential> read_credential(const std::string& certificate, const std::string& key) {
    const tls::Ref<X509> parsed = certificate_in(certificate);
    const tls::Ref<EVP_PKEY> parsed_key = key.empty() ? nullptr : key_in(key);
    const bool is_sound =
        parsed && (key.empty() || (parsed_key && EVP_PKEY_is_a(parsed_key.get(), "EC") == 1 &&
                                   X509_check_private_key(parsed.get(), parsed_key.get()) == 1));
    ERR_clear_error();
    if (!is_sound) return std::nullopt;
    // Its names and its key's identifier may go into a new certificate.
    Credential credential = describe(parsed.get(), key);
    const auto is_name = [](const std::string& name) {
        return static_cast<bool>(config::parse_site_name(name));
    };
    const bool is_usable =
        key.empty() || (X509_get0_subject_key_id(parsed.get()) != nullptr &&
                        std::all_of(credential.names.begin(), credential.names.end(), is_name));
    return is_usable ? std::optional(std::move(credential)) : std::nullopt;
}

Anchors anchors_in(const certs::Bundle& bundle) {
    Anchors anchors;
    for (X509* const anchor : certs::anchors_of(bundle)) anchors.push_back(describe(anchor));
    return anchors;
}

std::string pem_of(const Anchors& anchors) {
    std::string pem;
    for (const Credential& anchor : anchors) pem += anchor.certificate;
    return pem;
}

bool contains(const Anchors& anchors, const Credential& authority) {
    return std::any_of(anchors.begin(), anchors.end(),
                       [&](const Credential& anchor) { return anchor.certificate == authority.certificate; });
}

Credential make_authority(std::string_view owner, Date now, seconds lifetime) {
    // Verifiers look for a CA by its subject, so each gets one of its own.
    std::array<uint8_t, 4> random{};
    ensure_made(RAND_bytes(random.data(), random.size()) == 1);
    return sign({authority_prefix(owner) + in_hex(random.data()),
                 backdated(now, lifetime),
                 now + lifetime,
                 {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                  {NID_key_usage, "critical,keyCertSign,cRLSign"},
                  {NID_subject_key_identifier, "hash"}}},
                nullptr);
}

Credential make_leaf(const Credential& authority, const std::vector<std::string>& names, Date now,
                     seconds lifetime) {
    std::string alternatives;
    for (const std::string& name : names)
        alternatives +=
            std::format("{}{}:{}", alternatives.empty() ? "" : ",", Ip::parse(name) ? "IP" : "DNS", name);
    return sign({names.front().size() <= longest_name_part ? names.front() : "hookgate",
                 std::max(backdated(now, lifetime), authority.not_before),
                 std::min(now + lifetime, authority.not_after),
                 {{NID_basic_constraints, "critical,CA:FALSE"},
                  {NID_key_usage, "critical,digitalSignature"},
                  {NID_ext_key_usage, "serverAuth"},
                  {NID_subject_alt_name, alternatives},
                  {NID_subject_key_identifier, "hash"},
                  {NID_authority_key_identifier, "keyid"}}},
                &authority);
}

}  // namespace hookgate::issuer
