#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hookgate/base/text.h"
#include "hookgate/config/addresses.h"
#include "hookgate/config/options.h"
#include "hookgate/config/values.h"

/// The kinds of value in the table of options. Each has a `placeholder` for the help and a `parse`. It has a
/// `literal` if a file may hold it unquoted, and a `text` if there can be a default to show.
namespace hookgate::config::kinds {

struct Switch {
    static constexpr std::string_view placeholder{};
    static constexpr Literal literal = Literal::boolean;
    static constexpr auto parse = parse_switch;
};

template <size_t least, size_t most>
struct Count {
    static constexpr std::string_view placeholder = "N";
    static constexpr Literal literal = Literal::integer;
    static Result<size_t> parse(std::string_view text) { return parse_count(text, least, most); }
    static std::string text(size_t count) { return std::to_string(count); }
};

struct Status : Count<200, 599> {
    static constexpr std::string_view placeholder = "STATUS";
};

template <uint64_t least, uint64_t most>
struct Size {
    static constexpr std::string_view placeholder = "SIZE";
    static constexpr Literal literal = Literal::integer;
    static Result<size_t> parse(std::string_view typed) { return parse_size(typed, least, most); }
    static constexpr auto text = size_text;
};

template <Duration::rep least>
struct Time {
    static constexpr std::string_view placeholder = "DURATION";
    static constexpr Literal literal = Literal::integer;
    static Result<Duration> parse(std::string_view typed) { return parse_duration(typed, Duration{least}); }
    static constexpr auto text = duration_text;
};
using Delay = Time<0>;
using Timeout = Time<1>;

struct Lifetime : Delay {
    /// Apple's systems refuse a server's certificate that lasts more than 825 days.
    static Result<Duration> parse(std::string_view typed) {
        return parse_duration(typed, 10s, std::chrono::days(824));
    }
};

/// A value of another kind, or a word that stands for none.
template <class Kind, const std::string_view& word>
struct OrWord : Kind {
    using Value = std::optional<std::decay_t<decltype(*Kind::parse(""))>>;

    static Result<Value> parse(std::string_view text) {
        if (text == word) return Value();
        const auto value = Kind::parse(text);
        if (value) return Value(*value);
        return wrong(value.problem().why, value.problem().fix + ", or " + in_quotes(word));
    }
    static std::string text(const Value& value) { return value ? Kind::text(*value) : std::string{word}; }
};
inline constexpr std::string_view automatic = "auto";
inline constexpr std::string_view never = "never";
inline constexpr std::string_view none = "none";

struct Rate {
    static constexpr std::string_view placeholder = "N/s";
    static constexpr auto parse = parse_rate;
    static std::string text(const RateLimit& limit) {
        return std::to_string(limit.calls) + "/" + duration_text(limit.period);
    }
};

struct Address {
    static constexpr std::string_view placeholder = "[IP]:PORT";
    static constexpr Literal literal = Literal::integer;
    static constexpr auto parse = parse_listen_address;
    static std::string text(const ListenAddress& address) { return address.text(); }
};

struct LogFormat {
    static constexpr std::string_view placeholder = "text|json";
    static constexpr auto parse = parse_log_format;
    static std::string text(log::Format format) { return format == log::Format::json ? "json" : "text"; }
};

/// For the kinds whose value is its own text.
struct Verbatim {
    static std::string text(const std::string& value) { return value; }
};

struct File : Verbatim {
    static constexpr std::string_view placeholder = "FILE";
    static constexpr auto parse = parse_file_path;
};

struct Folder : File {
    static constexpr std::string_view placeholder = "FOLDER";
};

/// "none" lets a path do without its site's.
struct SpoolFolder {
    static constexpr std::string_view placeholder = "FOLDER";
    static Result<std::string> parse(std::string_view text, std::string_view folder) {
        return text == none ? std::string() : parse_file_path(text, folder);
    }
};

struct Age : Delay {
    static Result<Duration> parse(std::string_view typed) {
        return parse_duration(typed, 1ms, std::chrono::days(3650));
    }
};

struct Method : Verbatim {
    static constexpr std::string_view placeholder = "METHOD";
    static constexpr auto parse = parse_method;
};

struct ClientName {
    static constexpr std::string_view placeholder = "NAME";
    static Result<std::string> parse(std::string_view text) { return std::string(text); }
};

struct Host {
    static constexpr std::string_view placeholder = "NAME";
    static constexpr auto parse = parse_host;
};

struct SiteName {
    static constexpr std::string_view placeholder = "NAME";
    static constexpr auto parse = parse_site_name;
};

struct Cidr {
    static constexpr std::string_view placeholder = "NETWORK";
    static constexpr auto parse = parse_network;
};

struct BackendUrl {
    static constexpr std::string_view placeholder = "URL";
    static constexpr auto parse = parse_backend_url;
};

struct HttpsUrl {
    static constexpr std::string_view placeholder = "URL";
    static constexpr auto parse = parse_https_url;
};

struct Target {
    static constexpr std::string_view placeholder = "PATH";
    static constexpr auto parse = parse_target;
};

struct Route {
    static constexpr std::string_view placeholder = "PATH";
    static constexpr auto parse = parse_route;
};

struct Prefix {
    static constexpr std::string_view placeholder = "PATH";
    static constexpr auto parse = parse_prefix;
};

struct SecretName {
    static constexpr std::string_view placeholder = "NAME";
    static constexpr auto parse = parse_secret_name;
};

struct WebhookConfig {
    static constexpr std::string_view placeholder = "KIND/NAME";
    static constexpr auto parse = parse_webhook_config;
};

}  // namespace hookgate::config::kinds
