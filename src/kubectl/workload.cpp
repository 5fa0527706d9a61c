#include "hookgate/kubectl/workload.h"

#include <algorithm>
#include <charconv>

namespace hookgate::kubectl {

std::vector<Object*> workloads_of(const Manifest& manifest) {
    std::vector<Object*> workloads;
    for (const char* kind :
         {"apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet", "/Pod"})
        workloads.insert(workloads.end(), manifest.all(kind).begin(), manifest.all(kind).end());
    return workloads;
}

const Node& pod_of(const Object& workload) {
    return workload.kind == "Pod" ? workload.root() : workload["spec"]["template"];
}

Node& edit_pod_spec(Object& workload) {
    Node& spec = workload.edit().edit("spec");
    return workload.kind == "Pod" ? spec : spec.edit("template").edit("spec");
}

bool has_labels(const Node& labels, const Node& selector) {
    return std::all_of(selector.entries().begin(), selector.entries().end(), [&](const Node::Entry& pair) {
        const Node& label = labels[pair.first.text()];
        return !label.is_null() && label.text() == pair.second.text();
    });
}

bool matches_selector(const Node& labels, const Node& selector) {
    for (const Node& expression : selector["matchExpressions"].items()) {
        const Node& label = labels[expression["key"].text()];
        const std::string_view operation = expression["operator"].text();
        const std::vector<Node>& values = expression["values"].items();
        const auto is_label = [&](const Node& value) { return value.text() == label.text(); };
        const bool holds = !label.is_null() && (operation == "Exists" || operation == "DoesNotExist" ||
                                                std::any_of(values.begin(), values.end(), is_label));
        if (holds != (operation == "In" || operation == "Exists")) return false;
    }
    return has_labels(labels, selector["matchLabels"]);
}

bool may_be_in(const Object& object, std::string_view kube_namespace) {
    return object.kube_namespace.empty() || object.kube_namespace == kube_namespace;
}

bool is_tcp(const Node& port) {
    return port["protocol"].text().empty() || port["protocol"].text() == "TCP";
}

int port_in_container(const Node& port, const Node& container) {
    const bool is_name = std::ranges::any_of(port.text(), [](char c) { return c >= 'a' && c <= 'z'; });
    const Node& number = is_name ? find_named(container["ports"], port.text())["containerPort"] : port;
    return number.number().value_or(0);
}

int port_in_pod(const Node& port, const Node& pod_spec) {
    for (const Node& container : pod_spec["containers"].items()) {
        if (const int number = port_in_container(port, container); number != 0) return number;
    }
    return 0;
}

bool probes_port(const Node& probe, const Node& container, int port) {
    return port_in_container(probe["httpGet"]["port"], container) == port ||
           port_in_container(probe["tcpSocket"]["port"], container) == port ||
           numbers_in(probe["exec"]).contains(port);
}

std::set<int> numbers_in(const Node& node) {
    constexpr std::string_view digits = "0123456789";
    std::set<int> numbers;
    node.any([&](const Node& each) {
        const std::string& text = each.spelling();
        for (size_t start = text.find_first_of(digits); start != text.npos;) {
            uint16_t number = 0;
            const auto [end, error] = std::from_chars(&text[start], text.data() + text.size(), number);
            if (error == std::errc()) numbers.insert(number);
            start = text.find_first_of(digits, end - text.data());
        }
        return false;
    });
    return numbers;
}

std::string command_text(const Node& container) {
    std::string text;
    for (const char* key : {"command", "args"}) {
        for (const Node& word : container[key].items()) text.append(word.text()).push_back('\n');
    }
    for (const Node& variable : container["env"].items())
        text.append(variable["value"].text()).push_back('\n');
    return text;
}

}  // namespace hookgate::kubectl
