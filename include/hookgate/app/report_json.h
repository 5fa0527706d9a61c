#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "hookgate/base/result.h"
#include "hookgate/certs/identity.h"

/// What every JSON report shares.
namespace hookgate::app {

using Json = nlohmann::ordered_json;

/// In ASCII, whatever bytes it holds.
std::string dump(const Json& json);
/// The same on one line, with no line end.
std::string dump_line(const Json& json);

Json json_of(const std::optional<Problem>& problem);
Json json_of(const certs::Summary& summary);

}  // namespace hookgate::app
