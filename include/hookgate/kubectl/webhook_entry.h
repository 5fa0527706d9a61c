#pragma once

#include <string>
#include <vector>

#include "hookgate/kubectl/manifest.h"

namespace hookgate::kubectl {

/// One clientConfig: of an admission webhook, or of a CRD's conversion.
struct WebhookEntry {
    const Object* object = nullptr;
    std::string reference;  ///< validating/NAME, mutating/NAME or crd/NAME
    std::string service;    ///< Empty if it is called by URL.
    std::string kube_namespace;
    int port = 0;
    std::string route;
    bool has_bundle = false;

    std::string host() const { return service + "." + kube_namespace + ".svc"; }
};

/// Throws a Refusal.
std::vector<WebhookEntry> webhook_entries_of(const Manifest& manifest);

}  // namespace hookgate::kubectl
