#include "hookgate/downstream/http2_frame_checker.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>

namespace hookgate::downstream {
namespace {

constexpr size_t head_bytes = 9;
/// A caller need not end a stream that we reset, so the list would otherwise grow for ever.
constexpr size_t most_tracked_streams = 256;

/// The 31-bit number in these four bytes.
uint32_t number_at(const char* bytes) {
    uint32_t number = 0;
    for (const char byte : std::string_view(bytes, 4)) number = number << 8 | static_cast<uint8_t>(byte);
    return number & INT32_MAX;
}

}  // namespace

uint32_t Http2FrameChecker::check(std::string_view bytes, nghttp2_session* session) {
    while (to_skip_ < bytes.size()) {
        bytes.remove_prefix(to_skip_);
        const bool is_priority = start_size_ >= head_bytes;
        const size_t wanted = is_priority ? start_.size() : head_bytes;
        to_skip_ = bytes.copy(&start_[start_size_], wanted - start_size_);
        start_size_ += to_skip_;
        const size_t length = number_at(start_.data()) >> 8;
        const bool awaits_dependency = !is_priority && start_[3] == NGHTTP2_PRIORITY && length == 5;
        if (start_size_ < wanted || awaits_dependency) continue;
        if (const uint32_t error = check_frame(session)) return error;
        to_skip_ += head_bytes + length - start_size_;
        start_size_ = 0;
    }
    to_skip_ -= bytes.size();
    return 0;
}

uint32_t Http2FrameChecker::check_frame(nghttp2_session* session) {
    const char type = start_[3];
    const uint32_t id = number_at(&start_[5]);
    if (type == NGHTTP2_PRIORITY && start_size_ > head_bytes)
        return id == 0 || id == number_at(&start_[head_bytes]) ? NGHTTP2_PROTOCOL_ERROR : 0;
    if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA && type != NGHTTP2_RST_STREAM) return 0;

    const bool ends = type == NGHTTP2_RST_STREAM || (start_[4] & NGHTTP2_FLAG_END_STREAM) != 0;
    if (id > highest_) {
        highest_ = id;
        if (!ends) sending_.push_back(id);
        if (sending_.size() > most_tracked_streams) {
            forgotten_ = sending_.front();
            sending_.erase(sending_.begin());
        }
    } else if (const auto found = std::lower_bound(sending_.begin(), sending_.end(), id);
               found != sending_.end() && *found == id) {
        if (ends) sending_.erase(found);
    } else if (id > forgotten_ && type == NGHTTP2_HEADERS) {
        // The stream is closed, or was passed over and so never opened.
        return NGHTTP2_STREAM_CLOSED;
    } else if (id > forgotten_ && type == NGHTTP2_DATA) {
        // Only a stream error: DATA that races the caller's own reset must not end its other calls.
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, static_cast<int32_t>(id),
                                  NGHTTP2_STREAM_CLOSED);
    }
    return 0;
}

}  // namespace hookgate::downstream
