#include "hookgate/kubectl/check_child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <format>

#include "hookgate/base/text.h"

namespace hookgate::kubectl {

Child::Child(const std::vector<std::string>& arguments, const std::vector<std::string>& flags, Errors errors)
    : name_("kubectl " + arguments.front()), errors_(memfd_create("errors", MFD_CLOEXEC)) {
    std::vector<std::string> words = {"kubectl"};
    // Of a repeated flag the last counts, and the user's --namespace must not replace a pod's.
    words.insert(words.end(), flags.begin(), flags.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::vector<char*> argv(words.size() + 1);
    std::transform(words.begin(), words.end(), argv.begin(), [](std::string& word) { return word.data(); });

    std::array<int, 2> ends{};
    if (!errors_ || pipe2(ends.data(), O_CLOEXEC) != 0) {
        spawn_error_ = errno;
        return;
    }
    output_ = Descriptor(ends[0]);
    const Descriptor childs_end(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, childs_end.get(), STDOUT_FILENO);
    if (errors == Errors::captured) posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);
    spawn_error_ = posix_spawnp(&pid_, argv.front(), &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (spawn_error_ != 0) pid_ = 0;
}

Child::~Child() {
    if (pid_ == 0) return;
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
}

bool Child::read_more(std::string& text) const {
    std::array<char, 64 * KiB> piece;  // NOLINT(*-member-init): it is filled before it is read.
    const ssize_t count = read(output_.get(), piece.data(), piece.size());
    text.append(piece.data(), std::max<ssize_t>(count, 0));
    return count > 0;
}

Result<std::string> Child::output() {
    if (pid_ == 0) return failure("");
    std::string text;
    while (read_more(text)) {
    }
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    if (status == 0) return text;
    return failure("it failed");
}

Result<std::string> Child::first_line(Duration timeout) {
    if (pid_ == 0) return failure("");
    std::string text;
    while (!text.contains('\n')) {
        pollfd readable{output_.get(), POLLIN};
        if (poll(&readable, 1, static_cast<int>(timeout.count())) != 1)
            return failure("it said nothing for " + duration_text(timeout));
        if (!read_more(text)) return failure("it ended");
    }
    return text.substr(0, text.find('\n'));
}

std::string Child::complaint() const {
    const Result<std::string> all = read_file(std::format("/proc/self/fd/{}", errors_.get()), 1 * MiB);
    const std::string_view text = all ? trim(*all) : "";
    return std::string(text.substr(text.rfind('\n') + 1));
}

Problem Child::failure(const std::string& otherwise) const {
    if (spawn_error_ != 0)
        return {"no_kubectl", "kubectl", "cannot run it: " + errno_text(spawn_error_), "put kubectl on PATH"};
    const std::string said = complaint();
    return {said.contains("(NotFound)") ? "not_found" : "kubectl_failed", name_,
            said.empty() ? otherwise : said,
            "see that kubectl reaches the cluster, and that you may do this"};
}

}  // namespace hookgate::kubectl
