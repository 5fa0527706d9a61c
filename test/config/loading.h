#pragma once

#include <string>
#include <vector>

#include "hookgate/base/text.h"
#include "hookgate/config/command_line.h"
#include "support/catch.h"

namespace hookgate::config::testing {

using Strings = std::vector<std::string>;

/// The least that serves.
inline std::string one_site() {
    return "cert-dir = 'tls'\nbackend = 'http://127.0.0.1:8080'\nhealth-path = '/up'\n";
}

inline std::string named_site(const std::string& name) {
    return "[[site]]\nname = '" + name + "'\n" + one_site();
}

/// `line` is split at spaces.
inline Result<Invocation> parse(std::string_view line) {
    Strings words = {"hookgate"};
    while (!line.empty()) words.emplace_back(take_until(line, ' '));
    std::vector<const char*> argv;
    argv.reserve(words.size());
    for (const std::string& word : words) argv.push_back(word.c_str());
    return parse_command_line(static_cast<int>(argv.size()), argv.data());
}

/// Loads `toml` as if it were /etc/h.toml.
inline Result<Settings> load(const std::string& toml, const std::string& line = "") {
    const Result<Invocation> invocation = parse("--config /etc/h.toml " + line);
    if (!invocation) return invocation.problem();
    return load_settings(*invocation, toml);
}

inline Result<Settings> load_flags(const std::string& line) {
    const Result<Invocation> invocation = parse(line);
    if (!invocation) return invocation.problem();
    return load_settings(*invocation);
}

template <class T>
T accepted(const Result<T>& result) {
    if (!result) FAIL(result.problem().text());
    return *result;
}

/// Checks the place that a refusal names, and that it says `words` and has a fix.
template <class T>
void check_refused(const Result<T>& result, const std::string& where, const std::string& words) {
    INFO("expected a refusal at '" << where << "' saying '" << words << "'");
    REQUIRE_FALSE(result);
    INFO(result.problem().text());
    CHECK(result.problem().where == where);
    CHECK(result.problem().text().contains(words));
    CHECK_FALSE(result.problem().fix.empty());
}

}  // namespace hookgate::config::testing
