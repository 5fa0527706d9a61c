#include "hookgate/kubectl/roles.h"

#include <format>

#include "hookgate/base/text.h"

#include "hookgate/kubectl/install_order.h"

namespace hookgate::kubectl {
namespace {

const std::string rbac_group = "rbac.authorization.k8s.io";

/// It has the workload's labels and sync wave, so that tools select, order and prune the two together.
Node companion(const Target& target, const std::string& version, const std::string& kind,
               const std::string& name) {
    Node metadata = Node::mapping({{"name", name}});
    if (!kind.starts_with("Cluster")) metadata.edit("namespace") = target.kube_namespace;
    std::vector<Node::Entry> labels = (*target.workload)["metadata"]["labels"].entries();
    // On a ClusterRole, such a label would hand its rules to other roles.
    std::erase_if(labels,
                  [](const Node::Entry& label) { return label.first.spelling().contains("aggregate-to"); });
    if (!labels.empty()) metadata.edit("labels") = Node::mapping(std::move(labels));
    if (const std::string_view wave = target.workload->annotation(sync_wave_annotation); !wave.empty())
        metadata.edit("annotations").edit(sync_wave_annotation) = std::string(wave);
    return Node::mapping({{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}});
}

Node rbac_rule(const std::string& group, const std::string& resource, const std::vector<std::string>& names,
               bool may_write) {
    std::vector<std::string> verbs = {"get", "watch"};
    if (may_write) verbs.emplace_back("patch");
    return Node::mapping({{"apiGroups", Node::strings({group})},
                          {"resources", Node::strings({resource})},
                          {"resourceNames", Node::strings(names)},
                          {"verbs", Node::strings(verbs)}});
}

std::string service_account_of(const Target& target) {
    for (const char* key : {"serviceAccountName", "serviceAccount"}) {
        if (const std::string_view name = target.pod_spec()[key].text(); !name.empty())
            return std::string(name);
    }
    return "default";
}

/// `kind` is Role or ClusterRole. With no rules, there is no role.
void put_role(const Manifest& manifest, Target& target, const std::string& kind, const std::string& name,
              const std::vector<Node>& rules) {
    const auto put = [&](const std::string& own_kind, const std::vector<Node::Entry>& fields) {
        Object* const earlier = manifest.find(rbac_group + "/" + own_kind, target.kube_namespace, name);
        if (rules.empty()) {
            if (earlier != nullptr) earlier->remove();
            return;
        }
        Node fresh = companion(target, rbac_group + "/v1", own_kind, name);
        Node& object = earlier == nullptr ? fresh : earlier->edit();
        for (const auto& [key, value] : fields) object.edit(key.text()) = value;
        if (earlier == nullptr) target.workload->prepend(std::move(fresh));
    };
    const Node account = Node::mapping({{"kind", "ServiceAccount"},
                                        {"name", service_account_of(target)},
                                        {"namespace", target.kube_namespace}});
    put(kind, {{"rules", Node::sequence(rules)}});
    put(kind + "Binding",
        {{"roleRef", Node::mapping({{"apiGroup", rbac_group}, {"kind", kind}, {"name", name}})},
         {"subjects", Node::sequence({account})}});
}

}  // namespace

void add_roles(const Manifest& manifest, Target& target, const CertificatePlan& certificate) {
    const bool may_write = certificate.mode == Mode::issue;
    std::vector<std::string> granted;
    std::vector<Node> own_rules, cluster_rules;
    if (!certificate.secret.empty()) {
        own_rules.push_back(rbac_rule("", "secrets", {certificate.secret}, may_write));
        granted.emplace_back("that Secret");
    }
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> watched;
    for (const Caller& caller : target.callers) {
        if (caller.why_unwatched.empty())
            watched[{caller.object->group, caller.object->kind}].push_back(caller.object->name);
    }
    for (const auto& [type, names] : watched) {
        cluster_rules.push_back(rbac_rule(type.first, to_lower(type.second) + "s", names, may_write));
        granted.push_back(std::format("{} {}{}", names.size(), type.second, names.size() == 1 ? "" : "s"));
    }

    // No namespace or workload has a colon in its name, so two installations never share a role.
    const Object& workload = *target.workload;
    const std::string name =
        workload.kind == "Deployment" ? workload.name : to_lower(workload.kind) + ":" + workload.name;
    put_role(manifest, target, "Role", "hookgate:" + name, own_rules);
    put_role(manifest, target, "ClusterRole", std::format("hookgate:{}:{}", target.kube_namespace, name),
             cluster_rules);

    if (granted.empty()) return;
    const std::string account = service_account_of(target);
    target.notes.push_back(std::format("role: service account {} may {} {}", account,
                                       may_write ? "read and patch" : "read", join(granted)));
    if (account == "default")
        target.notes.emplace_back(
            "warning: so may every other pod of the namespace that names no service account");
}

void add_issuers_secret(Target& target, const std::string& name) {
    target.workload->prepend(companion(target, "v1", "Secret", name));
}

}  // namespace hookgate::kubectl
