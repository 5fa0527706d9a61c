#include <fmt/core.h>

#include <cstdio>
#include <thread>

#include "hookgate/app/commands.h"
#include "hookgate/base/text.h"
#include "hookgate/upstream/fetch.h"

namespace hookgate::app {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_answer = 3s;
constexpr Duration time_between_tries = 50ms;

/// A proxy that listens on every address is asked on loopback.
upstream::Destination destination_of(const config::ListenAddress& listen) {
    if (listen.ip && listen.ip != Ip::parse("0.0.0.0") && listen.ip != Ip::parse("::")) {
        return {{net::Address::of(*listen.ip, listen.port)}};
    }
    upstream::Destination destination;
    for (const char* const loopback : {"127.0.0.1", "::1"}) {
        destination.addresses.push_back(net::Address::of(Ip::parse(loopback).value_or(Ip()), listen.port));
    }
    return destination;
}

upstream::Fetch::Reply ask(const config::ListenAddress& listen, std::string path) {
    net::Loop loop;
    upstream::Fetch::Reply answer;
    const auto fetch = net::make_owned<upstream::Fetch>(loop, destination_of(listen),
                                                        upstream::Fetch::Request{.method = "GET",
                                                                                 .target = std::move(path),
                                                                                 .host = "localhost",
                                                                                 .timeout = time_to_answer,
                                                                                 .body_kept = 64 * MiB},
                                                        [&](upstream::Fetch::Reply reply) {
                                                            answer = std::move(reply);
                                                            loop.stop();
                                                        });
    loop.run();
    return answer;
}

}  // namespace

Exit status(const config::Invocation& invocation, const config::Settings& settings) {
    const auto deadline = std::chrono::steady_clock::now() + invocation.wait;
    const std::string path = invocation.site.empty() ? "/readyz" : "/readyz/" + invocation.site;
    const auto is_ready = [](const upstream::Fetch::Reply& reply) {
        return reply.status == 200 && reply.body == "ready\n";
    };

    upstream::Fetch::Reply reply = ask(settings.probe_listen, path);
    while (!is_ready(reply) && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(time_between_tries);
        reply = ask(settings.probe_listen, path);
    }
    const bool ready = is_ready(reply);
    if (invocation.json && !reply.failure) reply = ask(settings.probe_listen, "/status");

    if (reply.failure) {
        const Problem problem{"", settings.probe_listen.text(), "no proxy answers: " + reply.failure->why,
                              "start hookgate, or name its port with --probe-listen or --config"};
        fmt::print(stderr, "hookgate: {}\n", problem.text());
        return Exit::failed;
    }
    if (!ready && !invocation.json) std::puts("not ready");
    for (std::string_view lines = reply.body; !lines.empty();)
        std::puts(printable(take_until(lines, '\n')).c_str());
    return ready ? Exit::fine : Exit::failed;
}

}  // namespace hookgate::app
