#include "hookgate/upstream/route.h"

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"

namespace hookgate::upstream {
namespace {

bool matches_as_written(std::string_view pattern, std::string_view path) {
    const bool takes_the_rest = pattern.ends_with('*');
    if (!takes_the_rest && pattern.ends_with('/') != path.ends_with('/')) return false;
    while (!pattern.empty()) {
        const std::string_view wanted = take_until(pattern, '/');
        const std::string_view segment = take_until(path, '/');
        if (wanted == "*" ? segment.empty() : segment != wanted) return false;
    }
    return takes_the_rest || path.empty();
}

}  // namespace

bool matches_pattern(std::string_view pattern, std::string_view path) {
    if (!matches_as_written(pattern, path)) return false;
    const std::optional<std::string> lenient = http::lenient_path(path);
    return lenient && matches_as_written(http::lenient_path(pattern).value_or(""), *lenient);
}

}  // namespace hookgate::upstream
