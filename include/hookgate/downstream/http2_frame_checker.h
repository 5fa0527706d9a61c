#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

struct nghttp2_session;

namespace hookgate::downstream {

/// Finds the faults that nghttp2 ignores because it keeps neither closed streams nor priorities. It goes by
/// the caller's frames alone, so a frame that crosses one of our resets is never a fault.
class Http2FrameChecker {
public:
    /// Call with the bytes that nghttp2 has just taken. Returns the connection's error code, or 0.
    uint32_t check(std::string_view bytes, nghttp2_session* session);

private:
    uint32_t check_frame(nghttp2_session* session);

    std::array<char, 13> start_{};  ///< A frame's head, and the dependency of a PRIORITY frame.
    size_t start_size_ = 0;
    size_t to_skip_ = 24;            ///< At first, the preface.
    std::vector<uint32_t> sending_;  ///< Streams that the caller has opened and not ended, in order.
    uint32_t highest_ = 0;
    uint32_t forgotten_ = 0;  ///< Streams up to this one are not checked.
};

}  // namespace hookgate::downstream
