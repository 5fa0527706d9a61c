#pragma once

#include <string_view>

#include "hookgate/base/buffer.h"

/// The fields that tell a backend who called, and under which name. Calls and checks both carry them.
namespace hookgate::upstream {

inline void write_x_forwarded(Buffer& out, std::string_view caller, std::string_view host) {
    out.append("X-Forwarded-For: ", caller, "\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: ", host,
               "\r\nX-Real-IP: ", caller, "\r\n");
}

inline void write_forwarded(Buffer& out, std::string_view caller, std::string_view host) {
    const bool v4 = !caller.contains(':');
    out.append(v4 ? "Forwarded: for=" : "Forwarded: for=\"[", caller, v4 ? ";host=\"" : "]\";host=\"", host,
               "\";proto=https\r\n");
}

}  // namespace hookgate::upstream
