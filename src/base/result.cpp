#include "hookgate/base/result.h"

#include <cstdlib>
#include <format>

#include "hookgate/base/text.h"

namespace hookgate {

std::string Problem::text() const {
    std::string line = where.empty() ? why : where + ": " + why;
    if (!fix.empty()) line += ". Fix: " + fix;
    return printable(line);
}

void crash(const char* expected) {
    write_text(std::format("hookgate: internal error: expected {}\n", expected), stderr);
    std::abort();
}

}  // namespace hookgate
