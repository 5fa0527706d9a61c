#include "hookgate/app/probe_client.h"

namespace hookgate::app {
namespace {

constexpr Duration time_to_answer{3000};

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

}  // namespace

Result<upstream::Fetch::Reply> ask_proxy(const config::ListenAddress& listen, std::string path) {
    upstream::Fetch::Reply answer = upstream::fetch_now(destination_of(listen), {.method = "GET",
                                                                                 .target = std::move(path),
                                                                                 .host = "localhost",
                                                                                 .timeout = time_to_answer,
                                                                                 .body_kept = 64 * MiB});
    if (!answer.failure) return answer;
    return Problem{"", listen.text(), "no proxy answers: " + answer.failure->why,
                   "start hookgate, or name its port with --probe-listen or --config"};
}

}  // namespace hookgate::app
