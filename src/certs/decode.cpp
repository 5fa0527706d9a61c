#include "hookgate/certs/decode.h"

#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

#include <array>
#include <format>
#include <mutex>

#include "hookgate/base/text.h"

namespace hookgate::certs {
namespace {

template <class T, auto release, auto d2i>
Own<T, release> parse(std::string_view der) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(der.data());
    return Own<T, release>(d2i(nullptr, &bytes, std::ssize(der)));
}

void free_members(ASN1_SEQUENCE_ANY* members) {
    sk_ASN1_TYPE_pop_free(members, ASN1_TYPE_free);
}

void free_safes(STACK_OF(PKCS7) * safes) {
    sk_PKCS7_pop_free(safes, PKCS7_free);
}

void free_bags(STACK_OF(PKCS12_SAFEBAG) * bags) {
    sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
}

/// Given neither hint, OpenSSL 3.0 sets up every decoder that it has. Even with both, that takes longer than
/// the rest of loading a certificate, so the last decoder is kept. It is never freed, since it would outlive
/// OpenSSL.
tls::Ref<EVP_PKEY> decode_key(std::string_view der, const char* structure, const char* algorithm) {
    static std::mutex mutex;
    static std::string& kind = *new std::string;
    static OSSL_DECODER_CTX* decoder = nullptr;
    static EVP_PKEY* key = nullptr;

    const std::lock_guard lock(mutex);
    const std::string wanted = std::format("{} {}", structure, algorithm == nullptr ? "" : algorithm);
    if (std::exchange(kind, wanted) != wanted) {
        OSSL_DECODER_CTX_free(decoder);
        decoder = OSSL_DECODER_CTX_new_for_pkey(&key, "DER", structure, algorithm, EVP_PKEY_KEYPAIR, nullptr,
                                                nullptr);
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(der.data());
    size_t size = der.size();
    OSSL_DECODER_from_data(decoder, &bytes, &size);
    return tls::Ref<EVP_PKEY>(std::exchange(key, nullptr));
}

/// PKCS#8 version 2 appends the public key, which OpenSSL 3.0 refuses. Returns any other input unchanged.
std::string as_pkcs8_version_1(std::string_view der) {
    constexpr int required_members = 3;  // The version, the algorithm and the private key.
    const auto members = parse<ASN1_SEQUENCE_ANY, free_members, d2i_ASN1_SEQUENCE_ANY>(der);
    const auto member = [&](int index) { return sk_ASN1_TYPE_value(members.get(), index); };
    if (sk_ASN1_TYPE_num(members.get()) < required_members || ASN1_TYPE_get(member(0)) != V_ASN1_INTEGER ||
        ASN1_TYPE_get(member(1)) != V_ASN1_SEQUENCE || ASN1_INTEGER_get(member(0)->value.integer) != 1) {
        return std::string(der);
    }
    ASN1_INTEGER_set(member(0)->value.integer, 0);
    while (sk_ASN1_TYPE_num(members.get()) > required_members)
        ASN1_TYPE_free(sk_ASN1_TYPE_pop(members.get()));
    std::string encoded(std::max(i2d_ASN1_SEQUENCE_ANY(members.get(), nullptr), 0), '\0');
    auto* out = reinterpret_cast<uint8_t*>(encoded.data());
    i2d_ASN1_SEQUENCE_ANY(members.get(), &out);
    return encoded;
}

/// Takes PKCS#8, or the algorithm's own structure, whatever the label says: people edit labels.
tls::Ref<EVP_PKEY> decode_plain_key(std::string_view der, std::string_view label) {
    const std::string pkcs8 = as_pkcs8_version_1(der);
    if (const auto info =
            parse<PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free, d2i_PKCS8_PRIV_KEY_INFO>(pkcs8)) {
        const ASN1_OBJECT* algorithm = nullptr;
        PKCS8_pkey_get0(&algorithm, nullptr, nullptr, nullptr, info.get());
        std::array<char, 64> name{};
        OBJ_obj2txt(name.data(), name.size(), algorithm, 0);
        return decode_key(pkcs8, "PrivateKeyInfo", name.data());
    }
    auto key = decode_key(der, "type-specific", label.starts_with("EC ") ? "EC" : "RSA");
    return key ? std::move(key) : decode_key(der, "type-specific", nullptr);
}

/// Empties the error queue.
bool lacked_algorithm() {
    bool lacked = false;
    while (const unsigned long error = ERR_get_error()) {
        lacked = lacked || ERR_GET_REASON(error) == ERR_R_UNSUPPORTED;
    }
    return lacked;
}

bool load_legacy_provider() {
    static OSSL_PROVIDER* const provider = OSSL_PROVIDER_try_load(nullptr, "legacy", 1);
    return provider != nullptr;
}

Problem too_many_objects(const std::string& source, size_t most) {
    return {"too_many_objects", source,
            std::format("the file holds more than {} certificates and keys", most),
            "check that the path names the right file"};
}

class Decoder {
public:
    Decoder(const std::string& source, const DecodeOptions& options)
        : source_(source), options_(options), passphrase_(options.passphrase.value_or("")) {}

    std::optional<Problem> add(const Block& block) {
        if (block.label.empty()) return add_binary(block);
        if (block.label.ends_with("CERTIFICATE")) {
            if (keep(decode_certificate(block))) return std::nullopt;
            // Microsoft's CA gives PKCS#7 this label.
            if (!parse<PKCS7, PKCS7_free, d2i_PKCS7>(block.der)) return damaged(source_, block.label);
            decoded_.other = PEM_STRING_PKCS7;
        } else if (options_.keys && block.label.ends_with("PRIVATE KEY") &&
                   !block.label.starts_with("OPENSSH") && !block.label.starts_with("TSS2")) {
            return add_key(block, damaged(source_, block.label));
        } else {
            decoded_.other = block.label;
        }
        return std::nullopt;
    }

    Decoded take() { return std::move(decoded_); }

private:
    std::optional<Problem> add_binary(const Block& block) {
        decoded_.is_binary = true;
        if (keep(decode_certificate(block))) return std::nullopt;
        if (const auto archive = parse<PKCS12, PKCS12_free, d2i_PKCS12>(block.der)) {
            return unlock([&] { return open_archive(archive.get()); },
                          "openssl pkcs12 -legacy -nodes -in {} -out converted.pem");
        }
        if (parse<X509_REQ, X509_REQ_free, d2i_X509_REQ>(block.der)) {
            decoded_.other = PEM_STRING_X509_REQ;
        } else if (parse<PKCS7, PKCS7_free, d2i_PKCS7>(block.der)) {
            decoded_.other = PEM_STRING_PKCS7;
        } else if (options_.keys) {
            return add_key(block, unknown_format(source_));
        } else if (parse<X509_SIG, X509_SIG_free, d2i_X509_SIG>(block.der)) {
            decoded_.other = PEM_STRING_PKCS8;
        } else if (decode_plain_key(block.der, {})) {
            decoded_.other = PEM_STRING_PKCS8INF;
        } else {
            return unknown_format(source_);
        }
        return std::nullopt;
    }

    std::optional<Problem> add_key(const Block& block, Problem if_undecodable) {
        constexpr auto convert = "openssl pkey -provider legacy -provider default -in {} -out converted.key";
        if (block.headers.contains("ENCRYPTED")) {
            return unlock([&] { return open_traditional_key(block); }, convert);
        }
        if (const auto sealed = parse<X509_SIG, X509_SIG_free, d2i_X509_SIG>(block.der)) {
            return unlock([&] { return open_pkcs8_key(sealed.get(), passphrase_.c_str()); }, convert);
        }
        if (keep(decode_plain_key(block.der, block.label))) return std::nullopt;
        return if_undecodable;
    }

    /// Runs `open`, and again with OpenSSL's legacy ciphers if it needs them.
    template <class Open>
    std::optional<Problem> unlock(const Open& open, std::string_view converting_command) {
        ERR_clear_error();
        if (open()) return std::nullopt;
        if (lacked_algorithm()) {
            if (!load_legacy_provider()) {
                return Problem{"legacy_cipher", source_,
                               "it is encrypted with an old cipher, and OpenSSL's legacy provider is absent",
                               conversion(converting_command, source_)};
            }
            if (open()) return std::nullopt;
        }
        if (!options_.passphrase) {
            return Problem{"passphrase_needed", source_, "it is encrypted, and no passphrase is given",
                           "set key-passphrase-file"};
        }
        std::string why = "the passphrase does not decrypt it";
        if (passphrase_.empty()) why = "it is encrypted, and the passphrase is empty";
        if (trim(passphrase_) != passphrase_) why += " (the white space around the passphrase counts)";
        return Problem{"passphrase_wrong", source_, why,
                       "put the right passphrase on the first line of key-passphrase-file"};
    }

    /// PKCS12_parse() would give only the first key.
    bool open_archive(PKCS12* archive) {
        const char* passphrase = passphrase_.c_str();
        const bool has_mac = PKCS12_mac_present(archive) == 1;
        // PKCS#12 derives different keys from an empty passphrase and from none.
        if (passphrase_.empty() && (!has_mac || PKCS12_verify_mac(archive, nullptr, 0) == 1)) {
            passphrase = nullptr;
        } else if (has_mac && PKCS12_verify_mac(archive, passphrase, -1) != 1) {
            return false;
        }

        const size_t certificates_before = decoded_.certificates.size();
        const size_t keys_before = decoded_.keys.size();
        if (open_safes(archive, passphrase)) return true;
        decoded_.certificates.resize(certificates_before);
        decoded_.keys.resize(keys_before);
        return false;
    }

    bool open_safes(const PKCS12* archive, const char* passphrase) {
        const Own<STACK_OF(PKCS7), free_safes> safes(PKCS12_unpack_authsafes(archive));
        for (int i = 0; i < sk_PKCS7_num(safes.get()); ++i) {
            PKCS7* const safe = sk_PKCS7_value(safes.get(), i);
            if (!PKCS7_type_is_data(safe) && !PKCS7_type_is_encrypted(safe)) continue;
            const Own<STACK_OF(PKCS12_SAFEBAG), free_bags> bags(
                PKCS7_type_is_data(safe) ? PKCS12_unpack_p7data(safe)
                                         : PKCS12_unpack_p7encdata(safe, passphrase, -1));
            if (!bags || !open_bags(bags.get(), passphrase)) return false;
        }
        return safes != nullptr;
    }

    bool open_bags(const STACK_OF(PKCS12_SAFEBAG) * bags, const char* passphrase) {
        // Each key costs a key derivation, so those past the limit are left unread.
        for (int i = 0; i < sk_PKCS12_SAFEBAG_num(bags) && decoded_.keys.size() <= options_.max_objects;
             ++i) {
            if (!open_bag(sk_PKCS12_SAFEBAG_value(bags, i), passphrase)) return false;
        }
        return true;
    }

    bool open_bag(const PKCS12_SAFEBAG* bag, const char* passphrase) {
        switch (PKCS12_SAFEBAG_get_nid(bag)) {
            case NID_keyBag: return keep(tls::Ref<EVP_PKEY>(EVP_PKCS82PKEY(PKCS12_SAFEBAG_get0_p8inf(bag))));
            case NID_pkcs8ShroudedKeyBag: return open_pkcs8_key(PKCS12_SAFEBAG_get0_pkcs8(bag), passphrase);
            case NID_certBag:
                return PKCS12_SAFEBAG_get_bag_nid(bag) != NID_x509Certificate ||
                       keep(tls::Ref<X509>(PKCS12_SAFEBAG_get1_cert(bag)));
            case NID_safeContentsBag: return open_bags(PKCS12_SAFEBAG_get0_safes(bag), passphrase);
            default: return true;
        }
    }

    /// PKCS8_decrypt() would take a version 2 key for a wrong passphrase.
    bool open_pkcs8_key(const X509_SIG* sealed, const char* passphrase) {
        const X509_ALGOR* algorithm = nullptr;
        const ASN1_OCTET_STRING* encrypted = nullptr;
        X509_SIG_get0(sealed, &algorithm, &encrypted);
        uint8_t* der = nullptr;
        int size = 0;
        if (PKCS12_pbe_crypt(algorithm, passphrase, -1, ASN1_STRING_get0_data(encrypted),
                             ASN1_STRING_length(encrypted), &der, &size, 0) == nullptr) {
            return false;
        }
        const bool opened =
            keep(decode_plain_key({reinterpret_cast<char*>(der), static_cast<size_t>(size)}, {}));
        OPENSSL_clear_free(der, size);
        return opened;
    }

    bool open_traditional_key(Block block) {
        EVP_CIPHER_INFO cipher{};
        long size = std::ssize(block.der);
        // Handed a passphrase, even an empty one, the default callback does not prompt.
        return PEM_get_EVP_CIPHER_INFO(block.headers.data(), &cipher) == 1 &&
               PEM_do_header(&cipher, reinterpret_cast<uint8_t*>(block.der.data()), &size, PEM_def_callback,
                             passphrase_.data()) == 1 &&
               keep(decode_plain_key(block.der.substr(0, size), block.label));
    }

    bool keep(tls::Ref<X509> certificate) {
        if (!certificate) return false;
        decoded_.certificates.push_back(std::move(certificate));
        return true;
    }

    bool keep(tls::Ref<EVP_PKEY> key) {
        if (!key) return false;
        decoded_.keys.push_back(std::move(key));
        return true;
    }

    const std::string& source_;
    const DecodeOptions& options_;
    std::string passphrase_;
    Decoded decoded_;
};

}  // namespace

Result<Decoded> decode(std::string_view bytes, const std::string& source, const DecodeOptions& options) {
    const auto blocks = split_blocks(bytes, source);
    if (!blocks) return blocks.problem();
    if (blocks->size() > options.max_objects) return too_many_objects(source, options.max_objects);
    Decoder decoder(source, options);
    for (const Block& block : *blocks) {
        auto problem = decoder.add(block);
        ERR_clear_error();
        if (problem) return std::move(*problem);
    }
    Decoded decoded = decoder.take();
    if (decoded.keys.size() > options.max_objects) return too_many_objects(source, options.max_objects);
    return decoded;
}

tls::Ref<X509> decode_certificate(const Block& block) {
    return tls::Ref<X509>(parse<X509, X509_free, d2i_X509>(block.der).release());
}

Problem no_certificate(const Decoded& decoded, const std::string& source) {
    if (decoded.other == PEM_STRING_PKCS7) {
        return {
            "no_certificate", source, "the file is PKCS#7",
            conversion(decoded.is_binary ? "openssl pkcs7 -print_certs -inform DER -in {} -out converted.pem"
                                         : "openssl pkcs7 -print_certs -in {} -out converted.pem",
                       source)};
    }
    return {"no_certificate", source,
            decoded.other.empty()
                ? "the file holds no certificate"
                : std::format("the file holds a {:.40} block and no certificate", decoded.other),
            "check that the path names the right file"};
}

}  // namespace hookgate::certs
