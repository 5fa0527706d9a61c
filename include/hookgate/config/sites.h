#pragma once

#include <vector>

#include "hookgate/config/command_line.h"
#include "hookgate/config/document.h"

namespace hookgate::config {

/// Completes each site, and checks the rules that span several options. `process` holds the other settings.
Result<std::vector<Site>> build_sites(const std::vector<Section>& sections, const Settings& process,
                                      Command command);

/// Fills in the paths and backends of the site in `draft`, which has the site's section applied.
std::optional<Problem> build_paths(const Section& section, Draft& draft, const Settings& process,
                                   Command command);

/// Checks one backend by itself, and completes it. With `needs_a_check`, something must tell when it is
/// ready.
std::optional<Problem> complete_backend(const Section& section, Backend& backend, const Settings& process,
                                        bool needs_a_check);

/// For a list of those who may call.
std::optional<Problem> check_not_empty(const Section& section, std::string_view name);

}  // namespace hookgate::config
