#pragma once

#include <string_view>

/// Each target takes one input, and aborts through ensure() if the product breaks a promise.
namespace hookgate::fuzz {

void http1(std::string_view input);
void http2(std::string_view input);
void replies(std::string_view input);

void certificates(std::string_view input);
void settings(std::string_view input);
void proxy_header(std::string_view input);
void cluster_json(std::string_view input);
void reviews(std::string_view input);

}  // namespace hookgate::fuzz
