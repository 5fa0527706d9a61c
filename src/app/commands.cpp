#include "hookgate/app/commands.h"

#include <print>

namespace hookgate::app {

Exit fail(const Problem& problem, Exit exit) {
    std::println(stderr, "hookgate: {}", problem.text());
    return exit;
}

}  // namespace hookgate::app
