
// The umbrella header is the only one that works alone in every release of CLI11.
#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <format>

#include "hookgate/app/commands.h"
#include "hookgate/base/text.h"
#include "hookgate/kubectl/check.h"
#include "hookgate/kubectl/inject.h"

namespace hookgate::kubectl {
namespace {

constexpr int wrong_usage = 2;

void add_inject(CLI::App& app, InjectOptions& options, int& exit) {
    CLI::App& command =
        *app.add_subcommand("inject", "Add hookgate to each webhook in the manifests on stdin");
    command.add_option("--image", options.image, "The image of hookgate")->type_name("IMAGE")->required();
    command
        .add_option("-n,--namespace", options.kube_namespace,
                    "Where the objects that name no namespace will go")
        ->type_name("NAME");
    command.add_flag("--issue", options.issue, "Make the certificate, for a webhook that serves plain HTTP");
    command.add_flag("--keep-services", options.keep_services,
                     "Leave the Services as they are: the first of two passes over a running installation");
    command
        .add_option("--set", options.assignments, "Override a choice, as the annotation hookgate/KEY does")
        ->type_name("[WORKLOAD:]KEY=VALUE")
        ->allow_extra_args(false);
    command.footer(R"(Keys:
  mode          auto, secret, passthrough, issue or skip
  cert-secret   The Secret that holds the certificate
  container     The webhook's container
  webhook-port  The port to stand before, if the pod serves webhooks on several
  ports         hookgate's own two ports, as in 7443,7080
  options       More flags for hookgate, as in "--access-log --hold=5s"

Example:
  kubectl kustomize . | kubectl hookgate inject --image registry.example.com/hookgate:1 | kubectl apply -f -)");
    command.callback([&] { exit = inject(options); });
}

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
    app.set_version_flag("--version", std::format("kubectl-hookgate {}", app::version()));
    app.require_subcommand(1);

    int exit = 0;  // Each command's callback sets it.
    InjectOptions inject_options;
    add_inject(app, inject_options, exit);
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

int main(int argc, char** argv) try {
    const int exit = hookgate::kubectl::run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return exit;
    hookgate::write_text(
        std::format("kubectl-hookgate: cannot write to stdout: {}\n", hookgate::errno_text(errno)), stderr);
    return 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "kubectl-hookgate: %s\n", error.what());
    return 1;
}
