#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/certs/bundle.h"

/// What hookgate needs of the API server's JSON.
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
    certs::SharedBundle bundle;             ///< Set by `load_bundles`.
    std::optional<Problem> bundle_problem;  ///< Set when there is no bundle.

    bool operator==(const Webhook&) const = default;
};
using Webhooks = std::vector<Webhook>;

/// The text of each distinct caBundle, by its digest.
using EncodedBundles = std::map<size_t, std::string>;

/// What a get, or some lines of a watch, have said.
struct News {
    std::optional<Webhooks> webhooks;  ///< From the last state of the object, if any was given.
    EncodedBundles bundles;            ///< Those of `webhooks`, until they are loaded.
    std::string resource_version;
    bool deleted = false;
    int error_status = 0;  ///< From an ERROR event; 500 for text that is not the API's, or is too large.
    std::string error;
    bool too_large = false;

    bool operator==(const News&) const = default;

    static News not_understood();
    /// For an object that is past a limit.
    static News refusal(std::string why);
};

/// These three parse what ObjectReader keeps. There a digest stands for each caBundle, and an index into
/// `extracted` for each webhook.
std::optional<Webhook> parse_webhook(std::string_view json, bool converts);
News parse_object(std::string_view json, Webhooks extracted);
News parse_event(std::string_view json, Webhooks extracted);

/// The message of a Status object, or nothing. `json` is parsed whole, so it must be short.
std::string status_message(std::string_view json);

}  // namespace hookgate::kube
