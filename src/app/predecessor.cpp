#include "hookgate/app/predecessor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "hookgate/base/random.h"

namespace hookgate::app {

Descriptor Predecessor::connect() {
    const char* const number = secure_getenv(handover_variable);
    const std::string fresh = std::to_string(static_cast<uint32_t>(random_seed()));
    setenv(lineage_variable, fresh.c_str(), number == nullptr ? 1 : 0);  // NOLINT(concurrency-mt-unsafe)
    if (number == nullptr) return {};
    Descriptor channel(static_cast<int>(std::strtol(number, nullptr, 10)));
    unsetenv(handover_variable);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    if (fcntl(channel.get(), F_SETFD, FD_CLOEXEC) != 0) return {};
    if (const pid_t child = fork(); child != 0) _exit(child > 0 ? 0 : 1);
    net::Channel::send_over(channel, HandoverMessage{.step = "started", .pid = getpid()}.text());
    return channel;
}

uint32_t Predecessor::lineage() {
    const char* const number = secure_getenv(lineage_variable);
    return number == nullptr ? 0 : static_cast<uint32_t>(std::strtoul(number, nullptr, 10));
}

void Predecessor::refuse(const Descriptor& channel, const Problem& problem) {
    if (channel)
        net::Channel::send_over(channel, HandoverMessage{.step = "refused", .reason = problem.text()}.text());
}

Predecessor::Predecessor(net::Loop& loop, Descriptor channel, std::function<void(Ports)> on_ports,
                         net::Callback on_change)
    : on_ports_(std::move(on_ports)),
      on_change_(std::move(on_change)),
      channel_(
          loop, [this](net::Channel::Message message) { on_message(std::move(message)); },
          [this] {
              state_ = state_ == State::serving ? State::gone : State::none;
              on_change_();
          }) {
    if (!channel) return;
    state_ = State::serving;
    channel_.open(std::move(channel));
}

void Predecessor::report(ServiceReport report) {
    if (state_ != State::serving || report == reported_) return;
    // If the old process is not reading, this one is sent again at the next change.
    if (channel_.send(HandoverMessage{.step = "report", .report = report}.text()))
        reported_ = std::move(report);
}

void Predecessor::on_message(net::Channel::Message message) {
    const std::string step = HandoverMessage::parse(message.text).step;
    if (step == "ports" && state_ == State::serving && !message.descriptors.empty()) {
        state_ = State::handing_over;
        message.descriptors.resize(2);
        on_ports_({std::move(message.descriptors[0]), std::move(message.descriptors[1])});
        channel_.send(HandoverMessage{"serving"}.text());
    } else if (step == "main") {
        state_ = State::none;
        channel_.close();
        on_change_();
    }
}

}  // namespace hookgate::app
