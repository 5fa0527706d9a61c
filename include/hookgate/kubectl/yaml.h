#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/units.h"
#include "hookgate/kubectl/node.h"

namespace hookgate::kubectl {

constexpr size_t largest_input = 32 * MiB;

/// Reads the documents of one input. Its limits hold for all of them together, and count aliases in full.
class YamlReader {
public:
    /// One document, which starts at `line` of the input. An empty one is null. Throws a Refusal.
    Node read(std::string_view document, size_t line);

    /// JSON values that follow each other, or nothing if `text` is not that.
    std::optional<std::vector<Node>> read_json(std::string_view text);

    /// What has been read so far.
    struct Usage {
        size_t values = 0;
        size_t bytes = 0;
    };

private:
    Usage usage_;
};

/// One document in block style, with no `---`.
std::string to_yaml(const Node& root);

}  // namespace hookgate::kubectl
