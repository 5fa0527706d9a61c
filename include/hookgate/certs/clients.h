#pragma once

#include <string>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/certs/bundle.h"

namespace hookgate::certs {

/// Validates a caller's certificate, now. Gives the name by which the backend will know the caller: the entry
/// of `allowed` that matched or, where any name is allowed, its first SAN or else its common name.
/// The name is not escaped. Problem codes: client_untrusted, client_not_allowed.
Result<std::string> validate_client(X509* leaf, const std::vector<X509*>& intermediates, const Bundle& trust,
                                    const std::vector<std::string>& allowed);

}  // namespace hookgate::certs
