#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"

namespace hookgate::app {

/// A condition of the gate, and what is wrong with it.
struct Reason {
    std::string_view condition;
    Problem problem;

    std::string text() const { return std::string(condition) + ": " + problem.text(); }
};
using Reasons = std::vector<Reason>;

}  // namespace hookgate::app
