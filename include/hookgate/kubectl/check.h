#pragma once

#include <string>
#include <vector>

namespace hookgate::kubectl {

struct CheckOptions {
    bool json = false;
    std::vector<std::string> kubectl_flags;  ///< Such as --context, for each kubectl that it runs.
};

/// Prints a report on every webhook of the cluster, and returns the exit code.
int check(const CheckOptions& options);

}  // namespace hookgate::kubectl
