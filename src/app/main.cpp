
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <format>

#include "hookgate/app/commands.h"
#include "hookgate/app/predecessor.h"
#include "hookgate/base/text.h"
#include "hookgate/tls/openssl.h"

namespace hookgate::app {
namespace {

Exit run(int argc, const char* const* argv) {
    setenv("UV_THREADPOOL_SIZE", "2", 0);  // One for DNS, and one for files.
    tls::initialise();
    Descriptor predecessor = Predecessor::connect();
    const auto refuse = [&](const Problem& problem) {
        Predecessor::refuse(predecessor, problem);
        return fail(problem, Exit::wrong_settings);
    };
    const Result<config::Invocation> invocation = config::parse_command_line(argc, argv);
    if (!invocation) return refuse(invocation.problem());
    if (invocation->command == config::Command::help || invocation->command == config::Command::version) {
        const bool help = invocation->command == config::Command::help;
        write_text(help ? invocation->help : long_version());
        return Exit::fine;
    }

    // Neither a closed stderr, a log file at its size limit nor logrotate's signal may end the proxy. SIGUSR2
    // gets its handler later.
    if (invocation->command == config::Command::serve) {
        for (const int number : {SIGPIPE, SIGXFSZ, SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
    }
    if (invocation->command == config::Command::spool) return spool_command(*invocation);
    Result<config::Settings> settings = config::load_settings(*invocation);
    if (!settings) return refuse(settings.problem());
    if (invocation->command == config::Command::check) return check(*invocation, *settings);
    if (invocation->command == config::Command::status) return status(*invocation, *settings);
    if (invocation->command == config::Command::drain) return drain(*settings);
    return serve(*invocation, std::move(*settings), std::move(predecessor));
}

/// A report that was lost must not pass for a good one.
Exit flushed(Exit exit) {
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return exit;
    write_text(std::format("hookgate: cannot write to stdout: {}\n", errno_text(errno)), stderr);
    return Exit::failed;
}

}  // namespace
}  // namespace hookgate::app

// NOLINTNEXTLINE(bugprone-exception-escape): what arrives here is a fault of ours, and should crash.
int main(int argc, char** argv) {
    return static_cast<int>(hookgate::app::flushed(hookgate::app::run(argc, argv)));
}
