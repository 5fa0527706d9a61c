#include "hookgate/downstream/http2_call.h"

#include <array>
#include <charconv>
#include <vector>

#include "hookgate/http/writer.h"

namespace hookgate::downstream {
namespace {

using proxy::progress_step;

constexpr size_t frame_head_size = 9;
constexpr size_t largest_window = 2 * MiB;
/// Lets a reply's head and a small body through even while the caller's window is shut.
constexpr size_t least_reply_room = 4 * KiB;

/// nghttp2 copies the text, and puts names in lower case.
nghttp2_nv name_and_value(std::string_view name, std::string_view value) {
    const auto bytes = [](std::string_view text) {
        return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
    };
    return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

}  // namespace

Http2Call::Http2Call(Http2& session, int32_t id)
    : Closable(session.loop()),
      session_(session),
      id_(id),
      exchange_(session.connection_.begin_exchange(*this)),
      hoard_(session.connection_.context(), [this] { give_up(); }) {}

void Http2Call::close() {
    Http2Listing::unlink();
    cancel_deadline();
    hoard_.release();
    exchange_.reset();
}

// The request

void Http2Call::begin(const http::Head& request) {
    body_left_ = request.length;
    exchange_->begin(request);
}

void Http2Call::refuse(const proxy::Refusal& refusal) {
    exchange_->refuse(refusal);
}

void Http2Call::on_data(std::string_view bytes) {
    if (!exchange_ || bytes.empty()) return;
    body_is_flowing_ = true;
    // The last byte waits for the end of the stream, so that a body that is then reset or overrun never looks
    // whole.
    if (body_left_ && (*body_left_ -= bytes.size()) == 0) {
        last_byte_ = bytes.back();
        bytes.remove_suffix(1);
    }
    exchange_->add_body(bytes);
}

void Http2Call::on_frame_end(bool ends_request) {
    request_ended_ = ends_request;
    if (!ends_request) return on_request_room();
    if (exchange_ && last_byte_) exchange_->add_body({&*last_byte_, 1});
    if (exchange_) exchange_->end_request();
}

size_t Http2Call::request_window() const {
    return std::max(0, nghttp2_session_get_stream_local_window_size(nghttp2(), id_));
}

size_t Http2Call::due() {
    // An upload that has paused must not make the calls beside it wait.
    if (!std::exchange(body_is_flowing_, false) || !exchange_ || body_left_.value_or(0) == 0) return 0;
    // Half, so that the next window is on its way before this one is used up.
    const size_t window = request_window();
    return window >= *body_left_ ? *body_left_ : window / 2;
}

/// The caller's window follows what the backend's socket will take, so that nothing has to wait here.
void Http2Call::on_request_room() {
    if (!exchange_ || request_ended_) return;
    const size_t window = request_window();
    if (body_left_ && window > *body_left_) return;
    const size_t wanted = std::min(exchange_->request_room(), largest_window);
    if (wanted == 0 || window > wanted / 2) return;
    nghttp2_submit_window_update(nghttp2(), NGHTTP2_FLAG_NONE, id_, static_cast<int32_t>(wanted - window));
    session_.schedule_send();
}

// The reply

void Http2Call::on_interim(const http::Head& reply) {
    submit(reply);
}

void Http2Call::on_reply(const http::Head& reply, Afterwards afterwards) {
    reply_begun_ = true;
    drops_request_ = afterwards != Afterwards::carry_on;
    submit(reply);
    if (afterwards == Afterwards::close_connection) session_.go_away();
}

void Http2Call::submit(const http::Head& reply) {
    std::array<char, 3> status{};
    std::to_chars(status.begin(), status.end(), reply.status);

    thread_local std::vector<nghttp2_nv> fields;
    fields.assign({name_and_value(":status", {status.data(), status.size()})});
    reply.for_each([&](const http::Head::Field& field) {
        if (field.role == http::Role::content_length ? reply.length.has_value()
                                                     : http::is_end_to_end(field.role)) {
            fields.push_back(name_and_value(field.name, field.value));
            unsent_head_size_ += field.name.size() + field.value.size();
        }
    });

    if (reply.status < 200) {
        nghttp2_submit_headers(nghttp2(), NGHTTP2_FLAG_NONE, id_, nullptr, fields.data(), fields.size(),
                               nullptr);
    } else {
        const nghttp2_data_provider body{.source = {.ptr = this}, .read_callback = size_data};
        nghttp2_submit_response(nghttp2(), id_, fields.data(), fields.size(),
                                reply.body == http::Body::none ? nullptr : &body);
    }
    offer_data();
}

void Http2Call::on_reply_body(std::string_view bytes) {
    reply_.append(bytes);
    offer_data();
}

void Http2Call::on_reply_end() {
    reply_ended_ = true;
    offer_data();
}

void Http2Call::offer_data() {
    if (std::exchange(data_is_deferred_, false)) nghttp2_session_resume_data(nghttp2(), id_);
    session_.some_call_is_behind_ = true;
    session_.schedule_send();
}

ssize_t Http2Call::size_data(nghttp2_session* /*session*/, int32_t /*id*/, uint8_t* /*unused*/, size_t most,
                             uint32_t* flags, nghttp2_data_source* source, void* /*user*/) {
    Http2Call& call = *static_cast<Http2Call*>(source->ptr);
    if (call.was_reset_ || (call.reply_.empty() && !call.reply_ended_)) {
        call.data_is_deferred_ = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    const size_t size = std::min(most, call.reply_.size());
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (call.reply_ended_ && size == call.reply_.size()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
}

void Http2Call::write_data(const uint8_t* frame_head, size_t size) {
    session_.stream_.output().append(
        std::string_view(reinterpret_cast<const char*>(frame_head), frame_head_size),
        reply_.view().substr(0, size));
    reply_.consume(size);
    if ((written_ + size) / progress_step > written_ / progress_step && hoard_.linked()) hoard_.renew();
    written_ += size;
}

size_t Http2Call::reply_room() {
    const int32_t window = std::min(nghttp2_session_get_stream_remote_window_size(nghttp2(), id_),
                                    nghttp2_session_get_remote_window_size(nghttp2()));
    const size_t room =
        std::max(least_reply_room, std::min<size_t>(std::max(window, 0), session_.stream_.room()));
    if (room > reply_.size()) return room - reply_.size();
    starves_exchange_ = session_.some_call_is_behind_ = true;
    return 0;
}

bool Http2Call::catch_up() {
    const size_t unsent = unsent_head_size_ + reply_.size();
    const bool is_behind = unsent > 0 || was_reset_ || (reply_ended_ && !reply_sent_);
    if (!hoard_.resize(is_behind ? unsent + proxy::memory_for_call : 0)) give_up();
    if (is_behind) return true;
    if (std::exchange(starves_exchange_, false) && exchange_) exchange_->resume_reply();
    return false;
}

bool Http2Call::is_reading(Instant since) {
    const bool took_more = written_ >= std::exchange(written_when_asked_, written_) + progress_step;
    return took_more || (session_.stream_.room() == 0 && session_.stream_.peer_is_reading(since));
}

// Ending

void Http2Call::on_done() {
    exchange_.reset();
    session_.connection_.context().caller_waits.start(*this);
}

void Http2Call::on_sent(bool ends_reply) {
    unsent_head_size_ = 0;
    if (!ends_reply) return;
    reply_sent_ = true;
    if (drops_request_ && !request_ended_) reset(NGHTTP2_NO_ERROR);
}

void Http2Call::on_abort() {
    reset(NGHTTP2_INTERNAL_ERROR);
}

void Http2Call::reset(uint32_t error) {
    if (std::exchange(was_reset_, true)) return;
    reply_.clear();
    hoard_.release();
    session_.some_call_is_behind_ = true;
    nghttp2_submit_rst_stream(nghttp2(), NGHTTP2_FLAG_NONE, id_, error);
    session_.schedule_send();
    on_done();
}

/// The exchange is over, but the caller has not taken all of its reply.
void Http2Call::on_deadline(const net::Deadlines& /*expired*/) {
    if (is_reading(waiting_since())) return session_.connection_.context().caller_waits.start(*this);
    session_.connection_.context().totals.hit(proxy::Limit::body_timeout);
    give_up();
}

void Http2Call::give_up() {
    if (!was_reset_) return reset(NGHTTP2_CANCEL);
    // A caller that will not even take a reset is not reading at all.
    session_.caller_is_deaf_ = true;
    session_.schedule_send();
}

}  // namespace hookgate::downstream
