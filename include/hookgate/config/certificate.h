#pragma once

#include "hookgate/config/document.h"

namespace hookgate::config {

/// Checks that the site names exactly one source for its certificate, and fills in what follows from that.
std::optional<Problem> complete_certificate(const Section& section, Site& site, const Cluster& cluster);

}  // namespace hookgate::config
