#include "hookgate/app/commands.h"

#include <fmt/core.h>

namespace hookgate::app {

Exit fail(const Problem& problem, Exit exit) {
    fmt::print(stderr, "hookgate: {}\n", problem.text());
    return exit;
}

}  // namespace hookgate::app
