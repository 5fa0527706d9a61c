#include "hookgate/kubectl/obstacles.h"

#include <format>

#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {

void check_obstacles(const Manifest& manifest, Target& target) {
    const Node& spec = target.pod_spec();
    if (spec["os"]["name"].text() == "windows" ||
        spec["nodeSelector"]["kubernetes.io/os"].text() == "windows") {
        refuse(target.workload->where(), "it runs on Windows, and hookgate only on Linux",
               "add " + set_flag(*target.workload, "mode=skip"));
    }
    const auto warn = [&](const std::string& text) { target.notes.push_back("warning: " + text); };
    const int old_port = target.webhook_port, new_port = target.ports.tls;

    // Charts choose these two because a private cluster's firewall admits no others.
    if ((old_port == 443 || old_port == 10250) && new_port != 10250) {
        warn(std::format(
            "a firewall that lets the API server reach port {} must let it reach {} too{}", old_port,
            new_port,
            old_port == 443 ? ", or else try " + set_flag(*target.workload, "ports=10250,7080") : ""));
    }
    const auto check_rule = [&](const std::string& title, const Node& rule) {
        const std::set<int> ports = numbers_in(rule);
        if (ports.contains(old_port) && !ports.contains(new_port))
            warn(std::format("{} names port {}, and may need {} too", title, old_port, new_port));
    };
    for (const auto& [key, value] : pod_of(*target.workload)["metadata"]["annotations"].entries()) {
        if (!key.text().starts_with("hookgate/"))
            check_rule(std::format("the annotation {}", key.text()), value);
    }
    for (const char* kind : {"cilium.io/CiliumNetworkPolicy", "cilium.io/CiliumClusterwideNetworkPolicy",
                             "projectcalico.org/NetworkPolicy"}) {
        for (const Object* policy : manifest.all(kind)) check_rule(policy->title(), (*policy)["spec"]);
    }

    for (const Object* quota : manifest.all("/ResourceQuota")) {
        if (may_be_in(*quota, target.kube_namespace) && !(*quota)["spec"]["hard"]["limits.cpu"].is_null())
            warn(quota->title() + " needs a CPU limit, and hookgate has none. A LimitRange can give it one");
    }
    if (command_text(target.webhook()).contains(std::format("IP):{}", old_port)))
        warn("the webhook seems to listen only on the pod's address, but hookgate calls it on 127.0.0.1");
}

}  // namespace hookgate::kubectl
