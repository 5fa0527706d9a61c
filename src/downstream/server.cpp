#include "hookgate/downstream/server.h"

#include "hookgate/downstream/connection.h"

namespace hookgate::downstream {
namespace {

using namespace std::chrono_literals;

constexpr Duration parting_time = 500ms;
constexpr Duration closing_time = 2s;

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
      handshakes(context.loop),
      opening_waits(context.loop, {}),
      idle_waits(context.loop, {}),
      parting_waits(context.loop, parting_time),
      closing_waits(context.loop, closing_time) {
    on_snapshot();
}

Server::~Server() {
    while (!connections_.empty()) connections_.front()->abort();
}

Descriptor Server::adopt(Descriptor socket, const Ip& peer) {
    if (static_cast<size_t>(context.totals.connections.value()) > context.snapshot().max_connections) {
        context.totals.hit(proxy::Limit::connections);
        if (!make_room()) return socket;
    }
    ++size_;
    const auto place = connections_.emplace(connections_.end());
    *place = net::make_owned<Connection>(*this, place, std::move(socket), peer);
    return {};
}

/// Whoever has the least claim goes first. A call that awaits its reply never does.
bool Server::make_room() {
    const size_t before = connections_.size();
    constexpr Duration stalled = proxy::patience_under_pressure;
    // Once only, since the connection may carry other calls, and stay.
    auto turn_one_away = [&, tried = false]() mutable {
        return !std::exchange(tried, true) && context.shorten_longest_queue(proxy::Limit::connections);
    };
    while (connections_.size() == before) {
        const bool found = closing_waits.expire_oldest(0ms) || opening_waits.expire_oldest(stalled) ||
                           idle_waits.expire_oldest(stalled) ||
                           context.collecting_waits.expire_oldest(stalled) ||
                           context.caller_waits.expire_oldest(stalled) || turn_one_away() ||
                           opening_waits.expire_oldest(0ms) || idle_waits.expire_oldest(0ms);
        if (!found) return false;
        // Its last words go out now, or it could not close, and the next would be ended as well.
        context.loop.run_deferred();
    }
    return true;
}

void Server::on_snapshot() {
    const bool concerned = concerns_connections(seen_, context.snapshot());
    seen_ = context.snapshot();
    seen_.listener.reset();
    if (!concerned) return;

    opening_waits.set_length(context.settings().timeouts.head);
    handshakes.set_longest_wait(context.settings().timeouts.head / 2);
    idle_waits.set_length(context.settings().timeouts.idle);
    for (auto next = connections_.begin(); next != connections_.end();) (*next++)->reconsider();
}

}  // namespace hookgate::downstream
