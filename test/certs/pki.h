#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hookgate/certs/validation.h"

/// Certificates and their files, made to order.
namespace hookgate::test {

using namespace std::chrono_literals;
using Key = std::shared_ptr<EVP_PKEY>;

/// "P-256" or another curve, "ED25519", "ED448", or "RSA" and a number of bits.
Key make_key(const std::string& kind = "P-256");

struct Issued {
    std::shared_ptr<X509> certificate;
    Key key;

    std::string pem() const;
    std::string der() const;
    std::string request_pem() const;
    /// `format` is "PEM" or "DER"; `structure` is "PrivateKeyInfo" or "type-specific".
    std::string key_file(const char* format = "PEM", const char* structure = "PrivateKeyInfo",
                         const std::string& passphrase = "") const;
    std::string pkcs12(const Issued& issuer, const char* passphrase, int cipher_nid = 0) const;
    std::string fingerprint() const;
};

struct Order {
    std::string name = "hook";
    /// As in openssl.cnf. They replace the usual ones of the same name, and an empty value removes one.
    std::vector<std::pair<std::string, std::string>> extensions;
    Key key = make_key();
    std::chrono::seconds from = -1h;  ///< Relative to now.
    std::chrono::seconds until = 24h;
    const char* digest = "SHA256";
    long serial = 1;
};

/// With no issuer, they sign themselves. A leaf covers "localhost".
Issued make_ca(const Issued* issuer, const Order& order);
Issued make_leaf(const Issued* issuer, const Order& order = {});

/// The usual three.
struct Chain {
    Issued root = make_ca(nullptr, {.name = "root"});
    Issued middle = make_ca(&root, {.name = "middle"});
    Issued leaf = make_leaf(&middle);

    std::string pem() const { return leaf.pem() + middle.pem(); }
};

certs::SharedBundle bundle_of(const std::string& pem);

/// Loads files from memory. An empty passphrase means no passphrase file.
Result<certs::SharedPair> pair_of(const std::string& cert, const std::string& key,
                                  const std::string& passphrase = "");

/// The problem's code, or "ok".
template <class T>
std::string outcome(const Result<T>& result) {
    return result ? "ok" : result.problem().code;
}

}  // namespace hookgate::test
