#pragma once

#include <string>
#include <vector>

namespace hookgate::kubectl {

struct InjectOptions {
    std::string image;
    std::string kube_namespace;            ///< Of the objects that name none. Empty to infer it.
    std::vector<std::string> assignments;  ///< Each --set, as typed.
    bool issue = false;
    bool keep_services = false;
};

/// Reads manifests from stdin, and writes them to stdout with hookgate in front of each webhook. Its choices
/// go to stderr. Returns the exit code; unless that is 0, stdout gets nothing.
int inject(const InjectOptions& options);

}  // namespace hookgate::kubectl
