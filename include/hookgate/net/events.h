#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "hookgate/net/loop.h"

/// The loop's sources of events other than sockets. None calls back once it is destroyed, and none may be
/// destroyed from inside its own callback.
namespace hookgate::net {

using Callback = std::function<void()>;

class Timer {
public:
    Timer(Loop& loop, Callback on_time);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

    /// Fires once, after `delay`. Replaces any earlier start.
    void start(Duration delay);
    void repeat(Duration interval);
    void stop();
    bool running() const;

private:
    void start(Duration delay, Duration interval);

    Callback on_time_;
    Handle<uv_timer_t> handle_;
};

/// Calls back once at the end of the turn, however often it was scheduled.
class EndOfTurn final : private Deferred {
public:
    EndOfTurn(Loop& loop, Callback callback) : loop_(loop), callback_(std::move(callback)) {}

    void schedule() { loop_.defer(*this); }
    void cancel() { unlink(); }

private:
    void run_deferred() override { callback_(); }

    Loop& loop_;
    Callback callback_;
};

/// Lets other threads wake the loop. Wake-ups merge, so pass state and not events.
class Wakeup {
public:
    Wakeup(Loop& loop, Callback on_wake);
    Wakeup(const Wakeup&) = delete;
    Wakeup& operator=(const Wakeup&) = delete;

    void wake();

private:
    Callback on_wake_;
    Handle<uv_async_t> handle_;
};

class Signal {
public:
    Signal(Loop& loop, int number, Callback on_signal);
    Signal(const Signal&) = delete;
    Signal& operator=(const Signal&) = delete;

private:
    Callback on_signal_;
    Handle<uv_signal_t> handle_;
};

/// Slow work, such as reading files, on libuv's thread pool.
class Job {
public:
    explicit Job(Loop& loop) : loop_(loop) {}
    ~Job() { abandon(); }
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;

    /// Runs `work()` off the loop, then `done(result)` on it. Abandons any earlier start.
    /// `work` may outlive this Job, so it must own all that it uses.
    template <class Work, class Done>
    void start(Work work, Done done) {
        auto result = std::make_shared<std::optional<decltype(work())>>();
        enqueue([work = std::move(work), result]() mutable { result->emplace(work()); },
                [done = std::move(done), result]() mutable { done(std::move(**result)); });
    }

    bool running() const { return request_ != nullptr; }
    void abandon();

private:
    struct Request;

    void enqueue(Callback work, Callback done);

    Loop& loop_;
    Request* request_ = nullptr;
};

}  // namespace hookgate::net
