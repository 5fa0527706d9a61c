#include "hookgate/http/writer.h"

#include <array>
#include <ctime>
#include <string>

namespace hookgate::http {

std::string_view reason_phrase(int status) {
    switch (status) {
        case 100: return "Continue";
        case 200: return "OK";
        case 202: return "Accepted";
        case 308: return "Permanent Redirect";
        case 400: return "Bad Request";
        case 403: return "Forbidden";
        case 404: return "Not Found";
        case 405: return "Method Not Allowed";
        case 408: return "Request Timeout";
        case 413: return "Content Too Large";
        case 421: return "Misdirected Request";
        case 429: return "Too Many Requests";
        case 431: return "Request Header Fields Too Large";
        case 502: return "Bad Gateway";
        case 503: return "Service Unavailable";
        case 504: return "Gateway Timeout";
        default: return "";
    }
}

void write_length(Buffer& out, uint64_t length, std::string_view name) {
    out.append(name, ": ");
    out.append_number(length);
    out.append("\r\n");
}

void write_request_line(Buffer& out, std::string_view method, std::string_view target) {
    out.append(method, " ", target, " HTTP/1.1\r\n");
}

void write_reply_head(Buffer& out, const Head& reply) {
    out.append("HTTP/1.1 ");
    out.append_number(reply.status);
    out.append(" ", reply.target, "\r\n");
    reply.for_each([&](const Head::Field& field) {
        if (field.role == Role::content_length) {
            if (reply.length) write_length(out, *reply.length, field.name);
        } else if (is_end_to_end(field.role)) {
            out.append(field.line());
        }
    });
}

void write_chunk(Buffer& out, std::string_view bytes) {
    if (bytes.empty()) return;
    out.append_number(bytes.size(), 16);
    out.append("\r\n", bytes, "\r\n");
}

Head own_reply(int status, size_t length, std::string_view type) {
    Head reply;
    reply.status = status;
    reply.target = reason_phrase(status);
    if (status < 200) return reply;
    reply.body = Body::sized;
    reply.length = length;
    // The names are English, since hookgate never sets a locale.
    const std::time_t now = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> date{};
    reply.add("Date", {date.data(), std::strftime(date.data(), date.size(), "%a, %d %b %Y %T GMT",
                                                  gmtime_r(&now, &parts))});
    reply.add("Content-Type", type);
    reply.add("X-Content-Type-Options", "nosniff");
    reply.add("Content-Length", std::to_string(length));
    return reply;
}

}  // namespace hookgate::http
