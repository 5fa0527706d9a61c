#pragma once

#include "hookgate/config/document.h"

namespace hookgate::config {

/// Checks that the site names exactly one source for its certificate, and fills in what follows from that.
/// `is_partial_check` lets `hookgate check` be given a certificate without a key, or a backend alone.
std::optional<Problem> complete_certificate(const Section& section, Draft& draft, const Cluster& cluster,
                                            bool is_partial_check);

}  // namespace hookgate::config
