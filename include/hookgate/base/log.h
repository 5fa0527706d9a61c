#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

/// Lines for stderr. Any thread may log, and none ever waits for the reader.
/// Everything is escaped here, so callers pass outside text as it came.
namespace hookgate::log {

enum class Level { info, warning, error };
enum class Format { text, json };

struct Field {
    std::string_view name;
    std::string_view value;  ///< Left out when empty.
};
using Fields = std::initializer_list<Field>;

void write(Level level, std::string_view message, Fields fields = {});

inline void info(std::string_view message, Fields fields = {}) {
    write(Level::info, message, fields);
}
inline void warning(std::string_view message, Fields fields = {}) {
    write(Level::warning, message, fields);
}
inline void error(std::string_view message, Fields fields = {}) {
    write(Level::error, message, fields);
}

/// A warning that peers can cause at will. The first `allowance` are written; further ones with the same
/// message and `kind` are counted, and summarised once a minute. `kind` must come from a bounded set.
void repeating(std::string_view kind, std::string_view message, Fields fields = {}, uint64_t allowance = 1);

void set_format(Format format);

/// Lines lost because stderr was not being read.
uint64_t dropped_lines();

/// Carries lines to stderr on a thread of its own. While there is no Writer, nothing is logged.
class Writer {
public:
    Writer();
    /// Writes what is left, but gives a blocked stderr only a moment.
    ~Writer();
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
};

}  // namespace hookgate::log
