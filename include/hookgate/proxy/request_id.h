#pragma once

#include <array>
#include <string_view>

#include "hookgate/base/random.h"
#include "hookgate/http/head.h"

/// The names by which one delivery can be found.
namespace hookgate::proxy {

using RequestId = std::array<char, 32>;

/// Makes one worker's request ids.
class RequestIds {
public:
    RequestId next();

private:
    uint64_t salt_ = random_seed();
    uint64_t count_ = random_seed();
};

/// The sender's own id for the delivery, if it is a sender that hookgate knows.
std::string_view delivery_id(const http::Head& request);

}  // namespace hookgate::proxy
