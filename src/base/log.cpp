#include "hookgate/base/log.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <format>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "hookgate/base/text.h"

namespace hookgate::log {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t backlog_limit = 1 * MiB;
constexpr size_t value_limit = 2 * KiB;
constexpr auto summary_interval = 60s;
/// After a write, lines gather for this long, so that an access log costs no wake-up for each call.
constexpr auto gather_time = 10ms;

struct Repeats {
    uint64_t written = 0;
    uint64_t counted = 0;  ///< In place of being written.
};

struct Shared {
    std::atomic<Format> format = Format::text;
    std::atomic<uint64_t> dropped = 0;

    std::mutex mutex;
    std::condition_variable changed;
    std::thread thread;
    std::string backlog;
    std::map<std::pair<std::string, std::string>, Repeats> repeats;  ///< By message and kind.
    bool accepting = false;
    bool asleep = false;
    bool finished = false;
};

/// Never destroyed, since a thread blocked on stderr outlives main.
Shared& shared() {
    static auto* const state = new Shared;
    return *state;
}

/// Both formats quote in the same way, and once text is printable that way is valid JSON.
void append_quoted(std::string& line, std::string_view text) {
    line += '"';
    for (const char c : printable(text.substr(0, value_limit))) {
        if (c == '"' || c == '\\') line += '\\';
        line += c;
    }
    line += '"';
}

bool is_bare_word(std::string_view text) {
    return text.size() <= value_limit && std::all_of(text.begin(), text.end(), [](char c) {
               return c > ' ' && c <= '~' && c != '"' && c != '\\' && c != '=';
           });
}

void append_time(std::string& line) {
    thread_local Date second;
    thread_local std::string second_text;
    const auto now = std::chrono::system_clock::now();
    if (const Date current = std::chrono::floor<std::chrono::seconds>(now); current != second) {
        second = current;
        second_text = date_text(second);
        second_text.back() = '.';
    }
    line += second_text;
    line += std::format("{:03}Z", (now - second) / 1ms);
}

std::string render(Level level, std::string_view message, Fields fields) {
    const char* const name = level == Level::info ? "info" : level == Level::warning ? "warning" : "error";
    const bool json = shared().format == Format::json;
    std::string line;
    line.reserve(256);
    if (json) {
        line += R"({"time":")";
        append_time(line);
        line.append(R"(","level":")").append(name).append(R"(","message":)");
        append_quoted(line, message);
    } else {
        append_time(line);
        line.append(" ").append(name).append(" ").append(printable(message));
    }
    for (const auto& [key, value] : fields) {
        if (value.empty()) continue;
        line.append(json ? ",\"" : " ").append(key).append(json ? "\":" : "=");
        if (!json && is_bare_word(value)) {
            line += value;
        } else {
            append_quoted(line, value);
        }
    }
    line += json ? "}\n" : "\n";
    return line;
}

void write_to_stderr(std::string_view lines) {
    while (!lines.empty()) {
        const ssize_t count = ::write(STDERR_FILENO, lines.data(), lines.size());
        if (count >= 0) {
            lines.remove_prefix(count);
        } else if (errno == EAGAIN) {
            pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
            poll(&writable, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

/// Reports what repeated, and forgets what has stopped, so that it is explained again if it returns.
void summarise_repeats(Shared& state) {
    std::erase_if(state.repeats, [](const auto& entry) { return entry.second.counted == 0; });
    for (auto& [key, repeats] : state.repeats) {
        state.backlog += render(Level::warning, "repeated: " + key.first,
                                {{"kind", key.second}, {"times", std::to_string(repeats.counted)}});
        // The summary takes the place of the next minute's first line.
        repeats = {.written = 1};
    }
}

void carry_lines() {
    Shared& state = shared();
    auto next_summary = Clock::now() + summary_interval;
    uint64_t reported_drops = 0;
    std::unique_lock lock(state.mutex);
    for (bool last = false; !last;) {
        state.asleep = true;
        state.changed.wait_until(lock, next_summary,
                                 [&] { return !state.backlog.empty() || !state.accepting; });
        state.asleep = false;
        last = !state.accepting;
        if (last || Clock::now() >= next_summary) {
            summarise_repeats(state);
            next_summary = Clock::now() + summary_interval;
        }
        if (const uint64_t lost = state.dropped - reported_drops; lost > 0) {
            reported_drops += lost;
            state.backlog +=
                render(Level::warning, "log lines were dropped because stderr was not being read",
                       {{"lines", std::to_string(lost)}});
        }
        const std::string lines = std::exchange(state.backlog, {});
        lock.unlock();
        write_to_stderr(lines);
        lock.lock();
        state.changed.wait_for(lock, gather_time, [&] { return !state.accepting; });
    }
    state.finished = true;
    state.changed.notify_all();
}

}  // namespace

void write(Level level, std::string_view message, Fields fields) {
    const std::string line = render(level, message, fields);
    Shared& state = shared();
    const std::lock_guard lock(state.mutex);
    if (!state.accepting) return;
    if (state.backlog.size() + line.size() > backlog_limit) {
        ++state.dropped;
        return;
    }
    state.backlog += line;
    if (std::exchange(state.asleep, false)) state.changed.notify_all();
}

void repeating(std::string_view kind, std::string_view message, Fields fields, uint64_t allowance) {
    {
        const std::lock_guard lock(shared().mutex);
        Repeats& repeats = shared().repeats[{std::string(message), std::string(kind)}];
        if (repeats.written >= allowance) {
            ++repeats.counted;
            return;
        }
        ++repeats.written;
    }
    warning(message, fields);
}

void set_format(Format format) {
    shared().format = format;
}

uint64_t dropped_lines() {
    return shared().dropped;
}

Writer::Writer() {
    const std::lock_guard lock(shared().mutex);
    shared().accepting = true;
    shared().finished = false;
    shared().thread = std::thread(carry_lines);
}

Writer::~Writer() {
    Shared& state = shared();
    std::unique_lock lock(state.mutex);
    state.accepting = false;
    state.changed.notify_all();
    if (state.changed.wait_for(lock, 1s, [&] { return state.finished; })) {
        state.thread.join();
    } else {
        state.thread.detach();
    }
}

}  // namespace hookgate::log
