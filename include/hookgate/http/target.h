#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hookgate/http/head.h"

namespace hookgate::http {

/// Why a request cannot be forwarded with one meaning only, if so. Applies to every version of HTTP.
std::optional<std::string_view> find_ambiguity(const Head& request);

/// Cuts "https://host/path" down to "/path", if Host names the same host. Any other target is left for
/// find_ambiguity() to refuse.
void to_origin_form(Head& request);

/// The path of a target in origin or absolute form, as it was sent.
std::string_view path_of(std::string_view target);

/// The authority of a target in absolute form, or nothing.
std::string_view authority_of(std::string_view target);

/// A Host field's name or address, without port, brackets or trailing dot.
std::string_view host_of(std::string_view authority);

/// Whether `path` is `prefix` or lies below it, by whole segments.
bool is_under(std::string_view path, std::string_view prefix);

/// What is left of a target that lies under `prefix`. It starts with a slash.
std::string without_prefix(std::string_view target, std::string_view prefix);

/// Whether a request asks for a WebSocket, or a reply agrees to one. No other upgrade is passed on, since
/// one to HTTP/2 would carry requests that hookgate has not seen.
bool upgrades_to_websocket(const Head& head);

/// The path as the most lenient server might read it: fully decoded, with backslashes as slashes, and without
/// empty segments or `;parameters`. None if it has a dot segment in any spelling, since servers resolve those
/// in too many ways.
std::optional<std::string> lenient_path(std::string_view path);

}  // namespace hookgate::http
