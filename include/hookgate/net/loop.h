#pragma once

#include <uv.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "hookgate/base/list.h"
#include "hookgate/base/units.h"
#include "hookgate/net/socket_policy.h"

namespace hookgate::net {

/// Owns a libuv handle, whose memory must outlive its owner by a turn of the loop.
template <class T>
struct CloseHandle {
    void operator()(T* handle) const {
        uv_close(reinterpret_cast<uv_handle_t*>(handle),
                 [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
    }
};
template <class T>
using Handle = std::unique_ptr<T, CloseHandle<T>>;

/// Work put off until the loop has handled this turn's events, so that many appends become one write.
class Deferred : public Link {
public:
    virtual void run_deferred() = 0;

protected:
    ~Deferred() = default;
};

class Loop;

/// An object that may be dropped from inside one of its own callbacks. See Owned.
class Closable {
public:
    explicit Closable(Loop& loop) : loop_(loop) {}
    Closable(const Closable&) = delete;
    Closable& operator=(const Closable&) = delete;
    virtual ~Closable() = default;

    Loop& loop() const { return loop_; }

private:
    friend struct Retire;

    /// Releases sockets and timers. The object makes no callback after this.
    virtual void close() = 0;

    Loop& loop_;
};

struct Retire {
    void operator()(Closable* object) const;
};

/// Dropping an Owned closes the object at once, and frees it at the end of the loop's turn.
template <class T>
using Owned = std::unique_ptr<T, Retire>;

template <class T, class... Arguments>
Owned<T> make_owned(Arguments&&... arguments) {
    return Owned<T>(new T(std::forward<Arguments>(arguments)...));
}

/// One thread's event loop. It must outlive everything made on it.
class Loop {
public:
    Loop();
    ~Loop();
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;

    /// Turns until stop().
    void run();
    void stop();

    /// The time at which this turn began.
    Instant now() const { return Instant(Duration(uv_now(&loop_))); }

    /// How many sockets were ready in the last turn.
    size_t ready_last_turn() const { return ready_last_turn_; }

    /// Has `work` run once before the next poll, however often it is asked for.
    void defer(Deferred& work) {
        if (!work.linked()) deferred_.push_back(work);
    }
    /// Runs deferred work ahead of time. Only for the outermost frame of an event's callback.
    void run_deferred();

    /// The one receive buffer that all of this loop's sockets share.
    std::span<char> scratch() { return {scratch_->data(), scratch_->size()}; }

    /// Calls `use`, and then runs deferred work, which may therefore refer to the scratch buffer.
    /// Only for the outermost frame of an event's callback.
    template <class Use>
    void lend_scratch(const Use& use) {
        lending_ = true;
        use();
        lending_ = false;
        run_deferred();
    }
    /// Whether `bytes` will last until deferred work has run.
    bool is_lent(std::string_view bytes) const {
        return lending_ && std::less_equal<>()(scratch_->data(), bytes.data()) &&
               std::less<>()(bytes.data(), scratch_->data() + scratch_->size());
    }

    SocketPolicy& sockets() { return sockets_; }

    uv_loop_t* uv() { return &loop_; }

private:
    friend struct Retire;
    friend class Poll;
    using Scratch = std::array<char, 256 * KiB>;

    void end_turn();

    uv_loop_t loop_{};
    Handle<uv_prepare_t> before_poll_;
    List<Deferred> deferred_;
    std::vector<std::unique_ptr<Closable>> retired_;
    std::unique_ptr<Scratch> scratch_;
    SocketPolicy sockets_;
    size_t ready_this_turn_ = 0;
    size_t ready_last_turn_ = 0;
    bool lending_ = false;
};

}  // namespace hookgate::net
