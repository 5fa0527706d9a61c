#include "hookgate/kubectl/traffic.h"

#include <algorithm>
#include <format>

#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

bool admits(const Node& rule, int port, const Node& pod_spec) {
    const std::vector<Node>& ports = rule["ports"].items();
    return ports.empty() || std::ranges::any_of(ports, [&](const Node& each) {
               if (!is_tcp(each)) return false;
               const int first = port_in_pod(each["port"], pod_spec);
               return each["port"].is_null() ||
                      (first <= port && port <= each["endPort"].number().value_or(first));
           });
}

bool limits_egress(const Node& spec) {
    const auto is_egress = [](const Node& type) { return type.text() == "Egress"; };
    const auto is_open = [](const Node& rule) {
        return rule["to"].items().empty() && rule["ports"].items().empty();
    };
    const std::vector<Node>& types = spec["policyTypes"].items();
    const std::vector<Node>& rules = spec["egress"].items();
    return (types.empty() ? !rules.empty() : std::ranges::any_of(types, is_egress)) &&
           std::ranges::none_of(rules, is_open);
}

}  // namespace

// By number: before Kubernetes 1.33, a Service does not find the named ports of a native sidecar.
void repoint_services(Target& target) {
    for (const ServicePort& port : target.services) {
        port.service->edit().edit("spec").edit("ports").edit_items()[port.index].edit("targetPort") =
            target.ports.tls;
        target.notes.push_back(std::format("Service {}: port {} now leads to {}", port.service->name,
                                           port.port()["port"].text(), target.ports.tls));
    }
}

void open_network_policies(const Manifest& manifest, Target& target) {
    for (Object* policy : manifest.all("networking.k8s.io/NetworkPolicy")) {
        if (!may_be_in(*policy, target.kube_namespace) ||
            !matches_selector(pod_of(*target.workload)["metadata"]["labels"],
                              (*policy)["spec"]["podSelector"]))
            continue;
        const auto needs_port = [&](const Node& rule) {
            return admits(rule, target.webhook_port, target.pod_spec()) &&
                   !admits(rule, target.ports.tls, target.pod_spec());
        };
        if (std::ranges::any_of((*policy)["spec"]["ingress"].items(), needs_port)) {
            for (Node& rule : policy->edit().edit("spec").edit("ingress").edit_items()) {
                if (!needs_port(rule)) continue;
                rule.edit("ports").edit_items().push_back(
                    Node::mapping({{"protocol", "TCP"}, {"port", target.ports.tls}}));
            }
            target.notes.push_back(
                std::format("NetworkPolicy {}: now admits port {} too", policy->name, target.ports.tls));
        }
        if (limits_egress((*policy)["spec"])) {
            target.notes.push_back(
                std::format("warning: NetworkPolicy {} limits egress, and hookgate must reach the API server",
                            policy->name));
        }
    }
}

}  // namespace hookgate::kubectl
