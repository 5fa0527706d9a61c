#pragma once

#include <string>

#include "hookgate/base/result.h"

namespace hookgate::kubectl {

class Node;

/// Input that `inject` cannot settle. It is thrown, because any field may be wrong and each fault ends the
/// run.
struct Refusal {
    Problem problem;
    const Node* node = nullptr;  ///< If set, the object that holds this value is still to be named.
};

[[noreturn]] inline void refuse(std::string where, std::string why, std::string fix) {
    throw Refusal{{"", std::move(where), std::move(why), std::move(fix)}};
}

}  // namespace hookgate::kubectl
