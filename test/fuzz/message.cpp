#include "message.h"

#include <charconv>

#include "hookgate/base/text.h"

namespace hookgate::fuzz {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool is_token(std::string_view text) {
    constexpr auto allowed = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
    return !text.empty() && to_lower(text).find_first_not_of(allowed) == nowhere;
}

/// Too large a number is the largest.
uint64_t take_number(std::string_view text, int base, Message& message) {
    uint64_t number = UINT64_MAX;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
    if (error != std::errc() || end != text.end()) message.tidy = false;
    return number;
}

std::optional<std::string_view> take_line(std::string_view& bytes, Message& message) {
    if (bytes.find('\n') == nowhere) return std::nullopt;
    const std::string_view ended = take_until(bytes, '\n');
    const std::string_view line = ended.substr(0, ended.find_last_not_of('\r') + 1);
    if (ended.size() != line.size() + 1) message.tidy = false;
    const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == '\x7f'; };
    if (std::any_of(line.begin(), line.end(), is_control)) message.tidy = false;
    return line;
}

std::optional<Message> take_head(std::string_view& bytes) {
    Message message;
    std::string_view rest = bytes.substr(std::min(bytes.size(), bytes.find_first_not_of("\r\n")));
    message.tidy = rest.size() == bytes.size();
    std::optional<std::string_view> line = take_line(rest, message);
    while (line && !line->empty()) {
        const std::string_view word = line->substr(0, line->find_first_of(" \t"));
        line->remove_prefix(std::min(line->size(), word.size() + 1));
        if (!word.empty()) message.words.emplace_back(word);
        if (word.empty() && message.words.size() < 2) message.tidy = false;
    }
    while ((line = take_line(rest, message)) && !line->empty()) {
        if (line->find(':') == nowhere) message.tidy = false;
        const std::string_view name = take_until(*line, ':');
        if (!is_token(name)) message.tidy = false;
        message.fields.push_back({to_lower(name), std::string(trim(*line))});
    }
    if (!line) return std::nullopt;
    if (message.words.size() < 2 || message.count("content-length") + message.count("transfer-encoding") > 1)
        message.tidy = false;
    message.words.resize(std::max<size_t>(message.words.size(), 2));
    bytes = rest;
    return message;
}

bool take_bytes(std::string_view& bytes, uint64_t size, Message& message) {
    const std::string_view taken = bytes.substr(0, size);
    message.body += taken;
    bytes.remove_prefix(taken.size());
    return taken.size() == size;
}

bool take_chunks(std::string_view& bytes, Message& message) {
    while (std::optional<std::string_view> line = take_line(bytes, message)) {
        const uint64_t size = take_number(*line, 16, message);
        if (size == 0) {
            while ((line = take_line(bytes, message)) && !line->empty()) message.tidy = false;
            return line.has_value();
        }
        if (!take_bytes(bytes, size, message) || !(line = take_line(bytes, message))) return false;
        if (!line->empty()) {
            message.tidy = false;
            return false;
        }
    }
    return false;
}

/// False if the head says nothing of a body.
bool take_framed_body(std::string_view& bytes, Message& message) {
    const auto is_coding = [](const Message::Field& field) {
        return field.name == "transfer-encoding" && to_lower(field.value) != "identity";
    };
    if (std::any_of(message.fields.begin(), message.fields.end(), is_coding)) {
        message.whole = take_chunks(bytes, message);
    } else if (message.count("content-length") > 0) {
        message.whole = take_bytes(bytes, take_number(message.value("content-length"), 10, message), message);
    } else {
        return false;
    }
    return true;
}

}  // namespace

size_t Message::count(std::string_view name) const {
    return std::count_if(fields.begin(), fields.end(),
                         [&](const Field& field) { return field.name == name; });
}

std::string Message::value(std::string_view name) const {
    for (const Field& field : fields) {
        if (field.name == name) return field.value;
    }
    return {};
}

int Message::status() const {
    int status = 0;
    std::from_chars(words[1].data(), words[1].data() + words[1].size(), status);
    return status;
}

std::optional<Message> take_request(std::string_view& bytes) {
    std::optional<Message> request = take_head(bytes);
    if (!request) return std::nullopt;
    if (request->words.size() != 3 || !is_token(request->words[0]) || request->words[2] != "HTTP/1.1")
        request->tidy = false;
    if (!take_framed_body(bytes, *request)) request->whole = true;
    return request;
}

std::optional<Message> take_reply(std::string_view& bytes, bool answers_head, bool closed) {
    std::optional<Message> reply;
    bool tidy = true;
    do {
        if (!(reply = take_head(bytes))) return std::nullopt;
        tidy = reply->tidy =
            tidy && reply->tidy && reply->words[0] == "HTTP/1.1" && reply->words[1].size() == 3;
    } while (reply->status() < 200);

    if (answers_head || reply->status() == 204 || reply->status() == 304) {
        reply->whole = true;
    } else if (!take_framed_body(bytes, *reply)) {
        take_bytes(bytes, bytes.size(), *reply);
        reply->whole = closed;
    }
    return reply;
}

}  // namespace hookgate::fuzz
