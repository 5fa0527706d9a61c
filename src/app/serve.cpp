#include "hookgate/app/commands.h"
#include "hookgate/app/supervisor.h"
#include "hookgate/base/log.h"
#include "hookgate/base/memory.h"

namespace hookgate::app {
namespace {

/// Empty, with the reason logged, if either port cannot be had.
Descriptor open_probe_port(const config::Settings& settings) {
    const auto refuse = [](std::string_view setting, const Problem& problem) {
        log::error("cannot start", {{"setting", setting}, {"reason", problem.text()}});
        return Descriptor();
    };
    // The TLS port opens only when the gate does, but one that can never open is better reported now.
    if (const Result<Descriptor> trial = net::bind_port(settings.listen.ip, settings.listen.port); !trial)
        return refuse("listen", trial.problem());
    Result<Descriptor> socket = net::listen_on(settings.probe_listen.ip, settings.probe_listen.port);
    return socket ? std::move(*socket) : refuse("probe-listen", socket.problem());
}

}  // namespace

Exit serve(const config::Invocation& invocation, config::Settings settings, Descriptor predecessor) {
    const Resources resources = Resources::discover();
    memory::configure(resources.workers(settings));
    log::set_format(settings.log_format);
    const log::Writer writer;

    if (const std::optional<Problem> problem = find_unusable_spool(settings)) {
        Predecessor::refuse(predecessor, *problem);
        log::error("cannot start", {{"setting", "spool"}, {"reason", problem->text()}});
        return Exit::failed;
    }
    Descriptor probe_socket = predecessor ? Descriptor() : open_probe_port(settings);
    if (!predecessor && !probe_socket) return Exit::failed;
    Supervisor supervisor(invocation, std::move(settings), resources, std::move(probe_socket),
                          std::move(predecessor));
    return supervisor.run() ? Exit::fine : Exit::failed;
}

}  // namespace hookgate::app
