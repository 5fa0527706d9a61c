#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"

namespace hookgate::certs {

/// One encoded object of a file.
struct Block {
    std::string label;    ///< Such as "CERTIFICATE". Empty in a binary file.
    std::string headers;  ///< The lines that describe a traditionally encrypted key.
    std::string der;
};

/// Finds the objects in a PEM or binary file. OpenSSL's own reader would pass over indented blocks and
/// joined markers, and take a file that is cut short for a shorter one.
/// Problem codes: file_empty, file_incomplete, file_damaged, unknown_format.
Result<std::vector<Block>> split_blocks(std::string_view bytes, const std::string& source);

/// The certificate blocks that Go finds. It passes over a damaged block, and over any whose markers do not
/// have their lines to themselves.
std::vector<Block> blocks_as_go_reads(std::string_view text);

std::optional<std::string> from_base64(std::string_view text);
std::string to_base64(std::string_view bytes);
std::string_view without_byte_order_mark(std::string_view text);

/// The fix for a file that must be converted. The {} in `command` stands for its path.
std::string conversion(std::string_view command, const std::string& path);

Problem unknown_format(const std::string& source);
Problem damaged(const std::string& source, std::string_view label);

}  // namespace hookgate::certs
