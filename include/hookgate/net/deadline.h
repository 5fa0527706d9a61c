#pragma once

#include "hookgate/base/list.h"
#include "hookgate/net/events.h"

namespace hookgate::net {

/// A timeout that costs a few pointer moves to start, restart or cancel.
class Deadline final : public Link {
public:
    explicit Deadline(Callback on_expiry) : on_expiry_(std::move(on_expiry)) {}

    void cancel() { unlink(); }
    Instant started() const { return started_; }

private:
    friend class Deadlines;

    Callback on_expiry_;
    Instant started_;
};

/// Deadlines of one length. They expire in the order in which they start, so a queue and one timer serve them
/// all.
class Deadlines {
public:
    Deadlines(Loop& loop, Duration length);

    /// Starts `deadline` afresh, wherever it was waiting.
    void start(Deadline& deadline) {
        deadline.started_ = loop_.now();
        waiting_.push_back(deadline);
        if (!timer_.running()) schedule();
    }

    Duration length() const { return length_; }
    /// Applies to those already waiting too.
    void set_length(Duration length);

    /// Expires the oldest now, if it has waited at least `age`.
    bool expire_oldest(Duration age);

private:
    void schedule();

    Loop& loop_;
    Duration length_;
    List<Deadline> waiting_;
    Timer timer_;
};

}  // namespace hookgate::net
