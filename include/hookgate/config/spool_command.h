#pragma once

#include "hookgate/config/command_line.h"

namespace hookgate::config {

/// `words` are those after "spool". `selects_parked` says whether --parked is given.
Result<SpoolCommand> parse_spool_command(const std::vector<std::string>& words, bool selects_parked);

}  // namespace hookgate::config
