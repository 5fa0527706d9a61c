#include "hookgate/app/upgrader.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <format>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

/// More than a new process waits for a route that is missing.
constexpr Duration time_to_get_ready{20'000};
constexpr Duration time_to_take_over{5000};
constexpr int channel_number = 3;

/// Returns an errno.
int spawn(std::vector<std::string> command, const Descriptor& channel, pid_t& child) {
    std::vector<char*> arguments(command.size() + 1);
    std::transform(command.begin(), command.end(), arguments.begin(),
                   [](std::string& word) { return word.data(); });
    std::string variable = std::format("{}={}", handover_variable, channel_number);
    std::vector<char*> environment = {variable.data()};
    for (char** each = environ; *each != nullptr; ++each) environment.push_back(*each);
    environment.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel.get(), channel_number);
    const int error =
        posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environment.data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) child = 0;
    return error;
}

}  // namespace

Upgrader::Upgrader(net::Loop& loop, std::vector<std::string> command, net::Callback on_change)
    : command_(std::move(command)),
      on_change_(std::move(on_change)),
      channel_(
          loop,
          [this](const net::Channel::Message& message) {
              on_message(HandoverMessage::parse(message.text));
              on_change_();
          },
          [this] {
              on_end();
              on_change_();
          }),
      deadline_(loop, [this] {
          fail(state_ == State::handing_over
                   ? "the new process did not take the ports"
                   : std::format("the new process was not ready within {}: {}",
                                 duration_text(time_to_get_ready),
                                 awaited_.value_or("it did not finish its first checks")));
          on_change_();
      }) {}

void Upgrader::begin() {
    if (state_ != State::idle) return;
    problem_.reset();
    if (getpid() == 1)
        return fail("hookgate is process 1, so the container would end with it", "replace the container");
    auto [ours, theirs] = net::Channel::make_pair();
    if (const int error = ours ? spawn(command_, theirs, child_) : errno; error != 0)
        return fail("cannot run it: " + errno_text(error));
    log::info("upgrading", {{"binary", command_.front()}});
    state_ = State::checking;
    channel_.open(std::move(ours));
    deadline_.start(time_to_get_ready);
}

void Upgrader::cancel(const std::string& why) {
    if (state_ == State::checking || state_ == State::handing_over) fail(why, "");
}

void Upgrader::on_message(const HandoverMessage& message) {
    if (message.step == "started") {
        successor_ = message.pid;
        reap_child();
    } else if (message.step == "refused") {
        fail("the new process refuses its settings: " + message.reason, "");
    } else if (message.step == "report") {
        report_ = message.report;
    } else if (message.step == "serving" && state_ == State::handing_over) {
        state_ = State::taken_over;
        deadline_.stop();
    }
}

void Upgrader::on_end() {
    const std::optional<int> status = reap_child();
    successor_ = 0;
    if (!status) return fail("the new process has ended");
    fail(WIFEXITED(*status) ? std::format("it exited with {} before it answered", WEXITSTATUS(*status))
                            : std::format("it ended by signal {} before it answered", WTERMSIG(*status)),
         "see its own message in the log. A version that cannot upgrade in place needs a restart");
}

void Upgrader::update(const ServiceReport& own, const Descriptor& probe_socket, const Descriptor* listener) {
    if (state_ != State::checking || !report_) return;
    if (report_->listen != own.listen || report_->probe_listen != own.probe_listen)
        return fail("the new process has another listen or probe-listen", "restart hookgate");
    const std::optional<std::string> before = std::exchange(awaited_, report_->regression_from(own));
    if (awaited_ && !before) log::info("the upgrade waits for the new process", {{"reason", *awaited_}});
    if (awaited_) return;

    std::vector<int> ports = {probe_socket.get()};
    if (listener != nullptr) ports.push_back(listener->get());
    if (!channel_.send(HandoverMessage{"ports"}.text(), ports))
        return fail("cannot send the ports: " + errno_text(errno));
    state_ = State::handing_over;
    deadline_.start(time_to_take_over);
}

void Upgrader::finish() {
    channel_.send(HandoverMessage{"main"}.text());
    channel_.close();
}

/// It has exited by now, unless it is not hookgate.
std::optional<int> Upgrader::reap_child() {
    if (child_ == 0) return std::nullopt;
    int status = 0;
    kill(child_, SIGKILL);
    waitpid(std::exchange(child_, 0), &status, 0);
    return status;
}

void Upgrader::fail(std::string why, std::string fix) {
    // One that has the ports may be serving calls, and is let finish them.
    if (successor_ > 0) kill(std::exchange(successor_, 0), state_ == State::handing_over ? SIGINT : SIGKILL);
    reap_child();
    channel_.close();
    deadline_.stop();
    state_ = State::idle;
    report_.reset();
    awaited_.reset();
    // The reason may quote any value in the settings.
    problem_ = {"upgrade_failed", command_.front(), std::move(why), std::move(fix), "the upgrade failed"};
    log::error("upgrade failed, so this process serves on", {{"reason", problem_->text()}});
}

}  // namespace hookgate::app
