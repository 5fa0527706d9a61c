#include "hookgate/base/result.h"

#include <fmt/core.h>

#include <cstdlib>

#include "hookgate/base/text.h"

namespace hookgate {

std::string Problem::text() const {
    std::string line = where.empty() ? why : where + ": " + why;
    if (!fix.empty()) line += ". Fix: " + fix;
    return printable(line);
}

void crash(const char* expected) {
    fmt::print(stderr, "hookgate: internal error: expected {}\n", expected);
    std::abort();
}

}  // namespace hookgate
