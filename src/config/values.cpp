#include "hookgate/config/values.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <format>
#include <limits>
#include <set>
#include <span>

#include "hookgate/base/text.h"

namespace hookgate::config {
namespace {

struct Unit {
    std::string_view name;
    double factor;
};

constexpr auto time_units =
    std::to_array<Unit>({{"ms", 1}, {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}});
constexpr auto size_units = std::to_array<Unit>({{"", 1},
                                                 {"B", 1},
                                                 {"KiB", KiB},
                                                 {"Ki", KiB},
                                                 {"MiB", MiB},
                                                 {"Mi", MiB},
                                                 {"GiB", 1024 * MiB},
                                                 {"Gi", 1024 * MiB}});

/// Removes a number and its unit from the front of `text`, and returns their product.
/// A double cannot wrap around, and is exact over every range that is allowed.
std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of("0123456789."));
    text.remove_prefix(name.size());

    double number = 0;
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, number);
    if (error != std::errc() || stop != end) return std::nullopt;
    for (const Unit& unit : units) {
        if (unit.name == trim(name)) return number * unit.factor;
    }
    return std::nullopt;
}

Problem out_of_range(std::string_view text, const std::string& least, const std::string& most) {
    return wrong(in_quotes(text) + " is out of range",
                 std::format("give a value from {} to {}", least, most));
}

Problem not_an_object_name(std::string_view name) {
    return wrong(in_quotes(name) + " is not the name of a Kubernetes object",
                 R"(give the name that kubectl lists: lower-case letters, digits, "-" and ".")");
}

/// Kubernetes' rule for these kinds of object, which also makes the name safe in a URL's path.
bool is_object_name(std::string_view name) {
    const auto alphanumeric = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
    return !name.empty() && name.size() <= 253 && alphanumeric(name.front()) && alphanumeric(name.back()) &&
           std::all_of(name.begin(), name.end(),
                       [&](char c) { return alphanumeric(c) || c == '-' || c == '.'; });
}

Result<std::string> working_folder() {
    std::array<char, PATH_MAX> folder{};
    if (getcwd(folder.data(), folder.size()) != nullptr) return std::string(folder.data());
    return wrong("cannot find the working folder: " + errno_text(errno), "give an absolute path");
}

}  // namespace

Problem wrong(std::string why, std::string fix) {
    return {"settings_invalid", "", std::move(why), std::move(fix)};
}

Problem located(std::string where, Problem problem) {
    problem.where = std::move(where);
    return problem;
}

std::string in_quotes(std::string_view text) {
    constexpr size_t shown = 120;
    return std::format("\"{}{}\"", text.substr(0, shown), text.size() > shown ? "..." : "");
}

void remove_repeats(std::vector<std::string>& texts) {
    std::set<std::string> seen;
    std::erase_if(texts, [&](const std::string& text) { return !seen.insert(text).second; });
}

Result<bool> parse_switch(std::string_view text) {
    if (text == "true" || text == "false") return text == "true";
    return wrong(in_quotes(text) + " is neither true nor false", "write true or false");
}

Result<size_t> parse_count(std::string_view text, size_t least, size_t most) {
    size_t count = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, count);
    if (error == std::errc() && stop == end && count >= least && count <= most) return count;
    return wrong(in_quotes(text) + " is not a number that is allowed here",
                 std::format("give a whole number from {} to {}", least, most));
}

Result<Duration> parse_duration(std::string_view text, Duration least, Duration most) {
    double total = 0;
    std::string_view rest = text == "0" ? "0s" : text;
    do {
        const std::optional<double> part = take_quantity(rest, time_units);
        if (!part) {
            return wrong(in_quotes(text) + " is not a duration",
                         R"(write a number and a unit, such as "250ms", "3s", "2m" or "1h")");
        }
        total += *part;
    } while (!rest.empty());

    const std::chrono::duration<double, Duration::period> exact(total);
    if (exact < least || exact > most) {
        return out_of_range(text, duration_text(least), duration_text(most));
    }
    return std::chrono::round<Duration>(exact);
}

Result<size_t> parse_size(std::string_view text, uint64_t least, uint64_t most) {
    std::string_view rest = text;
    const std::optional<double> bytes = take_quantity(rest, size_units);
    // "1.024" may be meant as 1024, and is no number of bytes as it stands.
    const bool fraction_of_bytes = text.contains('.') && !text.contains('i');
    if (!bytes || !rest.empty() || fraction_of_bytes) {
        return wrong(in_quotes(text) + " is not a size",
                     R"(write a whole number of bytes, or a size such as "64KiB", "8MiB" or "1GiB")");
    }
    most = std::min<uint64_t>(most, std::numeric_limits<size_t>::max());
    if (*bytes < static_cast<double>(least) || *bytes > static_cast<double>(most)) {
        return out_of_range(text, size_text(least), size_text(most));
    }
    return static_cast<size_t>(std::llround(*bytes));
}

Result<RateLimit> parse_rate(std::string_view text) {
    constexpr size_t most_calls = 1'000'000;
    std::string_view per = text;
    const Result<size_t> calls = parse_count(take_until(per, '/'), 1, most_calls);
    const Result<Duration> period =
        parse_duration(per.size() == 1 ? "1" + std::string(per) : std::string(per), 1s);
    if (calls && period) return RateLimit{*calls, *period};
    return wrong(
        in_quotes(text) + " is not a rate",
        R"(write up to a million calls for a time of a second to a day, such as "20/s", "600/m" or "5/10s")");
}

Result<log::Format> parse_log_format(std::string_view text) {
    if (equals_ignoring_case(text, "text")) return log::Format::text;
    if (equals_ignoring_case(text, "json")) return log::Format::json;
    return wrong(in_quotes(text) + " is not a log format", R"(write "text" or "json")");
}

Result<KubeObject> parse_webhook_config(std::string_view text) {
    using enum KubeObject::Kind;
    const std::string_view name = text.substr(text.find('/') + 1);
    for (const KubeObject::Kind kind : {validating, mutating, crd}) {
        const KubeObject config{kind, std::string(name)};
        if (config.text() != text) continue;
        if (is_object_name(name)) return config;
        return not_an_object_name(name);
    }
    return wrong(in_quotes(text) + " is not a known kind and a name",
                 R"(write "validating/NAME", "mutating/NAME" or "crd/NAME")");
}

Result<KubeObject> parse_secret_name(std::string_view text) {
    const size_t slash = text.find('/');
    KubeObject secret{KubeObject::Kind::secret, std::string(text.substr(slash + 1))};
    if (slash != std::string_view::npos) {
        secret.kube_namespace = text.substr(0, slash);
        if (!is_object_name(secret.kube_namespace)) return not_an_object_name(secret.kube_namespace);
    }
    if (secret.name.contains('/'))
        return wrong(in_quotes(text) + " is not the name of a Secret", R"(write "NAME" or "NAMESPACE/NAME")");
    if (!is_object_name(secret.name)) return not_an_object_name(secret.name);
    return secret;
}

Result<std::string> expand_variables(std::string_view text) {
    constexpr std::string_view name_characters =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    std::string expanded;
    for (size_t at = 0; (at = text.find("${")) != std::string_view::npos;) {
        const std::string_view before = text.substr(0, at);
        text.remove_prefix(at + 2);
        if (before.ends_with('$')) {
            expanded.append(before).append("{");
            continue;
        }
        const std::string name(text.substr(0, text.find_first_not_of(name_characters)));
        if (name.empty() || !text.substr(name.size()).starts_with('}'))
            return wrong("${ is not followed by a variable's name and }",
                         "write ${NAME}, or $${ for the two characters themselves");
        const char* const value = secure_getenv(name.c_str());
        if (value == nullptr || *value == 0) {
            return wrong(std::format("the variable {} is not set, or is empty", in_quotes(name)),
                         "set it in hookgate's environment, as with Environment= in a systemd unit");
        }
        expanded.append(before).append(value);
        text.remove_prefix(name.size() + 1);
    }
    return expanded.append(text);
}

Result<std::string> parse_file_path(std::string_view text, std::string_view folder) {
    if (text.empty()) return wrong("the path is empty", "give a path");
    if (text == "~" || text.starts_with("~/")) {
        return wrong(in_quotes(text) + " starts with ~, which only a shell expands", "write the full path");
    }
    if (!text.starts_with('/') && folder.empty()) {
        const Result<std::string> here = working_folder();
        return here ? parse_file_path(text, *here) : here;
    }

    const std::string whole = text.starts_with('/') ? std::string(text) : std::format("{}/{}", folder, text);
    std::string path;
    for (std::string_view rest = whole; !rest.empty();) {
        const std::string_view segment = take_until(rest, '/');
        if (!segment.empty() && segment != ".") path.append("/").append(segment);
    }
    if (path.size() >= PATH_MAX)
        return wrong("the path is too long", "give the path of a file, not its content");
    return path.empty() ? "/" : path;
}

}  // namespace hookgate::config
