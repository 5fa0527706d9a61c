#pragma once

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/units.h"

namespace hookgate {

/// Unlike `std::print`, this does not throw if the stream is closed or full. `std::ferror` tells afterwards.
inline void write_text(std::string_view text, std::FILE* stream = stdout) {
    std::fwrite(text.data(), 1, text.size(), stream);
}

constexpr char to_lower(char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
}

constexpr bool equals_ignoring_case(std::string_view a, std::string_view b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](char x, char y) { return to_lower(x) == to_lower(y); });
}

std::string to_lower(std::string_view text);

/// Without leading and trailing white space.
std::string_view trim(std::string_view text);

/// Removes and returns what comes before the first `separator`, and drops the separator.
std::string_view take_until(std::string_view& text, char separator);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// Whether one of `names` is `host`, or a wildcard for it.
bool is_covered(std::string_view host, const std::vector<std::string>& names);

/// Appends `item` unless the list has it.
template <class T>
void add_once(std::vector<T>& list, const T& item) {
    if (!std::ranges::contains(list, item)) list.push_back(item);
}

/// Writes spaces, bytes outside printable ASCII and those in `also` as %NN.
std::string percent_encoded(std::string_view text, std::string_view also);

/// Gives valid UTF-8. Stray bytes, and characters that steer the display or hide, are written as \xNN.
std::string printable(std::string_view text);

std::string duration_text(Duration duration);  ///< "250ms", "3s", "2m"
std::string size_text(size_t bytes);           ///< "64KiB"
std::string date_text(Date date);              ///< "2030-01-31T12:00:00Z"
std::string errno_text(int error);             ///< "connection refused"

}  // namespace hookgate
