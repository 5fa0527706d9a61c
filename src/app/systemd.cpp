#include "hookgate/app/systemd.h"

#include <sys/un.h>
#include <uv.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>

#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_tick = 1s;
/// systemd drops a datagram larger than a page.
constexpr size_t longest_status = 2 * KiB;

}  // namespace

Systemd::Systemd(net::Loop& loop, std::function<bool()> is_alive)
    : is_alive_(std::move(is_alive)), tick_(loop, [this] { on_tick(); }) {
    const char* const path = std::getenv("NOTIFY_SOCKET");
    if (path == nullptr) return;
    socket_ = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    address_ = net::Address::of_path(path);
    if (const std::string_view name = path; name.starts_with('@')) {
        reinterpret_cast<sockaddr_un*>(address_.get())->sun_path[0] = '\0';
        address_.size =
            std::min(address_.size, static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size()));
    }

    const char* const watchdog = std::getenv("WATCHDOG_USEC");
    const std::chrono::microseconds period(watchdog != nullptr ? std::strtoll(watchdog, nullptr, 10) : 0);
    has_watchdog_ = period > 0us;
    tick_.repeat(has_watchdog_ ? std::clamp(std::chrono::floor<Duration>(period / 3), 1ms, longest_tick)
                               : longest_tick);
}

void Systemd::on_tick() {
    flush();
    if (!unsent_.empty()) return;
    if (!said_ready_) send("EXTEND_TIMEOUT_USEC=10000000");
    if (has_watchdog_ && is_alive_()) send("WATCHDOG=1");
}

void Systemd::show(bool ready, const std::string& status) {
    if (is_muted_) return;
    if (status != std::exchange(status_, status)) {
        std::erase_if(unsent_, [](const std::string& message) { return message.starts_with("STATUS="); });
        send("STATUS=" + printable(status.substr(0, longest_status)));
    }
    if (ready && !std::exchange(said_ready_, true)) send("READY=1");
}

void Systemd::reloading() {
    if (said_ready_) send("RELOADING=1\nMONOTONIC_USEC=" + std::to_string(uv_hrtime() / 1000));
}

void Systemd::reloaded() {
    if (said_ready_) send("READY=1");
}

void Systemd::stopping() {
    send("STOPPING=1");
}

void Systemd::hand_over(pid_t successor) {
    send("MAINPID=" + std::to_string(successor));
    is_muted_ = true;
}

void Systemd::send(std::string message) {
    if (!socket_ || is_muted_) return;
    unsent_.push_back(std::move(message));
    flush();
}

/// systemd's queue can be full, as in a busy boot. The next tick tries again.
void Systemd::flush() {
    for (; !unsent_.empty(); unsent_.erase(unsent_.begin())) {
        const std::string& message = unsent_.front();
        const ssize_t sent = sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL,
                                    address_.get(), address_.size);
        if (sent < 0 && errno == EAGAIN) return;
    }
}

}  // namespace hookgate::app
