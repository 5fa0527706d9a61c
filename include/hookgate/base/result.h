#pragma once

#include <expected>
#include <string>
#include <utility>

namespace hookgate {

/// Something wrong outside the process, told so that an operator can act on it.
/// The parts may hold text from outside: whoever prints them escapes them.
struct Problem {
    std::string code;   ///< A stable snake_case word from a fixed set, used as a metric label.
    std::string where;  ///< The file, address or object.
    std::string why;
    std::string fix;
    /// Stands in for `why` before readers who must not learn a receiver's paths. Empty if `why` names none.
    std::string why_without_paths;

    /// "where: why. Fix: fix", on one line and safe to print.
    std::string text() const;

    bool operator==(const Problem&) const = default;
};

/// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result : public std::expected<T, Problem> {
public:
    Result(T value) : std::expected<T, Problem>(std::in_place, std::move(value)) {}
    Result(Problem problem) : std::expected<T, Problem>(std::unexpect, std::move(problem)) {}

    const Problem& problem() const { return this->error(); }
};

[[noreturn]] void crash(const char* expected);

/// Crashes on a state that no peer, file or setting can cause.
inline void ensure(bool holds, const char* what) {
    if (!holds) crash(what);
}

}  // namespace hookgate
