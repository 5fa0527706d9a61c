#include "hookgate/upstream/host_watch.h"

#include "hookgate/base/text.h"

namespace hookgate::upstream {
namespace {

/// getaddrinfo does not tell a record's time to live. This is the one that Kubernetes gives its own.
constexpr Duration look_up_interval{5000};
/// Each address is checked every second.
constexpr size_t most_addresses = 64;

}  // namespace

HostWatch::HostWatch(net::Loop& loop, const config::Url& url, net::Callback on_change)
    : on_change_(std::move(on_change)),
      resolver_(loop, url, [this] { on_answer(); }),
      next_look_up_(loop, [this] { resolver_.refresh(); }) {
    next_look_up_.start({});
}

void HostWatch::on_answer() {
    next_look_up_.start(look_up_interval);
    std::vector<Ip> found;
    for (const net::Address& address : resolver_.addresses()) add_once(found, address.ip().value_or(Ip()));
    std::sort(found.begin(), found.end(), [](const Ip& a, const Ip& b) { return a.bytes < b.bytes; });
    found.resize(std::min(found.size(), most_addresses));
    if (std::exchange(has_answered_, true) && found == addresses_) return;
    addresses_ = std::move(found);
    on_change_();
}

}  // namespace hookgate::upstream
