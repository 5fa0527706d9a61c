#include "hookgate/downstream/http2.h"

#include <array>
#include <cstdlib>

#include "hookgate/base/log.h"
#include "hookgate/base/memory.h"
#include "hookgate/downstream/http2_stream.h"

namespace hookgate::downstream {
namespace {

using Activity = Connection::Activity;

constexpr uint32_t largest_frame = 256 * KiB;
/// nghttp2 buffers this frame whole.
constexpr size_t largest_goaway = 4 * KiB;
/// Frames that a caller has provoked and does not read.
constexpr size_t most_unsent_frames = 1000;
constexpr size_t spare_continuations = 8;

/// While memory is short, a stream gets no window until its request can take bytes.
uint32_t initial_window_for(const overload::Manager& overload) {
    return overload.is_short_of_memory() ? 0 : NGHTTP2_INITIAL_WINDOW_SIZE;
}

std::string_view text(const uint8_t* bytes, size_t size) {
    return {reinterpret_cast<const char*>(bytes), size};
}

bool ends_stream(const nghttp2_frame& frame) {
    return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
           (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2::Callbacks {
    static Http2& self(void* user) { return *static_cast<Http2*>(user); }

    static int on_begin_frame(nghttp2_session* /*session*/, const nghttp2_frame_hd* frame, void* user) {
        if (frame->type == NGHTTP2_GOAWAY && frame->length > largest_goaway)
            return NGHTTP2_ERR_CALLBACK_FAILURE;
        Http2& http2 = self(user);
        const size_t continuations = http2.continuations_ =
            frame->type == NGHTTP2_CONTINUATION ? http2.continuations_ + 1 : 0;
        if (continuations == 0) {
            http2.head_.reset();
            http2.block_size_ = 0;
        } else if (continuations > spare_continuations + http2.connection_.head_limits().size / (4 * KiB)) {
            return NGHTTP2_ERR_CALLBACK_FAILURE;
        }
        if (continuations > 0 || frame->type == NGHTTP2_HEADERS) http2.block_size_ += frame->length;
        return 0;
    }

    static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
        if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) self(user).head_.emplace();
        return 0;
    }

    static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, const uint8_t* name,
                         size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                         void* user) {
        std::optional<Http2Head>& head = self(user).head_;
        if (!head) return 0;  // Trailers are dropped.
        const http::HeadLimits limits = self(user).connection_.head_limits();
        head->add(text(name, name_size), text(value, value_size), limits);
        // Compression lets a small block unpack to a huge one.
        return head->size() > 16 * limits.size ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
    }

    /// Without this callback, some versions drop an invalid field and pass the request.
    static int on_invalid_header(nghttp2_session* session, const nghttp2_frame* frame,
                                 const uint8_t* /*name*/, size_t /*name_size*/, const uint8_t* /*value*/,
                                 size_t /*value_size*/, uint8_t /*flags*/, void* /*user*/) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_PROTOCOL_ERROR);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }

    static int on_invalid_frame(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, int error,
                                void* user) {
        self(user).head_.reset();
        if (error == NGHTTP2_ERR_REFUSED_STREAM)
            self(user).connection_.context().hit(overload::Limit::streams);
        return 0;
    }

    static int on_data(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                       size_t size, void* user) {
        if (Http2Stream* call = self(user).find_call(id)) call->on_data(text(bytes, size));
        return 0;
    }

    static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
        self(user).on_frame(*frame);
        const size_t streams = self(user).connection_.context().settings().limits.streams;
        return self(user).resets_.is_flood(streams) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
    }

    static int on_send_data(nghttp2_session* /*session*/, nghttp2_frame* /*frame*/, const uint8_t* frame_head,
                            size_t size, nghttp2_data_source* source, void* user) {
        static_cast<Http2Stream*>(source->ptr)->write_data(frame_head, size);
        return self(user).stream_.room() > 0 ? 0 : NGHTTP2_ERR_PAUSE;
    }

    static int before_frame_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
        if (frame->hd.type != NGHTTP2_WINDOW_UPDATE) return 0;
        Http2Stream* const call = self(user).find_call(frame->hd.stream_id);
        return call != nullptr && call->is_unannounced(frame->window_update) ? NGHTTP2_ERR_CANCEL : 0;
    }

    static int on_frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
        // Submitted any sooner, the ping would overtake the warning that it is meant to follow.
        if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX) {
            nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, nullptr);
        }
        if (frame->hd.type != NGHTTP2_HEADERS && !ends_stream(*frame)) return 0;
        if (Http2Stream* call = self(user).find_call(frame->hd.stream_id)) call->on_sent(ends_stream(*frame));
        return 0;
    }

    static int on_stream_close(nghttp2_session* /*session*/, int32_t id, uint32_t /*error*/, void* user) {
        self(user).end_call(id);
        return 0;
    }

    static nghttp2_session* new_session(Http2& http2) {
        static const nghttp2_session_callbacks* const callbacks = [] {
            nghttp2_session_callbacks* made = nullptr;
            ensure(nghttp2_session_callbacks_new(&made) == 0, "memory for HTTP/2");
            nghttp2_session_callbacks_set_on_begin_frame_callback(made, on_begin_frame);
            nghttp2_session_callbacks_set_on_begin_headers_callback(made, on_begin_headers);
            nghttp2_session_callbacks_set_on_header_callback(made, on_header);
            nghttp2_session_callbacks_set_on_invalid_header_callback(made, on_invalid_header);
            nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(made, on_invalid_frame);
            nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, on_data);
            nghttp2_session_callbacks_set_on_frame_recv_callback(made, on_frame);
            nghttp2_session_callbacks_set_send_data_callback(made, on_send_data);
            nghttp2_session_callbacks_set_before_frame_send_callback(made, before_frame_sent);
            nghttp2_session_callbacks_set_on_frame_send_callback(made, on_frame_sent);
            nghttp2_session_callbacks_set_on_stream_close_callback(made, on_stream_close);
            return made;
        }();
        static const nghttp2_option* const options = [] {
            nghttp2_option* made = nullptr;
            ensure(nghttp2_option_new(&made) == 0, "memory for HTTP/2");
            nghttp2_option_set_no_auto_window_update(made, 1);
            nghttp2_option_set_no_closed_streams(made, 1);
#ifdef HOOKGATE_NGHTTP2_LIMITS_RESETS
            // Its own limit is 33 a second, however many calls are answered. ResetLimiter takes its place.
            nghttp2_option_set_stream_reset_rate_limit(made, UINT32_MAX, UINT32_MAX);
#endif
            // nghttp2 reckons a head larger than HTTP/1.1 does, and any that a backend may send must pass.
            nghttp2_option_set_max_send_header_block_length(made, 2 * http::HeadLimits().size);
            return made;
        }();
        nghttp2_mem allocator{
            .malloc = [](size_t size, void*) { return memory::allocate(size); },
            .free = [](void* block, void*) { memory::release(block); },
            .calloc = [](size_t count, size_t size, void*) { return std::calloc(count, size); },
            .realloc = [](void* block, size_t size, void*) { return memory::resize(block, size); }};
        nghttp2_session* session = nullptr;
        ensure(nghttp2_session_server_new3(&session, callbacks, &http2, options, &allocator) == 0,
               "memory for HTTP/2");
        return session;
    }
};

Http2::Http2(Connection& connection)
    : Session(connection.context()),
      connection_(connection),
      stream_(connection.stream()),
      session_(Callbacks::new_session(*this)),
      initial_window_(initial_window_for(connection.context().overload)) {
    const config::Limits& limits = connection.context().settings().limits;
    const std::array<nghttp2_settings_entry, 5> settings = {{
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, static_cast<uint32_t>(limits.streams)},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, static_cast<uint32_t>(limits.head_size + 32 * limits.fields)},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, initial_window_},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, largest_frame},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    }};
    nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size());
    schedule_send();
}

void Http2::close() {
    state_ = State::closed;
    keep_head(0);
    while (!calls_.empty()) net::Retire()(static_cast<Http2Stream*>(&calls_.pop_front()));
    unlink();
}

// Receiving

/// A caller may use its first window before it hears that memory is short, and only TCP can hold that back.
/// It holds back other calls too, so it is used only while none of them can move.
size_t Http2::room() {
    if (!connection_.context().overload.is_out_of_memory()) return loop().scratch().size();
    bool needs_input = false;
    bool is_backed_up = false;
    calls_.for_each([&](Http2Listing& listing) {
        auto& call = static_cast<Http2Stream&>(listing);
        needs_input = needs_input || call.needs_input();
        is_backed_up = is_backed_up || (!needs_input && call.is_backed_up());
    });
    if (needs_input) return loop().scratch().size();
    return is_backed_up ? 0 : tls::record_size;
}

size_t Http2::due() {
    size_t due = 0;
    calls_.for_each([&](Http2Listing& call) { due += static_cast<Http2Stream&>(call).due(); });
    return due;
}

void Http2::on_data(std::string_view bytes) {
    if (state_ == State::finishing) return;
    const ssize_t result = nghttp2_session_mem_recv(
        session_.get(), reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    const bool floods =
        result == NGHTTP2_ERR_CALLBACK_FAILURE || result == NGHTTP2_ERR_FLOODED ||
        nghttp2_session_get_outbound_queue_size(session_.get()) > most_unsent_frames + 4 * open_calls_;
    if (floods) {
        log::repeating("http2", "closed an HTTP/2 connection for flooding");
        return terminate(NGHTTP2_ENHANCE_YOUR_CALM);
    }
    if (result < 0) return terminate(NGHTTP2_PROTOCOL_ERROR);
    if (const uint32_t error = frame_checker_.check(bytes, session_.get())) return terminate(error);
    if (!keep_head(
            std::min(std::max(block_size_, head_ ? head_->size() : 0), connection_.head_limits().size)))
        return terminate(NGHTTP2_ENHANCE_YOUR_CALM);
    schedule_send();
}

void Http2::on_frame(const nghttp2_frame& frame) {
    const int32_t id = frame.hd.stream_id;
    const bool is_ack = (frame.hd.flags & NGHTTP2_FLAG_ACK) != 0;
    block_size_ = 0;
    keep_head(0);
    if (frame.hd.type == NGHTTP2_HEADERS && frame.headers.cat == NGHTTP2_HCAT_REQUEST) {
        begin_call(id, !ends_stream(frame));
    } else if (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) {
        if (Http2Stream* call = find_call(id)) call->on_frame_end(ends_stream(frame));
    } else if (frame.hd.type == NGHTTP2_PING && is_ack &&
               connection_.state() == Connection::State::drain_notice) {
        connection_.finalise_drain();
    } else if (frame.hd.type == NGHTTP2_SETTINGS && is_ack) {
        // A new initial window also changes those of open streams.
        calls_.for_each([&](Http2Listing& listing) {
            auto& call = static_cast<Http2Stream&>(listing);
            if (initial_window_ == 0) call.tolerate_late_data();
            call.on_body_room();
        });
    }
}

void Http2::begin_call(int32_t id, bool has_body) {
    // nghttp2 takes streams until the GOAWAY is sent, but the caller will read it as leave to send them
    // again.
    if (!head_ || id > last_stream_ || state_ > State::open) return head_.reset();
    auto* const call = new Http2Stream(*this, id);
    calls_.push_back(*call);
    ++open_calls_;
    nghttp2_session_set_stream_user_data(session_.get(), id, call);
    connection_.set_activity(Activity::serving);

    if (const std::optional<overload::Limit> limit = head_->excess()) {
        connection_.context().hit(*limit);
        call->refuse({431, limit == overload::Limit::fields ? "too many fields" : "the head is too large"});
    } else {
        call->begin(head_->finish(has_body));
    }
    head_.reset();
    call->on_frame_end(!has_body);

    if (state_ == State::fresh) state_ = State::open;
    if (connection_.state() == Connection::State::active && connection_.should_drain()) go_away();
}

void Http2::end_call(int32_t id) {
    Http2Stream* const call = find_call(id);
    call != nullptr && call->answered() ? resets_.on_answered() : resets_.on_unanswered(loop().now());
    if (call != nullptr && !call->detach()) drop_call(*call);
}

void Http2::drop_call(Http2Stream& call) {
    --open_calls_;
    net::Retire()(&call);
    if (open_calls_ == 0) schedule_send();
}

Http2Stream* Http2::find_call(int32_t id) const {
    return state_ == State::closed
               ? nullptr
               : static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(session_.get(), id));
}

void Http2::keep_only_finishing_calls() {
    calls_.for_each([&](Http2Listing& listing) {
        if (auto& call = static_cast<Http2Stream&>(listing); !call.detach()) drop_call(call);
    });
}

void Http2::on_end(net::Stream::End /*end*/) {
    keep_only_finishing_calls();
    open_calls_ == 0 ? connection_.drop() : end_soon(State::finishing);
}

void Http2::on_hangup(bool /*broken*/) {
    on_end(net::Stream::End::broken);
}

// Sending

void Http2::on_room() {
    schedule_send();
}

void Http2::schedule_send() {
    if (state_ != State::closed) loop().defer(*this);
}

void Http2::run_deferred() {
    if (state_ == State::aborting) return connection_.abort();
    if (state_ == State::timing_out) return terminate(NGHTTP2_NO_ERROR);
    if (state_ == State::finishing) return open_calls_ == 0 ? connection_.finish() : void();
    stream_.resume();
    update_windows();
    send_frames();
    if (std::exchange(some_call_is_behind_, false)) {
        calls_.for_each([&](Http2Listing& call) {
            if (static_cast<Http2Stream&>(call).catch_up()) some_call_is_behind_ = true;
        });
    }

    if (nghttp2_session_want_read(session_.get()) == 0 && nghttp2_session_want_write(session_.get()) == 0) {
        keep_only_finishing_calls();
        if (open_calls_ == 0) return connection_.finish();
        return end_soon(State::finishing);
    }
    if (open_calls_ == 0) connection_.set_activity(head_ ? Activity::reading_head : Activity::idle);
}

uint32_t Http2::confirmed_window() const {
    return nghttp2_session_get_local_settings(session_.get(), NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
}

void Http2::update_windows() {
    const overload::Manager& overload = connection_.context().overload;
    const bool is_confirmed = confirmed_window() == initial_window_;
    if (const uint32_t wanted = initial_window_for(overload); wanted != initial_window_ && is_confirmed) {
        const nghttp2_settings_entry entry{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, initial_window_ = wanted};
        nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, &entry, 1);
    }

    // The connection's own window bounds what a caller can send before it hears of a change.
    const size_t wanted = overload.capacity().http2_connection_window + granted_windows_;
    const size_t left = nghttp2_session_get_local_window_size(session_.get());
    if (left < wanted / 2)
        nghttp2_submit_window_update(session_.get(), NGHTTP2_FLAG_NONE, 0,
                                     static_cast<int32_t>(wanted - left));
}

void Http2::send_frames() {
    while (stream_.room() > 0) {
        const uint8_t* frame = nullptr;
        const ssize_t size = nghttp2_session_mem_send(session_.get(), &frame);
        if (size <= 0) return;
        stream_.output().append(text(frame, size));
    }
}

// Closing

void Http2::on_drain() {
    // A connection that has served nothing gets one call first, or its caller would only dial again and
    // again.
    if (state_ == State::open) go_away();
}

/// Warns first, and names the last stream only a round trip later, so that no call on its way is lost.
void Http2::go_away() {
    if (connection_.state() != Connection::State::active) return;
    connection_.begin_drain();
    nghttp2_submit_shutdown_notice(session_.get());
    schedule_send();
}

void Http2::on_drain_final() {
    last_stream_ = nghttp2_session_get_last_proc_stream_id(session_.get());
    nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE, last_stream_, NGHTTP2_NO_ERROR, nullptr, 0);
    schedule_send();
}

void Http2::on_timeout(bool in_head) {
    if (in_head) connection_.context().hit(overload::Limit::head_timeout);
    end_soon(State::timing_out);
}

void Http2::end_soon(State state) {
    state_ = std::max(state_, state);
    schedule_send();
}

void Http2::terminate(uint32_t error) {
    nghttp2_session_terminate_session(session_.get(), error);
    send_frames();
    connection_.finish();
}

}  // namespace hookgate::downstream
