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

inline Problem pending(std::string where) {
    return {"pending", std::move(where), "not checked yet", "ask again in a moment"};
}

}  // namespace hookgate::app
