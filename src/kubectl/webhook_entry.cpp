#include "hookgate/kubectl/webhook_entry.h"

#include <format>

#include "hookgate/kubectl/refusal.h"

namespace hookgate::kubectl {
namespace {

WebhookEntry entry_from(const Object& object, std::string_view prefix, const Node& client_config) {
    const Node& service = client_config["service"];
    WebhookEntry entry{.object = &object,
                       .reference = std::format("{}/{}", prefix, object.name),
                       .service = std::string(service["name"].text()),
                       .kube_namespace = std::string(service["namespace"].text()),
                       .port = service["port"].number().value_or(443),
                       .route = std::string(service["path"].text()),
                       .has_bundle = !client_config["caBundle"].text().empty()};
    if (client_config["url"].is_null() && (entry.service.empty() || entry.kube_namespace.empty())) {
        refuse(object.where(), "a clientConfig has neither a url nor a service with a name and a namespace",
               "complete it");
    }
    // The API server calls /validate/ as /validate.
    if (entry.route.ends_with('/')) entry.route.pop_back();
    if (entry.route.empty()) entry.route = "/";
    return entry;
}

}  // namespace

std::vector<WebhookEntry> webhook_entries_of(const Manifest& manifest) {
    std::vector<WebhookEntry> entries;
    for (const auto& [kind, prefix] : {std::pair{"Mutating", "mutating"}, {"Validating", "validating"}}) {
        for (const Object* object :
             manifest.all(std::format("admissionregistration.k8s.io/{}WebhookConfiguration", kind))) {
            for (const Node& webhook : (*object)["webhooks"].items())
                entries.push_back(entry_from(*object, prefix, webhook["clientConfig"]));
        }
    }
    for (const Object* object : manifest.all("apiextensions.k8s.io/CustomResourceDefinition")) {
        const Node& conversion = (*object)["spec"]["conversion"];
        if (conversion["strategy"].text() != "Webhook") continue;
        const Node& in_v1beta1 = conversion["webhookClientConfig"];
        entries.push_back(entry_from(
            *object, "crd", in_v1beta1.is_null() ? conversion["webhook"]["clientConfig"] : in_v1beta1));
    }
    return entries;
}

}  // namespace hookgate::kubectl
