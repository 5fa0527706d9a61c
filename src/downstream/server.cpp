#include "hookgate/downstream/server.h"

#include "hookgate/downstream/connection.h"

namespace hookgate::downstream {
namespace {

using namespace std::chrono_literals;

constexpr Duration parting_time = 500ms;
constexpr Duration notice_time = 1s;
constexpr Duration linger_time = 2s;

/// Most snapshots carry only news of a backend, which concerns no connection.
bool concerns_connections(const proxy::Snapshot& before, const proxy::Snapshot& after) {
    const auto same_trust = [](const auto& a, const auto& b) { return a->client_trust == b->client_trust; };
    return before.settings != after.settings || before.phase != after.phase ||
           !std::equal(before.sites.begin(), before.sites.end(), after.sites.begin(), after.sites.end(),
                       same_trust);
}

}  // namespace

Server::Server(proxy::Context& its_context)
    : context(its_context),
      head_timeouts(context.loop, {}),
      idle_timeouts(context.loop, {}),
      parting_timeouts(context.loop, parting_time),
      notice_timeouts(context.loop, notice_time),
      linger_timeouts(context.loop, linger_time) {
    on_snapshot();
}

Server::~Server() {
    while (!connections_.empty()) connections_.front()->abort();
}

void Server::adopt(Descriptor socket, const Ip& peer) {
    const auto place = connections_.emplace(connections_.end());
    *place = net::make_owned<Connection>(*this, place, std::move(socket), peer);
}

void Server::on_snapshot() {
    const bool concerned = concerns_connections(seen_, context.snapshot());
    seen_ = context.snapshot();
    seen_.listener.reset();
    if (!concerned) return;

    head_timeouts.set_length(context.settings().timeouts.head);
    idle_timeouts.set_length(context.settings().timeouts.idle);
    for (auto next = connections_.begin(); next != connections_.end();) (*next++)->on_snapshot();
}

}  // namespace hookgate::downstream
