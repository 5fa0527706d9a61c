#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hookgate/http/head.h"

/// Rewrites odd lines that have one meaning into the strict form that llhttp takes. Any other line is
/// returned as it came, for llhttp to refuse. Lines come and go with their line ends.
///
/// llhttp's lenient flags are no substitute. None of them admits UTF-8 in a target, and each loosens more
/// than it names.
namespace hookgate::http {

/// For the lines of one head, in order.
class HeadNormaliser {
public:
    explicit HeadNormaliser(bool is_request) : is_request_(is_request) {}

    /// False if no start line begins with these bytes, so that there is no point in waiting for its end.
    static bool may_begin(std::string_view bytes, bool is_request);

    /// Empty for a line that is dropped.
    std::string rewrite(std::string_view line);

    /// Puts into the parsed head what llhttp was not shown. Its method then lasts as long as this object.
    void restore(Head& head) const;

private:
    using Rewritten = std::optional<std::string>;

    Rewritten request_line(std::string_view text);
    Rewritten status_line(std::string_view text);
    Rewritten field_line(std::string_view text);
    bool is_redundant_framing(Role role, std::string_view value);

    bool is_request_;
    bool in_fields_ = false;
    bool dropped_framing_ = false;
    std::string method_;
    std::optional<std::string> target_;
    std::string framing_;  ///< The value of a reply's first Content-Length or Transfer-Encoding.
    Role framing_role_ = Role::payload;
};

/// For a reply's chunk sizes, the line ends after its chunks, and its trailers. Empty for a line that is
/// dropped.
std::string normalise_chunk_line(std::string_view line, bool in_trailers);

}  // namespace hookgate::http
