#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/certs/x509.h"
#include "hookgate/config/settings.h"

namespace hookgate::certs {

/// Certificates with a key for at least one of them: decoded, but not validated. Immutable.
struct Pair {
    struct Leaf {
        X509* certificate;       ///< One of `certificates`.
        tls::Ref<EVP_PKEY> key;  ///< Null for a certificate that hookgate only validates.
    };

    std::string source;  ///< The certificate file.
    Certificates certificates;
    std::vector<Leaf> leaves;  ///< The likeliest first. A file may hold a certificate and its renewal.
};
using SharedPair = std::shared_ptr<const Pair>;

/// What a site's files held at one moment.
struct OnDisk {
    Result<SharedPair> pair;
    std::optional<Summary> summary;  ///< There even without a key, if a certificate could be read.
};

/// The files that make up a pair, each once. Other sources have none.
std::vector<std::string> pair_paths(const config::Certificate& settings);

/// What a server has presented, as DER end to end. Callers take the first for the leaf, and refuse the whole
/// for a fault in any.
OnDisk load_chain(std::string_view der, const std::string& source);

/// The tls.crt and tls.key of the Secret that `source` names, as load_pair() takes them.
std::vector<Result<std::string>> pair_in(const Files& secret, const std::string& source);

/// Takes the contents of pair_paths(), in the same order. Slow: call it off the loop.
/// Problem codes: those of read_file() and decode(), and no_certificate, signing_request, no_key,
/// key_mismatch, key_damaged.
OnDisk load_pair(const config::Certificate& settings, const std::vector<Result<std::string>>& files);

}  // namespace hookgate::certs
