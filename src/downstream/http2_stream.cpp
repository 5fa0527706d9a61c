#include "hookgate/downstream/http2_stream.h"

#include <array>
#include <charconv>
#include <vector>

#include "hookgate/http/writer.h"

namespace hookgate::downstream {
namespace {

using proxy::progress_step;

constexpr size_t frame_head_size = 9;
constexpr size_t largest_window = 4 * MiB;
/// Every stream that has a backend connection may have this, since the connection is reckoned to hold it.
constexpr size_t least_window = net::SocketPolicy::least_send_limit;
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

Http2Stream::Http2Stream(Http2& session, int32_t id)
    : Closable(session.loop()),
      session_(session),
      id_(id),
      request_(session.connection_.begin_request(*this)),
      reply_account_(context().overload),
      reply_share_(context().totals.usage.unread_replies),
      window_share_(context().totals.usage.window_memory),
      evictable_([this](const overload::Shortage& shortage) { return evict(shortage); }),
      deadline_([this] { on_deadline(); }) {}

void Http2Stream::close() {
    Http2Listing::unlink();
    deadline_.cancel();
    evictable_.unlink();
    charge_reply(0);
    reserve_window(0);
    request_.reset();
}

// The request

void Http2Stream::begin(const http::Head& request) {
    body_left_ = request.length;
    request_->begin(request);
}

void Http2Stream::refuse(const proxy::Refusal& refusal) {
    request_->refuse(refusal);
}

void Http2Stream::on_data(std::string_view bytes) {
    if (!request_ || bytes.empty()) return;
    body_is_flowing_ = true;
    // The last byte waits for the end of the stream, so that a body that is then reset or overrun never looks
    // whole.
    if (body_left_ && (*body_left_ -= bytes.size()) == 0) {
        last_byte_ = bytes.back();
        bytes.remove_suffix(1);
    }
    request_->add_body(bytes);
}

void Http2Stream::on_frame_end(bool ends_request) {
    request_ended_ = ends_request;
    if (!ends_request) return on_body_room();
    reserve_window(0);
    if (request_ && last_byte_) request_->add_body({&*last_byte_, 1});
    if (request_) request_->end_body();
}

/// Below 0 once the initial window has been lowered past what the caller had sent.
int64_t Http2Stream::request_window() const {
    return int64_t{nghttp2_session_get_stream_effective_local_window_size(nghttp2(), id_)} -
           nghttp2_session_get_stream_effective_recv_data_length(nghttp2(), id_) -
           (tolerance_ == Tolerance::none ? 0 : NGHTTP2_INITIAL_WINDOW_SIZE);
}

/// Go may write a frame that it sized before the window was lowered, and after it has acknowledged that. So
/// nghttp2 is given the old window back, in an update that is never sent.
void Http2Stream::tolerate_late_data() {
    if (request_ended_ || tolerance_ != Tolerance::none) return;
    tolerance_ = Tolerance::update_queued;
    nghttp2_submit_window_update(nghttp2(), NGHTTP2_FLAG_NONE, id_, NGHTTP2_INITIAL_WINDOW_SIZE);
}

bool Http2Stream::is_unannounced(const nghttp2_window_update& update) {
    if (tolerance_ != Tolerance::update_queued || update.window_size_increment != NGHTTP2_INITIAL_WINDOW_SIZE)
        return false;
    tolerance_ = Tolerance::granted;
    return true;
}

size_t Http2Stream::due() {
    // An upload that has paused must not make the calls beside it wait.
    if (!std::exchange(body_is_flowing_, false) || !request_ || body_left_.value_or(0) == 0) return 0;
    // Half, so that the next window is on its way before this one is used up.
    const size_t window = std::max<int64_t>(request_window(), 0);
    return window >= *body_left_ ? *body_left_ : window / 2;
}

bool Http2Stream::needs_input() {
    return !request_ || state_ != Reply::pending || (!request_ended_ && request_->body_room() > 0);
}

bool Http2Stream::is_backed_up() const {
    // Once the caller has confirmed a window of 0, its new calls bring only their heads.
    if (request_ended_) return request_->is_waiting() && session_.confirmed_window() > 0;
    const size_t reserved = std::max(window_share_.size(), least_window);
    return body_left_.value_or(SIZE_MAX) > reserved && request_window() > static_cast<int64_t>(reserved);
}

/// A window is a promise to take bytes whatever the backend does, so memory is reserved for it first.
void Http2Stream::on_body_room() {
    if (!request_ || request_ended_) return;
    session_.stream_.resume();
    const int64_t window = request_window();
    if (body_left_ && window >= static_cast<int64_t>(*body_left_)) return;
    size_t wanted = request_->body_room();
    if (wanted > 0 && request_->is_forwarding()) {
        reserve_window(std::min<uint64_t>(body_left_.value_or(largest_window), largest_window));
        wanted = std::max(window_share_.size(), least_window);
    }
    const bool would_finish = wanted >= body_left_.value_or(UINT64_MAX);
    if (wanted == 0 || (window > static_cast<int64_t>(wanted / 2) && !would_finish)) return;
    nghttp2_submit_window_update(nghttp2(), NGHTTP2_FLAG_NONE, id_, static_cast<int32_t>(wanted - window));
    session_.schedule_send();
}

/// Reserves as much of `size` as is fair, or with 0 gives all back.
void Http2Stream::reserve_window(size_t size) {
    session_.granted_windows_ -= window_share_.size();
    size > 0 ? window_share_.reserve_up_to(size) : window_share_.force(0);
    session_.granted_windows_ += window_share_.size();
}

// The reply

void Http2Stream::on_interim(const http::Head& reply) {
    submit(reply);
}

void Http2Stream::on_reply(const http::Head& reply, Afterwards afterwards) {
    state_ = Reply::streaming;
    drops_request_ = afterwards != Afterwards::carry_on;
    submit(reply);
    if (afterwards == Afterwards::close_connection) session_.go_away();
}

void Http2Stream::submit(const http::Head& reply) {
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

    if (const std::string_view id = request_->id_for(reply); !id.empty()) {
        // It never repeats, and would only push other fields out of the compression table.
        fields.push_back(name_and_value(http::request_id_field, id));
        fields.back().flags = NGHTTP2_NV_FLAG_NO_INDEX;
    }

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

void Http2Stream::on_reply_body(std::string_view bytes) {
    reply_.append(bytes);
    offer_data();
}

void Http2Stream::on_reply_end() {
    if (state_ == Reply::streaming) state_ = Reply::complete;
    offer_data();
}

void Http2Stream::offer_data() {
    if (std::exchange(data_is_deferred_, false)) nghttp2_session_resume_data(nghttp2(), id_);
    session_.some_call_is_behind_ = true;
    session_.schedule_send();
}

ssize_t Http2Stream::size_data(nghttp2_session* /*session*/, int32_t /*id*/, uint8_t* /*unused*/, size_t most,
                               uint32_t* flags, nghttp2_data_source* source, void* /*user*/) {
    Http2Stream& call = *static_cast<Http2Stream*>(source->ptr);
    if (call.state_ == Reply::reset || (call.reply_.empty() && call.state_ != Reply::complete)) {
        call.data_is_deferred_ = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    const size_t size = std::min(most, call.reply_.size());
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (call.state_ == Reply::complete && size == call.reply_.size()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
}

void Http2Stream::write_data(const uint8_t* frame_head, size_t size) {
    session_.stream_.output().append(
        std::string_view(reinterpret_cast<const char*>(frame_head), frame_head_size),
        reply_.view().substr(0, size));
    reply_.consume(size);
    if ((written_ + size) / progress_step > written_ / progress_step && evictable_.linked())
        context().overload.track(evictable_, overload::Evictable::Kind::transfer);
    written_ += size;
}

size_t Http2Stream::reply_room() {
    const int32_t window = std::min(nghttp2_session_get_stream_remote_window_size(nghttp2(), id_),
                                    nghttp2_session_get_remote_window_size(nghttp2()));
    const size_t room =
        context().overload.is_short_of_memory() && !reply_.empty()
            ? 0
            : std::max(least_reply_room, std::min<size_t>(std::max(window, 0), session_.stream_.room()));
    if (room > reply_.size()) return room - reply_.size();
    starves_request_ = session_.some_call_is_behind_ = true;
    return 0;
}

/// False if the reply must be given up. Its handler has run, so uploads alone never bring that about.
bool Http2Stream::charge_reply(size_t size) {
    const bool fits_among_replies = reply_share_.resize(size);
    reply_share_.force(size);
    return reply_account_.resize(size) || fits_among_replies;
}

bool Http2Stream::catch_up() {
    if (state_ == Reply::detached) return false;
    const size_t unsent = unsent_head_size_ + reply_.size();
    if (unsent > 0 || state_ == Reply::reset || state_ == Reply::complete) {
        if (!evictable_.linked()) context().overload.track(evictable_, overload::Evictable::Kind::transfer);
        if (!charge_reply(unsent + overload::BufferAccount::memory_for_call)) {
            context().hit(overload::Limit::buffer_memory);
            give_up();
        }
        return true;
    }
    evictable_.unlink();
    charge_reply(0);
    if (std::exchange(starves_request_, false) && request_) request_->resume_reply();
    return false;
}

bool Http2Stream::is_reading(Instant since) {
    const bool took_more = written_ >= std::exchange(written_when_asked_, written_) + progress_step;
    return took_more || (session_.stream_.room() == 0 && session_.stream_.peer_is_reading(since));
}

// Ending

bool Http2Stream::detach() {
    if (!request_ || !request_->is_finishing()) return false;
    state_ = Reply::detached;
    reply_.clear();
    charge_reply(0);
    evictable_.unlink();
    return true;
}

void Http2Stream::on_done() {
    if (state_ == Reply::detached) return session_.drop_call(*this);
    request_.reset();
    context().body_timeouts.start(deadline_);
}

void Http2Stream::on_sent(bool ends_reply) {
    unsent_head_size_ = 0;
    if (!ends_reply) return;
    if (state_ != Reply::reset) state_ = Reply::sent;
    if (drops_request_ && !request_ended_) reset(NGHTTP2_NO_ERROR);
}

void Http2Stream::on_abort() {
    state_ == Reply::detached ? on_done() : reset(NGHTTP2_INTERNAL_ERROR);
}

void Http2Stream::reset(uint32_t error) {
    if (std::exchange(state_, Reply::reset) == Reply::reset) return;
    reply_.clear();
    charge_reply(0);
    evictable_.unlink();
    session_.some_call_is_behind_ = true;
    nghttp2_submit_rst_stream(nghttp2(), NGHTTP2_FLAG_NONE, id_, error);
    session_.schedule_send();
    on_done();
}

/// The request is over, but the caller has not taken all of its reply.
void Http2Stream::on_deadline() {
    if (is_reading(deadline_.started())) return context().body_timeouts.start(deadline_);
    context().hit(overload::Limit::body_timeout);
    give_up();
}

size_t Http2Stream::evict(const overload::Shortage& shortage) {
    using Of = overload::Shortage::Of;
    if ((shortage.resource != Of::memory && shortage.resource != Of::connections) ||
        is_reading(evictable_.since()))
        return 0;
    give_up();
    return 1;
}

void Http2Stream::give_up() {
    if (state_ != Reply::reset) return reset(NGHTTP2_CANCEL);
    // A caller that will not even take a reset is not reading at all.
    session_.end_soon(Http2::State::aborting);
}

}  // namespace hookgate::downstream
