#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/config/settings.h"

namespace hookgate::config {

enum class Command { serve, check, status, drain, spool, help, version };

/// What follows `hookgate spool`.
struct SpoolCommand {
    enum class Verb { list, show, retry, drop };

    Verb verb = Verb::list;
    std::vector<int64_t> ids;
    std::string parked;  ///< A cause, or "all".
    bool body = false;
};

/// The command line, understood but not yet merged with the file, so that a reload can merge it again.
struct Invocation {
    Command command = Command::serve;
    std::string help;                                       ///< The text to print, for Command::help.
    std::string file;                                       ///< --config, as an absolute path.
    std::map<std::string, std::vector<std::string>> flags;  ///< Options by name, as typed.
    bool json = false;                                      ///< check, status and spool
    Duration wait{0};                                       ///< status
    std::string site;                                       ///< status, and spool retry
    SpoolCommand spool;
    std::vector<std::string> words;  ///< The whole of it as typed, the program included.
};

Result<Invocation> parse_command_line(int argc, const char* const* argv);

/// Reads the file, lays the flags over it and checks the whole. `check` needs no backend, and `status`
/// and `drain` need no site.
Result<Settings> load_settings(const Invocation& invocation);

/// The same, with `toml` standing for the content of `invocation.file`, which is not read.
Result<Settings> load_settings(const Invocation& invocation, std::string_view toml);

}  // namespace hookgate::config
