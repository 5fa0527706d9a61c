#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/config/settings.h"

namespace hookgate::config {

/// What an option describes. Limits belong to the process; `path` options exist only in a file.
enum class Scope { process, limits, site, backend, path };

constexpr bool is_process_wide(Scope scope) {
    return scope == Scope::process || scope == Scope::limits;
}

/// What a file may hold for an option, besides a string.
enum class Literal { none, integer, boolean };

/// What options write into. It starts out holding the defaults.
struct Draft {
    Settings settings;
    Site site;
    Path path;
    Backend backend;
    std::vector<Url> urls;
};

/// A flag, and the TOML key of the same name.
struct Option {
    Scope scope;
    std::string_view name;
    std::string_view help;
    std::string_view placeholder;  ///< Such as "DURATION". Empty for a switch.
    Literal literal;
    bool repeatable;

    /// Replaces what the draft holds. Unless the option is repeatable, there is exactly one value.
    std::optional<Problem> (*apply)(const std::vector<std::string>& values, std::string_view folder,
                                    Draft& draft);
    /// The default as it would be typed, or empty if there is none.
    std::string (*default_text)();
    bool for_paths_too = false;  ///< A site or a path may have a value of its own.
};

std::span<const Option> options();

/// Null if there is no such option.
const Option* find_option(std::string_view name);

}  // namespace hookgate::config
