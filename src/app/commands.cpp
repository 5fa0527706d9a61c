#include "hookgate/app/commands.h"

#include <format>

#include "hookgate/base/text.h"

namespace hookgate::app {

Exit fail(const Problem& problem, Exit exit) {
    write_text(std::format("hookgate: {}\n", problem.text()), stderr);
    return exit;
}

}  // namespace hookgate::app
