#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/base/units.h"

namespace hookgate::kubectl {

/// One run of kubectl, which knows the user's kubeconfig and how to log in. It is ended with this object.
class Child {
public:
    enum class Errors {
        captured,
        shown,  ///< For the first run, which may have to ask the user to log in.
    };

    Child(const std::vector<std::string>& arguments, const std::vector<std::string>& flags,
          Errors errors = Errors::captured);
    ~Child();
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    /// Waits for it to succeed, and returns its output.
    Result<std::string> output();
    /// Leaves it running.
    Result<std::string> first_line(Duration timeout);
    /// The last thing that it has complained of, or nothing.
    std::string complaint() const;

private:
    bool read_more(std::string& text) const;
    Problem failure(const std::string& otherwise) const;

    std::string name_;
    pid_t pid_ = 0;
    int spawn_error_ = 0;
    Descriptor output_;
    Descriptor errors_;
};

}  // namespace hookgate::kubectl
