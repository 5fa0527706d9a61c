#pragma once

#include <optional>

#include "hookgate/downstream/http2.h"

namespace hookgate::downstream {

/// One HTTP/2 stream, as the caller of one request.
class Http2Stream final : public net::Closable, public Http2Listing, private proxy::Caller {
public:
    /// How far the reply has come. Once the request is dropped, the rest must leave within `body-timeout`.
    enum class Reply : uint8_t {
        pending,
        streaming,
        complete,  ///< All of it is here.
        sent,
        reset,
        detached,  ///< The stream is gone, and only the request is left to finish.
    };

    Http2Stream(Http2& session, int32_t id);

    void begin(const http::Head& request);
    void refuse(const proxy::Refusal& refusal);
    void on_data(std::string_view bytes);
    void on_frame_end(bool ends_request);
    /// Opens the caller's window, if the request can take more.
    void on_body_room() override;
    /// How much of the body can come before the caller needs a larger window. 0 if none came since the last
    /// time.
    size_t due();
    /// Whether the call depends on what the caller sends next.
    bool needs_input();
    /// Whether it holds bytes that it cannot pass on, or has invited some that nothing is reserved for.
    bool is_backed_up() const;
    /// Call when the initial window has been lowered.
    void tolerate_late_data();
    /// Whether this update, which is about to be sent, must not be.
    bool is_unannounced(const nghttp2_window_update& update);

    /// Moves reply bytes into a DATA frame that nghttp2 has sized.
    void write_data(const uint8_t* frame_head, size_t size);
    /// A head has gone out, or the last of the reply.
    void on_sent(bool ends_reply);
    /// After a round of sending. True while the caller has yet to take some of the reply.
    bool catch_up();

    /// The stream or its connection has closed. True if the request must finish all the same.
    bool detach();

    /// Whether hookgate had replied or given up, so that the stream's end was not a mere whim of the caller.
    bool answered() const { return state_ != Reply::pending; }

private:
    enum class Tolerance : uint8_t { none, update_queued, granted };

    void close() override;

    void on_interim(const http::Head& reply) override;
    void on_reply(const http::Head& reply, Afterwards afterwards) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_done() override;
    void on_abort() override;
    size_t reply_room() override;
    bool is_reading(Instant since) override;
    bool shares_connection() const override { return session_.open_calls_ > 1; }

    static ssize_t size_data(nghttp2_session* session, int32_t id, uint8_t* unused, size_t most,
                             uint32_t* flags, nghttp2_data_source* source, void* user);

    nghttp2_session* nghttp2() const { return session_.session_.get(); }
    int64_t request_window() const;
    void reserve_window(size_t size);
    bool charge_reply(size_t size);
    void on_deadline();
    size_t evict(const overload::Shortage& shortage);
    proxy::Context& context() const { return session_.connection_.context(); }
    void submit(const http::Head& reply);
    void offer_data();
    void reset(uint32_t error);
    void give_up();

    Http2& session_;
    int32_t id_;
    net::Owned<proxy::Request> request_;
    Buffer reply_;
    Reply state_ = Reply::pending;
    Tolerance tolerance_ = Tolerance::none;
    overload::BufferAccount reply_account_;
    Budget::Share reply_share_;
    Budget::Share window_share_;     ///< Pays for the window of a body that is being forwarded.
    overload::Evictable evictable_;  ///< Tracked while the caller has yet to take some of the reply.
    net::Deadline deadline_;
    std::optional<uint64_t> body_left_;
    std::optional<char> last_byte_;
    size_t unsent_head_size_ = 0;  ///< nghttp2 holds a copy.
    uint64_t written_ = 0;
    uint64_t written_when_asked_ = 0;
    bool body_is_flowing_ = false;
    bool request_ended_ = false;
    bool drops_request_ = false;
    bool data_is_deferred_ = false;
    bool starves_request_ = false;
};

}  // namespace hookgate::downstream
