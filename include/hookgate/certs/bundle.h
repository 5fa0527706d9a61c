#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/tls/openssl.h"

namespace hookgate::certs {

/// Trust anchors. Immutable, so threads share it. Verify with X509_V_FLAG_PARTIAL_CHAIN, which the store
/// has set: as in Go, any member is an anchor.
struct Bundle {
    std::string source;  ///< The file or object that it came from, for messages.
    tls::Ref<X509_STORE> store;
    size_t size = 0;  ///< How many anchors it has.
};
using SharedBundle = std::shared_ptr<const Bundle>;

/// Slow for a large bundle: call it off the loop.
Result<SharedBundle> parse_bundle(std::string_view bytes, const std::string& source);

/// Trusts what a Go program, such as the API server, would make of the same bytes: no more and no less.
Result<SharedBundle> parse_bundle_as_go(std::string_view bytes, const std::string& source);

/// Trusts what either does. It is one of the two, `a` for choice, if that has every anchor of the other.
SharedBundle joined(const SharedBundle& a, const SharedBundle& b);

/// All its anchors, which it keeps alive.
std::vector<X509*> anchors_of(const Bundle& bundle);

/// The anchors with this subject, the longest lasting first. The store keeps them alive.
std::vector<X509*> anchors_named(X509_STORE* store, const X509_NAME* subject);

/// The system's roots. Slow: call it off the loop.
Result<SharedBundle> system_bundle();

}  // namespace hookgate::certs
