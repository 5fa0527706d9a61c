#include "hookgate/kubectl/ports.h"

#include <algorithm>
#include <format>

#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

using Group = std::vector<Target*>;

constexpr SidecarPorts usual_ports{7443, 7080};
/// Above the ports that programs usually take, and below NodePorts and the kernel's own range.
constexpr int first_host_port = 20000, host_port_pairs = 4500;

bool uses_host_network(const Object& workload) {
    return pod_of(workload)["spec"]["hostNetwork"].is_true();
}

/// A port need not be declared, so every number counts: in the pod, its ConfigMaps and its other Services.
std::set<int> numbers_of_pod(const Manifest& manifest, const Object& workload,
                             const std::string& kube_namespace, const std::vector<ServicePort>& repointed) {
    const Node& pod = pod_of(workload);
    std::set<int> numbers = numbers_in(pod["spec"]);
    std::set<const Object*> config_maps;
    pod["spec"].any([&](const Node& node) {
        if (node.kind() != Node::Kind::mapping) return false;
        for (const char* key : {"configMap", "configMapRef", "configMapKeyRef"}) {
            if (node[key].kind() == Node::Kind::mapping)
                config_maps.insert(manifest.find("/ConfigMap", kube_namespace, node[key]["name"].text()));
        }
        return false;
    });
    config_maps.erase(nullptr);
    for (const Object* config_map : config_maps) numbers.merge(numbers_in((*config_map)["data"]));

    for (Object* service : manifest.all("/Service")) {
        const Node& spec = (*service)["spec"];
        if (!may_be_in(*service, kube_namespace) || spec["selector"].entries().empty() ||
            !has_labels(pod["metadata"]["labels"], spec["selector"]))
            continue;
        for (ServicePort each{service}; each.index < spec["ports"].items().size(); ++each.index) {
            if (!std::ranges::contains(repointed, each)) numbers.merge(numbers_in(each.port()));
        }
    }
    return numbers;
}

/// What the input's pods take on whichever node they run.
std::set<int> numbers_of_nodes(const Manifest& manifest) {
    std::set<int> numbers;
    for (const Object* workload : workloads_of(manifest)) {
        const Node& spec = pod_of(*workload)["spec"];
        if (uses_host_network(*workload)) numbers.merge(numbers_in(spec));
        for (const Node& container : spec["containers"].items()) {
            for (const Node& port : container["ports"].items()) numbers.merge(numbers_in(port["hostPort"]));
        }
    }
    return numbers;
}

/// A Service has one targetPort, so the workloads behind it need the same ports.
std::vector<Group> groups_of(std::vector<Target>& targets) {
    std::vector<Group> groups;
    for (Target& target : targets) {
        const auto shares_service = [&](const Target* other) {
            return std::ranges::find_first_of(target.services, other->services) != target.services.end();
        };
        Group joined;
        for (Group& group : groups) {
            if (std::ranges::none_of(group, shares_service)) continue;
            joined.insert(joined.end(), group.begin(), group.end());
            group.clear();
        }
        joined.push_back(&target);
        std::erase(groups, Group());
        groups.push_back(std::move(joined));
    }
    return groups;
}

/// Other installations on a node are not in the input. Ports that follow from the name rarely meet theirs.
SidecarPorts host_ports_for(const Target& target) {
    uint32_t hash = 0;
    for (const char c : target.hosts.front()) hash = hash * 31 + static_cast<unsigned char>(c);
    const int first = first_host_port + 2 * static_cast<int>(hash % host_port_pairs);
    return {first, first + 1};
}

int take_free_port(int port, std::set<int>& taken, const Target& target) {
    while (!taken.insert(port).second) ++port;
    if (port <= 65535) return port;
    refuse(target.workload->where(), "its pod mentions every port that hookgate could use",
           "choose two with " + set_flag(*target.workload, "ports=TLS,PROBE"));
}

std::optional<SidecarPorts> ports_asked_for(const Group& group) {
    std::optional<SidecarPorts> asked;
    for (const Target* target : group) {
        const std::optional<SidecarPorts>& own = target->overrides.ports;
        if (asked && own && asked != own) {
            refuse(target->workload->where(),
                   "its ports differ from those of another workload behind its Service",
                   "give both the same");
        }
        if (own) asked = own;
    }
    return asked;
}

void check_undeclared(const Target& target) {
    std::set<int> declared = {target.webhook_port};
    for (const char* key : {"initContainers", "containers"}) {
        for (const Node& container : target.pod_spec()[key].items()) {
            for (const Node& port : container["ports"].items())
                declared.merge(numbers_in(port["containerPort"]));
        }
    }
    for (const int port : {target.ports.tls, target.ports.probe}) {
        if (!declared.contains(port)) continue;
        refuse(target.workload->where(), std::format("its pod already uses port {}", port),
               "choose others with " + set_flag(*target.workload, "ports=TLS,PROBE"));
    }
}

}  // namespace

void choose_ports(const Manifest& manifest, std::vector<Target>& targets) {
    std::vector<ServicePort> repointed;
    for (const Target& target : targets)
        repointed.insert(repointed.end(), target.services.begin(), target.services.end());
    std::set<int> on_nodes = numbers_of_nodes(manifest);

    for (const Group& group : groups_of(targets)) {
        const bool on_host =
            std::ranges::any_of(group, [](const Target* each) { return uses_host_network(*each->workload); });
        std::set<int> taken = on_host ? on_nodes : std::set<int>();
        for (const Target* target : group) {
            taken.merge(numbers_of_pod(manifest, *target->workload, target->kube_namespace, repointed));
            taken.insert(target->webhook_port);
        }
        const Target& first = *group.front();
        const std::optional<SidecarPorts> asked = ports_asked_for(group);
        SidecarPorts ports = asked.value_or(on_host ? host_ports_for(first) : usual_ports);
        if (!asked)
            ports = {take_free_port(ports.tls, taken, first), take_free_port(ports.probe, taken, first)};
        if (on_host) on_nodes.insert({ports.tls, ports.probe});

        for (Target* target : group) {
            target->ports = ports;
            check_undeclared(*target);
            target->notes.push_back(std::format("ports: {} for TLS, {} for probes", ports.tls, ports.probe));
            if (!uses_host_network(*target->workload)) continue;
            target->notes.push_back(
                std::format("host network: {}both ports must be free on the node, and open to the API server",
                            asked ? "" : "no other pod of the input has them, but "));
        }
    }
}

}  // namespace hookgate::kubectl
