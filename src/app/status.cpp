#include <cstdio>
#include <thread>
#include <utility>

#include "hookgate/app/commands.h"
#include "hookgate/app/probe_client.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_between_tries = 50ms;

}  // namespace

Exit status(const config::Invocation& invocation, const config::Settings& settings) {
    const auto deadline = std::chrono::steady_clock::now() + invocation.wait;
    const std::string path = invocation.site.empty() ? "/readyz" : "/readyz/" + invocation.site;
    const auto is_ready = [](const Result<upstream::Fetch::Reply>& reply) {
        return reply && reply->status == 200 && reply->body == "ready\n";
    };

    Result<upstream::Fetch::Reply> reply = ask_proxy(settings.probe_listen, path);
    while (!is_ready(reply) && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(time_between_tries);
        reply = ask_proxy(settings.probe_listen, path);
    }
    bool ready = is_ready(reply);
    // The JSON and the exit code must agree, so it is fetched again if the verdict changed meanwhile.
    for (bool has_changed = invocation.json; has_changed && reply;) {
        reply = ask_proxy(settings.probe_listen, "/status");
        const bool was_ready = std::exchange(ready, is_ready(ask_proxy(settings.probe_listen, path)));
        has_changed = ready != was_ready;
    }

    if (!reply) return fail(reply.problem());
    if (!ready && !invocation.json) std::puts("not ready");
    for (std::string_view lines = reply->body; !lines.empty();)
        std::puts(printable(take_until(lines, '\n')).c_str());
    return ready ? Exit::fine : Exit::failed;
}

}  // namespace hookgate::app
