#include <fmt/core.h>

// The umbrella header is the only one that works alone in every release of CLI11.
#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>

#include "hookgate/app/commands.h"
#include "hookgate/base/text.h"
#include "hookgate/kubectl/check.h"

namespace hookgate::kubectl {
namespace {

constexpr int wrong_usage = 2;

void add_check(CLI::App& app, CheckOptions& options, int& exit) {
    CLI::App& command =
        *app.add_subcommand("check", "Show whether the API server can call each webhook of the cluster");
    command.add_flag("--json", options.json, "Print the report as JSON");
    command.allow_extras();
    command.footer("Other flags, such as --context and --kubeconfig, go to kubectl.");
    command.callback([&] {
        options.kubectl_flags = command.remaining();
        exit = check(options);
    });
}

int run(int argc, const char* const* argv) {
    CLI::App app("Puts hookgate in front of Kubernetes webhooks.", "kubectl-hookgate");
    app.set_version_flag("--version", fmt::format("kubectl-hookgate {}", app::version()));
    app.require_subcommand(1);

    int exit = 0;  // Each command's callback sets it.
    CheckOptions check_options;
    add_check(app, check_options, exit);

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : wrong_usage;
    }
    return exit;
}

}  // namespace
}  // namespace hookgate::kubectl

int main(int argc, char** argv) {
    const int exit = hookgate::kubectl::run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return exit;
    fmt::print(stderr, "kubectl-hookgate: cannot write to stdout: {}\n", hookgate::errno_text(errno));
    return 1;
}
