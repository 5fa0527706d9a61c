#include "hookgate/http/normaliser.h"

#include <algorithm>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"

namespace hookgate::http {
namespace {

constexpr std::string_view crlf = "\r\n";
constexpr std::string_view blanks = " \t";
constexpr std::string_view version_prefix = "HTTP/";
constexpr std::string_view method_characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
constexpr std::string_view token_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~";

bool is_visible(unsigned char c) {
    return c > ' ' && c != '\x7f';
}

bool is_ascii(unsigned char c) {
    return c < 0x80;
}

/// Removes and returns the leading run of characters from `set`.
std::string_view take_run(std::string_view& text, std::string_view set) {
    const std::string_view run = text.substr(0, text.find_first_not_of(set));
    text.remove_prefix(run.size());
    return run;
}

std::string_view without_trailing(std::string_view text, std::string_view set) {
    return text.substr(0, text.find_last_not_of(set) + 1);
}

}  // namespace

bool HeadNormaliser::may_begin(std::string_view bytes, bool is_request) {
    if (is_request) return !take_run(bytes, method_characters).empty();
    return equals_ignoring_case(bytes.substr(0, version_prefix.size()),
                                version_prefix.substr(0, bytes.size()));
}

std::string HeadNormaliser::rewrite(std::string_view line) {
    const bool is_start_line = !std::exchange(in_fields_, true);
    const std::string_view text = without_trailing(line, crlf);
    // A forwarder in front may not end a request's line where hookgate would, so only CRLF ends one.
    const bool ends_well = !is_request_ || line.substr(text.size()) == crlf;
    if (!ends_well || text.contains('\r')) return std::string(line);

    Rewritten rewritten = !is_start_line ? field_line(text)
                          : is_request_  ? request_line(text)
                                         : status_line(text);
    return rewritten ? std::move(*rewritten) : std::string(line);
}

void HeadNormaliser::restore(Head& head) const {
    if (!method_.empty()) head.method = method_;
    if (target_) head.target = *target_;
    // Such a backend may be wrong about where its reply ends, and the rest must not reach the next caller.
    if (dropped_framing_) head.keep_alive = false;
}

/// llhttp knows a fixed list of methods, and only ASCII targets, so it is given stand-ins for both.
HeadNormaliser::Rewritten HeadNormaliser::request_line(std::string_view text) {
    const std::string_view method = take_run(text, method_characters);
    if (method.empty() || take_run(text, " ").empty()) return std::nullopt;
    const std::string_view target = take_until(text, ' ');
    take_run(text, " ");
    const std::string_view version = without_trailing(text, " ");
    if ((version != "HTTP/1.1" && version != "HTTP/1.0") ||
        (!target.starts_with('/') && authority_of(target).empty()) ||
        !std::all_of(target.begin(), target.end(), is_visible)) {
        return std::nullopt;
    }
    method_ = method;
    target_ = target;
    return std::string("POST / ").append(version).append(crlf);
}

HeadNormaliser::Rewritten HeadNormaliser::status_line(std::string_view text) {
    if (!equals_ignoring_case(text.substr(0, version_prefix.size()), version_prefix)) return std::nullopt;
    text.remove_prefix(version_prefix.size());
    const std::string_view version = take_run(text, "0123456789.");
    if (version.empty() || take_run(text, blanks).empty()) return std::nullopt;
    const std::string_view status = take_run(text, "0123456789");
    if (status.size() != 3) return std::nullopt;
    // IIS has statuses such as 404.1.
    if (text.starts_with('.')) take_run(text, "0123456789.");
    if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    target_ = text;

    // Nothing says that a server which names some other version keeps its connections open.
    const bool is_persistent = version.starts_with("1.") && version != "1.0";
    return std::string(is_persistent ? "HTTP/1.1 " : "HTTP/1.0 ").append(status).append(" \r\n");
}

HeadNormaliser::Rewritten HeadNormaliser::field_line(std::string_view text) {
    if (text.empty()) return std::string(crlf);
    const bool has_colon = text.contains(':');
    const std::string_view name = take_until(text, ':');
    if (name.empty() || !std::all_of(name.begin(), name.end(), is_visible)) return std::nullopt;
    const Role role = role_of(name);
    // Beyond ASCII, case folding can turn a name into Transfer-Encoding.
    if (is_request_ &&
        (role != Role::payload || !has_colon || !std::all_of(name.begin(), name.end(), is_ascii))) {
        return std::nullopt;
    }
    if (!has_colon || name.find_first_not_of(token_characters) != std::string_view::npos) {
        return role == Role::payload ? Rewritten("") : std::nullopt;
    }

    take_run(text, blanks);
    std::string value(without_trailing(text, blanks));
    if (is_redundant_framing(role, value)) {
        dropped_framing_ = true;
        return "";
    }
    if (role == Role::payload) {
        const auto is_stray = [](char c) { return !is_visible(c) && c != '\t' && c != '\0'; };
        std::replace_if(value.begin(), value.end(), is_stray, ' ');
    }
    return std::string(name).append(": ").append(value).append(crlf);
}

bool HeadNormaliser::is_redundant_framing(Role role, std::string_view value) {
    if (role != Role::content_length && role != Role::transfer_encoding) return false;
    if (role == Role::transfer_encoding && equals_ignoring_case(value, "identity")) return true;
    if (framing_role_ != Role::payload) return role == framing_role_ && equals_ignoring_case(value, framing_);
    framing_role_ = role;
    framing_ = value;
    return false;
}

std::string normalise_chunk_line(std::string_view line, bool in_trailers) {
    if (line == "\n" || line == crlf) return std::string(crlf);
    if (in_trailers) return {};
    std::string_view rest = line;
    const std::string_view size = take_run(rest, "0123456789abcdefABCDEF");
    take_run(rest, blanks);
    const bool is_size = !size.empty() && (rest == "\n" || rest == crlf || rest.starts_with(';'));
    return is_size ? std::string(size).append(crlf) : std::string(line);
}

}  // namespace hookgate::http
