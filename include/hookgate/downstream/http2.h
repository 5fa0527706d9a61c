#pragma once

#include <nghttp2/nghttp2.h>

#include <memory>
#include <optional>
#include <string>

#include "hookgate/downstream/connection.h"
#include "hookgate/downstream/http2_frame_checker.h"
#include "hookgate/downstream/reset_limiter.h"

namespace hookgate::downstream {

class Http2Stream;

/// A call's place in its session's list.
struct Http2Listing : Link {};

/// Turns one HTTP/2 header block into a head that HTTP/1.1 can carry. nghttp2 has checked each name and
/// value.
class Http2Head {
public:
    void add(std::string_view name, std::string_view value, const http::HeadLimits& limits);

    /// The limit that the block broke, if any.
    std::optional<overload::Limit> excess() const { return excess_; }
    size_t size() const { return size_; }

    /// Call once, at the end of the block.
    const http::Head& finish(bool has_body);

private:
    http::Head::Borrowed head_ = http::Head::borrow();
    std::string cookies_;
    size_t size_ = 0;
    std::optional<overload::Limit> excess_;
};

/// HTTP/2, on nghttp2.
class Http2 final : public Session, private net::Deferred {
public:
    explicit Http2(Connection& connection);

private:
    friend class Http2Stream;
    struct Callbacks;
    struct Delete {
        void operator()(nghttp2_session* session) const { nghttp2_session_del(session); }
    };

    /// A session ends at the end of the turn, since nghttp2 may be in the middle of one of its callbacks.
    enum class State : uint8_t {
        fresh,  ///< It has served no call yet.
        open,
        finishing,  ///< HTTP/2 is over, but some requests are still going to their backends.
        timing_out,
        aborting,  ///< The caller does not even take a reset.
        closed,
    };

    void close() override;
    void on_drain() override;
    void on_drain_final() override;
    void on_timeout(bool in_head) override;

    size_t room() override;
    size_t due() override;
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_hangup(bool broken) override;
    void on_room() override;
    void run_deferred() override;

    void on_frame(const nghttp2_frame& frame);
    void begin_call(int32_t id, bool has_body);
    void end_call(int32_t id);
    void keep_only_finishing_calls();
    void drop_call(Http2Stream& call);
    Http2Stream* find_call(int32_t id) const;

    void schedule_send();
    void end_soon(State state);
    uint32_t confirmed_window() const;
    void update_windows();
    void send_frames();
    void go_away();
    void terminate(uint32_t error);

    Connection& connection_;
    net::Stream& stream_;
    std::unique_ptr<nghttp2_session, Delete> session_;
    Http2FrameChecker frame_checker_;
    std::optional<Http2Head> head_;  ///< Header blocks cannot interleave, so one serves all streams.
    List<Http2Listing> calls_;       ///< Owned: each is retired when its stream closes.
    size_t open_calls_ = 0;
    size_t continuations_ = 0;
    size_t block_size_ = 0;  ///< Of the header block under way, part of which only nghttp2 has seen.
    ResetLimiter resets_;
    size_t granted_windows_ = 0;       ///< What streams have reserved.
    uint32_t initial_window_;          ///< Of streams, as last announced.
    int32_t last_stream_ = INT32_MAX;  ///< As named in the final GOAWAY.
    State state_ = State::fresh;
    bool some_call_is_behind_ = false;
};

}  // namespace hookgate::downstream
