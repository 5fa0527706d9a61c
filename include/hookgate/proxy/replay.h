#pragma once

#include <optional>
#include <string>

#include "hookgate/proxy/context.h"
#include "hookgate/upstream/attempt.h"

namespace hookgate::proxy {

/// One attempt to give a spooled delivery to a backend.
class Replay final : public net::Closable, private upstream::Attempt::Owner {
public:
    struct Outcome {
        enum class Kind {
            delivered,
            not_delivered,  ///< No handler has seen it.
            parked,
        };

        Kind kind;
        spool::Cause cause{};
        std::string reason;
    };

    /// No callback comes from inside a call to the replay.
    class Source {
    public:
        /// There is a connection. Answer with begin().
        virtual void on_connected() = 0;
        /// Answer with add_body() or fail_reading().
        virtual void on_body_wanted() = 0;
        /// Drop the replay.
        virtual void on_outcome(const Outcome& outcome) = 0;

    protected:
        ~Source() = default;
    };

    Replay(Context& context, const config::Path& path, std::shared_ptr<upstream::Backend> backend,
           upstream::Route::Id route, const spool::Summary& summary, Source& source);

    /// An empty `head`, or no `bytes` where some are due, means that the stored ones are damaged.
    void begin(std::string_view head, std::string bytes);
    void add_body(std::string bytes);
    void fail_reading(std::string_view why);

    /// 0 if the backend gave none.
    int status() const { return status_; }
    const upstream::Backend& backend() const { return attempt_.backend(); }

private:
    enum class State : uint8_t {
        connecting,
        connected,  ///< Nothing is sent until begin().
        sending,
        reading,  ///< It waits for add_body().
        sent,
        ended,
    };

    void close() override;

    void on_connected() override;
    void on_health_change() override;
    void on_request_room() override { update_.schedule(); }
    void on_reply(const http::Head& head) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_fault(upstream::Attempt::Fault fault) override;
    size_t reply_room() override { return tls::record_size; }
    bool waits_for_caller() const override { return state_ == State::connected || state_ == State::reading; }

    void update();
    void send_body();
    void end_with_reply();
    void end(Outcome outcome);

    Source& source_;
    State state_ = State::connecting;
    http::Head request_;
    uint64_t unread_;
    std::string body_;
    size_t sent_ = 0;  ///< Of body_.
    int status_ = 0;
    std::string reply_start_;
    bool has_whole_reply_ = false;
    bool has_asked_for_head_ = false;
    Outcome outcome_{};
    upstream::Attempt attempt_;
    net::EndOfTurn update_;
    net::Timer reply_timer_;
};

}  // namespace hookgate::proxy
