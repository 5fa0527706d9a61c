#include <unistd.h>

#include <csignal>
#include <format>
#include <nlohmann/json.hpp>

#include "hookgate/app/commands.h"
#include "hookgate/app/probe_client.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

std::string program_of(const std::string& process) {
    const Result<std::string> name = read_file(std::format("/proc/{}/comm", process), 1 * KiB);
    return name ? *name : "";
}

}  // namespace

// The probe port only says which process to signal. It changes nothing, and the kernel decides who may.
Exit drain(const config::Settings& settings) {
    const std::string where = settings.probe_listen.text();
    const Result<upstream::Fetch::Reply> reply = ask_proxy(settings.probe_listen, "/status");
    if (!reply) return fail(reply.problem());
    nlohmann::json status = nlohmann::json::parse(reply->body, nullptr, false);
    const pid_t pid =
        status.is_object() && status["pid"].is_number_integer() ? status["pid"].get<pid_t>() : 0;

    // In another container, that number is some other process.
    if (pid <= 0 || pid == getpid() || program_of(std::to_string(pid)) != program_of("self")) {
        return fail({"", where, "what answers there is not a hookgate among the processes here",
                     "run this in the proxy's own container, with its --probe-listen or --config"});
    }
    if (kill(pid, SIGTERM) == 0) return Exit::fine;
    return fail({"", where, std::format("cannot signal process {}: {}", pid, errno_text(errno)),
                 "run this as the proxy's user"});
}

}  // namespace hookgate::app
