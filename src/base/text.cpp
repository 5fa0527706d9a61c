#include "hookgate/base/text.h"

#include <openssl/asn1.h>

#include <array>
#include <ctime>
#include <format>
#include <system_error>

namespace hookgate {
namespace {

/// Whether a code point shows as itself, and leaves the rest of its line alone.
bool is_visible(unsigned long code) {
    const auto within = [&](unsigned long first, unsigned long last) {
        return code >= first && code <= last;
    };
    const bool control = code < 0x20 || within(0x7F, 0x9F) || within(0x2028, 0x2029);
    const bool bidi =
        code == 0x061C || within(0x200E, 0x200F) || within(0x202A, 0x202E) || within(0x2066, 0x2069);
    // Pasted into a setting, these would make a wrong value look right.
    const bool blank = code == 0xA0 || code == 0x200B || code == 0x2060 || code == 0xFEFF;
    const bool no_character =
        within(0xD800, 0xDFFF) || within(0xFDD0, 0xFDEF) || (code & 0xFFFE) == 0xFFFE || code > 0x10FFFF;
    return !control && !bidi && !blank && !no_character;
}

}  // namespace

std::string to_lower(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) c = to_lower(c);
    return lower;
}

std::string_view trim(std::string_view text) {
    const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
    while (!text.empty() && blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && blank(text.back())) text.remove_suffix(1);
    return text;
}

std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view before = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(before.size() + 1, text.size()));
    return before;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string joined;
    for (const std::string& part : parts) {
        if (&part != parts.data()) joined += separator;
        joined += part;
    }
    return joined;
}

bool is_covered(std::string_view host, const std::vector<std::string>& names) {
    const std::string_view parent = host.substr(std::min(host.find('.'), host.size()));
    return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
        return equals_ignoring_case(name, host) ||
               (name.starts_with("*.") && equals_ignoring_case(name.substr(1), parent));
    });
}

std::string percent_encoded(std::string_view text, std::string_view also) {
    std::string encoded;
    for (const char c : text) {
        if (c > ' ' && c <= '~' && !also.contains(c)) {
            encoded += c;
        } else {
            encoded += std::format("%{:02X}", static_cast<unsigned char>(c));
        }
    }
    return encoded;
}

std::string printable(std::string_view text) {
    std::string safe;
    safe.reserve(text.size());
    while (!text.empty()) {
        const auto* const bytes = reinterpret_cast<const unsigned char*>(text.data());
        unsigned long code = 0;
        const int size = UTF8_getc(bytes, static_cast<int>(std::min<size_t>(text.size(), 4)), &code);
        if (size > 0 && is_visible(code)) {
            safe += text.substr(0, size);
            text.remove_prefix(size);
        } else {
            safe += std::format("\\x{:02x}", *bytes);
            text.remove_prefix(1);
        }
    }
    return safe;
}

std::string duration_text(Duration duration) {
    const auto ms = duration.count();
    if (ms % 1000 != 0) return std::format("{}ms", ms);
    if (ms == 0 || ms % 60'000 != 0 || ms == 60'000) return std::format("{}s", ms / 1000);
    if (ms % 3'600'000 != 0) return std::format("{}m", ms / 60'000);
    if (ms % 86'400'000 != 0 || ms == 86'400'000) return std::format("{}h", ms / 3'600'000);
    return std::format("{}d", ms / 86'400'000);
}

std::string size_text(size_t bytes) {
    if (bytes == 0 || bytes % KiB != 0) return std::format("{}B", bytes);
    if (bytes % MiB != 0) return std::format("{}KiB", bytes / KiB);
    if (bytes % (1024 * MiB) != 0) return std::format("{}MiB", bytes / MiB);
    return std::format("{}GiB", bytes / (1024 * MiB));
}

std::string date_text(Date date) {
    const time_t seconds = date.time_since_epoch().count();
    tm utc{};
    gmtime_r(&seconds, &utc);
    std::array<char, 32> text{};
    return {text.data(), strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &utc)};
}

std::string errno_text(int error) {
    std::string text = std::generic_category().message(error);
    text[0] = to_lower(text[0]);
    return text;
}

}  // namespace hookgate
