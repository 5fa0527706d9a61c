#pragma once

#include <string>
#include <string_view>

#include "hookgate/base/file.h"
#include "hookgate/config/command_line.h"

namespace hookgate::app {

enum class Exit { fine = 0, failed = 1, wrong_settings = 2 };

/// Prints the problem, and returns `exit`.
Exit fail(const Problem& problem, Exit exit = Exit::failed);

/// `predecessor` is the channel to the process that this one is to replace, or empty.
Exit serve(const config::Invocation& invocation, config::Settings settings, Descriptor predecessor);
Exit check(const config::Invocation& invocation, const config::Settings& settings);
Exit status(const config::Invocation& invocation, const config::Settings& settings);
Exit drain(const config::Settings& settings);
Exit spool_command(const config::Invocation& invocation);

std::string_view version();
/// With the version of each library.
std::string long_version();

}  // namespace hookgate::app
