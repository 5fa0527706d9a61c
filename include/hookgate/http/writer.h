#pragma once

#include <string_view>

#include "hookgate/base/buffer.h"
#include "hookgate/http/head.h"

/// Writes HTTP/1.1.
namespace hookgate::http {

inline constexpr std::string_view end_of_head = "\r\n";
inline constexpr std::string_view last_chunk = "0\r\n\r\n";
inline constexpr std::string_view chunked_field = "Transfer-Encoding: chunked\r\n";
inline constexpr std::string_view websocket_fields = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
inline constexpr std::string_view request_id_field = "X-Request-Id";

std::string_view reason_phrase(int status);

inline void write_field(Buffer& out, std::string_view name, std::string_view value) {
    out.append(name, ": ", value, "\r\n");
}

void write_length(Buffer& out, uint64_t length, std::string_view name = "Content-Length");

void write_request_line(Buffer& out, std::string_view method, std::string_view target);

/// Whether a reply's field belongs to the message, and not to the connection that it came over.
inline bool is_end_to_end(Role role) {
    return role != Role::connection && role != Role::hop_by_hop && role != Role::transfer_encoding;
}

/// The status line and the end-to-end fields. The caller adds its own, and end_of_head.
void write_reply_head(Buffer& out, const Head& reply);

/// Writes nothing for no bytes, since an empty chunk would end the body.
void write_chunk(Buffer& out, std::string_view bytes);

/// The head of a reply of hookgate's own.
Head own_reply(int status, size_t length, std::string_view type = "text/plain; charset=utf-8");

}  // namespace hookgate::http
