#include "hookgate/kubectl/install_order.h"

#include <algorithm>
#include <cstdlib>

namespace hookgate::kubectl {
namespace {

long sync_wave(const Object& object) {
    return std::strtol(std::string(object.annotation(sync_wave_annotation)).c_str(), nullptr, 10);
}

bool lists_any(const Node& list, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(list.items(),
                               [&](const Node& item) { return std::ranges::contains(words, item.text()); });
}

bool may_write_bundles(const Object* role) {
    return !is_helm_hook(*role) && std::ranges::any_of((*role)["rules"].items(), [](const Node& rule) {
        return lists_any(rule["verbs"], {"*", "patch", "update"}) &&
               lists_any(rule["resources"],
                         {"*", "validatingwebhookconfigurations", "mutatingwebhookconfigurations"});
    });
}

bool asks_for_injection(const Object& object) {
    return std::ranges::any_of(
        object["metadata"]["annotations"].entries(), [](const Node::Entry& annotation) {
            const std::string_view key = annotation.first.text();
            return key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle");
        });
}

}  // namespace

bool is_helm_hook(const Object& object) {
    return !object.annotation("helm.sh/hook").empty();
}

std::string_view why_object_is_late(const WebhookEntry& entry, const Object& workload) {
    if (is_helm_hook(*entry.object)) return "it is a Helm hook";
    if (entry.object->annotation("argocd.argoproj.io/hook") == "PostSync") return "it is a PostSync hook";
    return sync_wave(*entry.object) > sync_wave(workload) ? "it is in a later sync wave" : "";
}

bool is_bundle_late(const WebhookEntry& entry, const Manifest& manifest) {
    const Object& object = *entry.object;
    return !entry.has_bundle &&
           object["metadata"]["labels"]["app.kubernetes.io/managed-by"].text() == "Helm" &&
           !asks_for_injection(object) &&
           std::ranges::none_of(manifest.all("rbac.authorization.k8s.io/ClusterRole"), may_write_bundles);
}

}  // namespace hookgate::kubectl
