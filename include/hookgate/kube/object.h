#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/certs/bundle.h"

/// What hookgate needs of the API server's JSON.
namespace hookgate::kube {

/// Whether hookgate only follows an object, or also keeps its own certificates there.
enum class Access { read, write };

struct ServicePort {
    std::string kube_namespace;
    std::string name;
    int port = 443;

    /// The name that the API server verifies.
    std::string host() const { return name + "." + kube_namespace + ".svc"; }
    bool operator<(const ServicePort& other) const {
        return std::tie(kube_namespace, name, port) < std::tie(other.kube_namespace, other.name, other.port);
    }
    bool operator==(const ServicePort&) const = default;
};

/// One webhook, as the API server will call it.
struct Webhook {
    std::string host;  ///< What the certificate must cover.
    std::string path;
    std::optional<ServicePort> service;  ///< None for a URL.
    std::string name;                    ///< Empty for conversion.
    std::string review;                  ///< The apiVersion of what it is sent.
    bool optional = false;               ///< Its failurePolicy is Ignore.
    size_t index = 0;                    ///< Its place in the object's list.
    bool has_ca_bundle = false;
    size_t bundle_digest = 0;
    certs::SharedBundle bundle;             ///< Set by `load_bundles`.
    std::optional<Problem> bundle_problem;  ///< Set when there is no bundle.

    bool operator==(const Webhook&) const = default;
};
using Webhooks = std::vector<Webhook>;

/// Annotations by which other issuers claim a Secret or a caBundle.
struct Claim {
    std::string_view annotation;
    std::string_view issuer;
};
constexpr auto claims = std::to_array<Claim>({
    {"cert-manager.io/certificate-name", "cert-manager"},
    {"cert-manager.io/inject-ca-from", "cert-manager"},
    {"cert-manager.io/inject-ca-from-secret", "cert-manager"},
    {"cert-manager.io/inject-apiserver-ca", "cert-manager"},
    {"service.beta.openshift.io/originating-service-name", "OpenShift's service CA"},
    {"service.beta.openshift.io/inject-cabundle", "OpenShift's service CA"},
});
/// On a Secret, it asks the issuer for a new "certificate" or "ca".
constexpr std::string_view renew_annotation = "hookgate/renew";

/// The name under which the API server records our writes.
constexpr std::string_view field_manager = "hookgate";

/// One state of a webhook configuration, a CRD or a Secret.
struct Object {
    std::string resource_version;
    Webhooks webhooks;
    std::string type;  ///< A Secret's.
    Files data;        ///< A Secret's, decoded.
    /// Only those named above.
    std::map<std::string, std::string, std::less<>> annotations;
    /// The field managers that own a caBundle, or tls.crt.
    std::vector<std::string> managers;

    bool operator==(const Object&) const = default;
};

/// The text of each distinct caBundle, by its digest.
using EncodedBundles = std::map<size_t, std::string>;

/// What a get, or some lines of a watch, have said.
struct Update {
    std::optional<Object> object;  ///< Its last state, if any was given.
    EncodedBundles bundles;        ///< Those of its webhooks, until they are loaded.
    std::string resource_version;
    bool deleted = false;
    int error_status = 0;  ///< From an ERROR event; 500 for text that is not the API's, or is too large.
    std::string error;
    bool too_large = false;

    bool operator==(const Update&) const = default;

    static Update not_understood();
    /// For an object that is past a limit.
    static Update refusal(std::string why);
};

/// The large parts of an object, which ObjectReader takes out of its JSON as they arrive.
struct Extracted {
    Webhooks webhooks;
    std::vector<std::string> values;  ///< Of a Secret's keys.
    std::vector<std::string> managers;
};

/// These three parse what ObjectReader keeps. There a digest stands for each caBundle, and an index into
/// `extracted` for each webhook and value.
std::optional<Webhook> parse_webhook(std::string_view json, bool converts);
Update parse_object(std::string_view json, Extracted extracted);
Update parse_event(std::string_view json, Extracted extracted);

/// The message of a Status object, or nothing. `json` is parsed whole, so it must be short.
std::string status_message(std::string_view json);

}  // namespace hookgate::kube
