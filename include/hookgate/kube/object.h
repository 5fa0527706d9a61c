#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/certs/bundle.h"

/// What hookgate needs of the API server's JSON. Parsing is slow for a large object: do it off the loop.
namespace hookgate::kube {

/// One webhook, as the API server will call it.
struct Webhook {
    std::string host;  ///< What the certificate must cover.
    std::string path;
    std::string name;       ///< Empty for conversion.
    std::string review;     ///< The apiVersion of what it is sent.
    bool optional = false;  ///< Its failurePolicy is Ignore.
    bool has_ca_bundle = false;
    size_t bundle_digest = 0;
    certs::SharedBundle bundle;
    std::optional<Problem> bundle_problem;  ///< Set when there is no bundle.

    bool operator==(const Webhook&) const = default;
};
using Webhooks = std::vector<Webhook>;

/// What a get, or some lines of a watch, have said.
struct News {
    std::optional<Webhooks> webhooks;  ///< From the last state of the object, if any was given.
    std::string resource_version;
    bool deleted = false;
    int error_status = 0;  ///< From an ERROR event; 500 for text that is not the API's.
    std::string error;
};

/// `source` names the object in messages. Bundles that `known` has are not parsed again.
News parse_object(std::string_view json, const std::string& source, const Webhooks& known);
News parse_events(std::string_view lines, const std::string& source, const Webhooks& known);

/// The message of a Status object, or nothing.
std::string status_message(std::string_view json);

}  // namespace hookgate::kube
