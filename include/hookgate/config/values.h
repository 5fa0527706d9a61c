#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/config/settings.h"

/// From the text of one value to what it means. Problems leave `where` empty, for the caller to fill in.
namespace hookgate::config {

/// A Problem with the code that all wrong settings share.
Problem wrong(std::string why, std::string fix);
Problem located(std::string where, Problem problem);

/// In quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// Keeps the first of each, in order.
void remove_repeats(std::vector<std::string>& texts);

Result<bool> parse_switch(std::string_view text);
Result<size_t> parse_count(std::string_view text, size_t least, size_t most);
/// "250ms", "1.5s" or "1m30s", up to a day.
Result<Duration> parse_duration(std::string_view text, Duration least, Duration most = 24h);
/// Bytes, "64KiB", or "64Ki" as Kubernetes writes it.
Result<size_t> parse_size(std::string_view text, uint64_t least, uint64_t most);
/// "20/s", "600/m" or "5/10s".
Result<RateLimit> parse_rate(std::string_view text);
Result<log::Format> parse_log_format(std::string_view text);
Result<KubeObject> parse_webhook_config(std::string_view text);
/// "NAME" or "NAMESPACE/NAME".
Result<KubeObject> parse_secret_name(std::string_view text);

/// Puts each environment variable in the place of its ${NAME}. "$${" stands for "${".
Result<std::string> expand_variables(std::string_view text);

/// Makes a path absolute, starting from `folder` or, if that is empty, from the working folder.
/// Links and ".." stay as written, so that the path keeps following a link that is swapped.
Result<std::string> parse_file_path(std::string_view text, std::string_view folder);

}  // namespace hookgate::config
