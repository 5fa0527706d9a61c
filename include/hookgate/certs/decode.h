#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/certs/blocks.h"
#include "hookgate/certs/x509.h"

namespace hookgate::certs {

/// What a file holds.
struct Decoded {
    Certificates certificates;
    std::vector<tls::Ref<EVP_PKEY>> keys;
    std::string other;  ///< The PEM label of something that was passed over.
    bool is_binary = false;
};

struct DecodeOptions {
    bool keys =
        false;  ///< Keys are slow to decode, and may be locked, so they are passed over unless wanted.
    size_t max_objects = 0;
    std::optional<std::string> passphrase;
};

/// Decodes PEM, DER or PKCS#12, and never prompts. Problem codes: those of split_blocks(), and
/// too_many_objects, passphrase_needed, passphrase_wrong, legacy_cipher.
Result<Decoded> decode(std::string_view bytes, const std::string& source, const DecodeOptions& options);

/// Null if the block is no certificate.
tls::Ref<X509> decode_certificate(const Block& block);

/// Explains a file that should hold certificates and does not.
Problem no_certificate(const Decoded& decoded, const std::string& source);

}  // namespace hookgate::certs
