#include "hookgate/certs/pair.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/certs/decode.h"
#include "hookgate/certs/rules.h"

namespace hookgate::certs {
namespace {

using Keys = std::vector<tls::Ref<EVP_PKEY>>;

/// Room for a chain with a whole system bundle appended.
constexpr size_t max_objects = 256;

/// The first line, without what editors add to it.
std::string passphrase_in(std::string_view text) {
    text = without_byte_order_mark(text);
    return std::string(text.substr(0, text.find_first_of("\r\n")));
}

/// End-entity certificates come first and, of those, the one that lasts longest.
void sort_likeliest_leaf_first(Certificates& certificates) {
    const auto rank = [](const tls::Ref<X509>& certificate) {
        return std::pair((X509_get_extension_flags(certificate.get()) & EXFLAG_CA) == 0,
                         not_after(certificate.get()));
    };
    std::stable_sort(certificates.begin(), certificates.end(),
                     [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
}

/// An EC key file states its public half, and a match compares only that.
bool halves_agree(EVP_PKEY* key) {
    if (EVP_PKEY_get_base_id(key) != EVP_PKEY_EC) return true;
    const Own<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(EVP_PKEY_CTX_new_from_pkey(nullptr, key, nullptr));
    return EVP_PKEY_pairwise_check(context.get()) == 1;
}

Problem no_leaf(const Decoded& decoded, const std::string& source) {
    if (decoded.other.ends_with("REQUEST")) {
        return {"signing_request", source, "the file holds a signing request, not a certificate",
                "have a CA sign the request, and put the certificate that it issues here"};
    }
    if (!decoded.keys.empty() || decoded.other.ends_with("PRIVATE KEY")) {
        return {"no_certificate", source, "the certificate file holds a key and no certificate",
                "check whether the certificate and key files are swapped"};
    }
    return no_certificate(decoded, source);
}

Problem no_key(const config::Certificate& settings, const Decoded& decoded) {
    if (decoded.other == "OPENSSH PRIVATE KEY") {
        return {"no_key", settings.key,
                "the key is in OpenSSH's own format (if it is Ed25519, only a recent OpenSSH can convert it)",
                conversion("install -m 600 {} converted.key && ssh-keygen -p -N '' -m PKCS8 -f converted.key",
                           settings.key)};
    }
    if (decoded.other.starts_with("TSS2")) {
        return {"no_key", settings.key, "the key is sealed to a TPM, which hookgate cannot use",
                "have a certificate issued for a key that is kept in a file"};
    }
    std::string why = "the file holds no private key";
    if (!decoded.certificates.empty()) why = "the file holds a certificate and no private key";
    if (!decoded.other.empty())
        why = std::format("the file holds a {:.40} block and no TLS key", decoded.other);
    return {"no_key", settings.key, why,
            settings.key == settings.cert ? "set key to the file that holds it"
                                          : "put the certificate's private key there"};
}

Result<SharedPair> match(const config::Certificate& settings, Certificates certificates, const Keys& keys) {
    auto pair = std::make_shared<Pair>();
    pair->source = settings.cert;
    pair->certificates = std::move(certificates);
    for (const auto& certificate : pair->certificates) {
        const auto key = std::find_if(keys.begin(), keys.end(), [&](const auto& candidate) {
            return X509_check_private_key(certificate.get(), candidate.get()) == 1;
        });
        if (key == keys.end()) continue;
        if (!halves_agree(key->get())) {
            return Problem{"key_damaged", settings.key, "the key is damaged: its two halves do not agree",
                           "copy the file again from its source, unchanged"};
        }
        EVP_PKEY_up_ref(key->get());
        pair->leaves.push_back({certificate.get(), tls::Ref<EVP_PKEY>(key->get())});
    }
    if (!pair->leaves.empty()) return SharedPair(std::move(pair));
    return Problem{
        "key_mismatch", settings.key,
        std::format("the key does not match the certificate for {} in {}",
                    subject_text(pair->certificates.front().get()), settings.cert),
        "install the key and the certificate from the same issuance; a renewal may have stopped halfway"};
}

SharedPair without_key(std::string source, Certificates certificates) {
    auto pair = std::make_shared<Pair>(Pair{std::move(source), std::move(certificates)});
    pair->leaves.push_back({pair->certificates.front().get()});
    return pair;
}

Result<SharedPair> load(const config::Certificate& settings, const std::vector<Result<std::string>>& files,
                        std::optional<Summary>& summary) {
    const bool combined = settings.key == settings.cert;
    const Result<std::string>& cert_file = files.front();
    const Result<std::string>& key_file = files[combined ? 0 : 1];
    if (!cert_file) return cert_file.problem();

    DecodeOptions options{.keys = combined, .max_objects = max_objects};
    if (!settings.passphrase_file.empty()) {
        if (!files.back()) return files.back().problem();
        options.passphrase = passphrase_in(*files.back());
    }

    auto decoded = decode(*cert_file, settings.cert, options);
    if (!decoded) return decoded.problem();
    if (decoded->certificates.empty()) return no_leaf(*decoded, settings.cert);
    Certificates& certificates = decoded->certificates;
    sort_likeliest_leaf_first(certificates);
    summary = summarise(certificates.front().get(), settings.legacy_callers);

    if (!key_file) return key_file.problem();
    options.keys = true;
    const auto separate = combined ? Decoded() : decode(*key_file, settings.key, options);
    if (!separate) return separate.problem();
    const Decoded& with_keys = combined ? *decoded : *separate;
    if (with_keys.keys.empty() && settings.key_is_optional && with_keys.other.empty())
        return without_key(settings.cert, std::move(certificates));
    if (with_keys.keys.empty()) return no_key(settings, with_keys);

    auto pair = match(settings, std::move(certificates), with_keys.keys);
    if (pair) summary = summarise((*pair)->leaves.front().certificate, settings.legacy_callers);
    return pair;
}

}  // namespace

std::vector<std::string> pair_paths(const config::Certificate& settings) {
    if (!settings.is_in_files()) return {};
    std::vector<std::string> paths = {settings.cert};
    if (settings.key != settings.cert) paths.push_back(settings.key);
    if (!settings.passphrase_file.empty()) paths.push_back(settings.passphrase_file);
    return paths;
}

std::vector<Result<std::string>> pair_in(const Files& secret, const std::string& source) {
    const auto content_of = [&](const std::string& key) -> Result<std::string> {
        if (const auto found = secret.find(key); found != secret.end()) return found->second;
        return Problem{
            "file_missing", source, "the Secret has no key " + key,
            "wait for its issuer to fill it, or put the certificate in tls.crt and its key in tls.key"};
    };
    return {content_of("tls.crt"), content_of("tls.key")};
}

OnDisk load_chain(std::string_view der, const std::string& source) {
    Result<Decoded> decoded = decode(der, source, {.max_objects = max_objects});
    ERR_clear_error();
    if (!decoded) return {decoded.problem()};
    if (decoded->certificates.empty()) return {no_certificate(*decoded, source)};
    Summary summary = summarise(decoded->certificates.front().get());
    for (const tls::Ref<X509>& certificate : decoded->certificates) {
        const MaybeFault fault = form_fault(certificate.get());
        if (fault)
            return {
                Problem{fault->code, source, subject_text(certificate.get()) + " " + fault->why, fault->fix},
                summary};
    }
    return {without_key(source, std::move(decoded->certificates)), std::move(summary)};
}

OnDisk load_pair(const config::Certificate& settings, const std::vector<Result<std::string>>& files) {
    if (settings.passthrough)
        return files.front() ? load_chain(*files.front(), settings.cert) : OnDisk{files.front().problem()};
    std::optional<Summary> summary;
    auto pair = load(settings, files, summary);
    ERR_clear_error();
    return {std::move(pair), std::move(summary)};
}

}  // namespace hookgate::certs
