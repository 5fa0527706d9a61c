#include "hookgate/base/result.h"

#include <cstdlib>
#include <print>

#include "hookgate/base/text.h"

namespace hookgate {

std::string Problem::text() const {
    std::string line = where.empty() ? why : where + ": " + why;
    if (!fix.empty()) line += ". Fix: " + fix;
    return printable(line);
}

void crash(const char* expected) {
    std::println(stderr, "hookgate: internal error: expected {}", expected);
    std::abort();
}

}  // namespace hookgate
