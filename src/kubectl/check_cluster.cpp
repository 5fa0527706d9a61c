#include "hookgate/kubectl/check_cluster.h"

#include <deque>
#include <format>
#include <nlohmann/json.hpp>

#include "hookgate/base/text.h"
#include "hookgate/kube/ca_bundles.h"
#include "hookgate/kube/client.h"
#include "hookgate/kube/object_reader.h"
#include "hookgate/kubectl/check_child.h"

namespace hookgate::kubectl {
namespace {

using Json = nlohmann::json;
using Flags = std::vector<std::string>;
using Kind = config::KubeObject::Kind;

/// Each kubectl takes some 50 MiB, and mostly waits.
constexpr size_t most_children = 8;
constexpr Duration time_to_forward{30'000};
constexpr Duration time_for_handshake{10'000};

struct Run {
    std::vector<std::string> arguments;
    std::function<void(Child&)> take;
};

/// Runs several at a time, and takes their results in order.
void run_all(const std::vector<Run>& runs, const Flags& flags) {
    std::deque<Child> children;
    for (size_t taken = 0; taken < runs.size(); ++taken) {
        while (children.size() < most_children && taken + children.size() < runs.size())
            children.emplace_back(runs[taken + children.size()].arguments, flags);
        runs[taken].take(children.front());
        children.pop_front();
    }
}

std::vector<std::string> get_raw(const std::string& path) {
    return {"get", "--raw=" + path};
}

Result<Json> json_from(Child& child) {
    const Result<std::string> text = child.output();
    if (!text) return text.problem();
    // The schemas are nearly all of a list of CRDs.
    const auto is_kept = [](int /*depth*/, Json::parse_event_t event, const Json& key) {
        return event != Json::parse_event_t::key ||
               (key != "versions" && key != "managedFields" && key != "annotations");
    };
    return Json::parse(*text, is_kept);
}

/// The API server writes null for a list that is empty.
Json list_at(const Json& json, const char* key) {
    return json.contains(key) && json[key].is_array() ? json[key] : Json::array();
}

// Webhooks

void add_webhooks(ClusterState& cluster, Kind kind, const Json& list) {
    for (const Json& item : list_at(list, "items")) {
        const std::string source = config::KubeObject{kind, item.at("metadata").at("name")}.text();
        kube::ObjectReader reader(kube::ObjectReader::Body::object);
        reader.read(item.dump());
        reader.end_document();
        const kube::Update update =
            kube::load_bundles(reader.take().value_or(kube::Update::not_understood()), source, {});
        if (!update.object) {
            cluster.problems.push_back({"too_large", source, update.error});
            continue;
        }
        for (const kube::Webhook& webhook : update.object->webhooks) {
            cluster.webhooks.push_back({source, webhook});
            if (webhook.service) cluster.services[*webhook.service];
        }
    }
}

// Endpoints

std::string service_text(const kube::ServicePort& service) {
    return std::format("Service {}/{}", service.kube_namespace, service.name);
}

/// The name by which EndpointSlices know the port.
Result<std::string> name_of_port(const kube::ServicePort& service, const Result<Json>& object) {
    if (!object && object.problem().code != "not_found") return object.problem();
    if (!object) {
        return Problem{
            "no_service", service_text(service), "it does not exist",
            "install the webhook again or, if it was removed on purpose, delete its configuration"};
    }
    const Json& spec = object->at("spec");
    if (spec.value("type", "") == "ExternalName")
        return Problem{"external", service_text(service),
                       "it leads outside the cluster, to " + spec.value("externalName", "")};
    for (const Json& port : list_at(spec, "ports")) {
        if (port.value("port", 0) == service.port && port.value("protocol", "TCP") == "TCP")
            return port.value("name", "");
    }
    return Problem{"no_port", service_text(service), std::format("it has no port {}", service.port),
                   "add that port, or correct the webhook's clientConfig"};
}

void add_endpoints(ServiceState& state, const kube::ServicePort& service, const std::string& port_name,
                   const Json& slices) {
    // A pod with two addresses is in two slices.
    std::map<std::string, std::optional<ServingPod>> pods;
    for (const Json& slice : list_at(slices, "items")) {
        const Json ports = list_at(slice, "ports");
        const auto port = std::find_if(ports.begin(), ports.end(),
                                       [&](const Json& each) { return each.value("name", "") == port_name; });
        for (const Json& endpoint : port != ports.end() ? list_at(slice, "endpoints") : Json::array()) {
            const Json target = endpoint.value("targetRef", Json::object());
            const bool is_pod = target.value("kind", "") == "Pod";
            ServingPod pod{
                target.value("namespace", service.kube_namespace),
                is_pod ? target.value("name", "") : endpoint.at("addresses").at(0).get<std::string>(),
                port->value("port", 0)};
            if (!is_pod) pod.chain = Problem{"external", pod.name, "this endpoint is not a pod"};
            std::optional<ServingPod>& entry = pods[pod.name];
            if (endpoint.value(Json::json_pointer("/conditions/ready"), true)) entry = std::move(pod);
        }
    }
    state.endpoints = pods.size();
    for (auto& [name, pod] : pods) {
        if (pod) state.ready.push_back(std::move(*pod));
    }
    if (pods.empty()) {
        state.problem = {"no_endpoints", service_text(service), "it has no endpoints",
                         "start the webhook's pods, or correct the Service's selector or targetPort"};
    } else if (state.ready.empty()) {
        state.problem = {
            "no_endpoints", service_text(service), "none of its pods is ready",
            std::format("see kubectl describe pod -n {} {}", service.kube_namespace, pods.begin()->first)};
    }
}

void read_services(ClusterState& cluster, const Flags& flags) {
    std::vector<Run> runs;
    std::string port_name;  // From each Service, for its slices.
    for (auto& entry : cluster.services) {
        const kube::ServicePort& service = entry.first;
        ServiceState& state = entry.second;
        const std::string space = percent_encoded(service.kube_namespace, "%/?#&");
        const std::string name = percent_encoded(service.name, "%/?#&");
        runs.push_back(
            {get_raw(std::format("/api/v1/namespaces/{}/services/{}", space, name)), [&](Child& child) {
                 const Result<std::string> found = name_of_port(service, json_from(child));
                 if (found) port_name = *found;
                 if (!found) state.problem = found.problem();
             }});
        runs.push_back({get_raw(std::format("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices"
                                            "?labelSelector=kubernetes.io/service-name%3D{}",
                                            space, name)),
                        [&](Child& child) {
                            if (state.problem) return;
                            const Result<Json> slices = json_from(child);
                            if (slices) add_endpoints(state, service, port_name, *slices);
                            if (!slices) state.problem = slices.problem();
                        }});
    }
    run_all(runs, flags);
}

// Certificates

Result<std::string> chain_through(Child& forwarder, const ServingPod& pod, const std::string& host) {
    // "Forwarding from 127.0.0.1:41234 -> 9443"
    const Result<std::string> line = forwarder.first_line(time_to_forward);
    if (!line) return line.problem();
    const auto port =
        static_cast<uint16_t>(kube::number_in(std::string_view(*line).substr(line->rfind(':') + 1)));
    if (port == 0) return Problem{"kubectl_failed", "kubectl port-forward", "it named no port: " + *line};

    const upstream::Destination destination{{net::Address::of(Ip::parse("127.0.0.1").value_or(Ip()), port)},
                                            std::make_shared<tls::ClientContext>(nullptr, host)};
    upstream::Fetch::Reply reply =
        upstream::fetch_now(destination, {.timeout = time_for_handshake, .keeps_chain = true});
    if (!reply.failure) return std::move(reply.chain);
    return Problem{
        "tls_failed", std::format("pod {}/{}", pod.kube_namespace, pod.name),
        std::format("no TLS handshake on port {}: {}", pod.port, reply.failure->why),
        "see that the Service's targetPort is where it serves TLS. If it listens only on the pod's own "
        "address, a port-forward cannot reach it, and the API server still may"};
}

void read_chains(ClusterState& cluster, const Flags& flags) {
    std::vector<Run> runs;
    for (auto& [service, state] : cluster.services) {
        for (ServingPod& pod : state.ready) {
            if (!pod.chain) continue;
            runs.push_back({{"port-forward", "--address=127.0.0.1", "pod/" + pod.name,
                             std::format(":{}", pod.port), "--namespace=" + pod.kube_namespace},
                            [&pod, host = service.host()](Child& child) {
                                pod.chain = chain_through(child, pod, host);
                            }});
        }
    }
    run_all(runs, flags);
}

}  // namespace

Result<ClusterState> read_cluster(const Flags& kubectl_flags) try {
    ClusterState cluster;
    Child first(get_raw(kube::collection_of({Kind::validating})), kubectl_flags, Child::Errors::shown);
    const Result<Json> validating = json_from(first);
    if (!validating) return validating.problem();
    add_webhooks(cluster, Kind::validating, *validating);

    std::vector<Run> runs;
    for (const Kind kind : {Kind::mutating, Kind::crd}) {
        runs.push_back({get_raw(kube::collection_of({kind})), [&cluster, kind](Child& child) {
                            const Result<Json> list = json_from(child);
                            list ? add_webhooks(cluster, kind, *list)
                                 : cluster.problems.push_back(list.problem());
                        }});
    }
    run_all(runs, kubectl_flags);
    read_services(cluster, kubectl_flags);
    read_chains(cluster, kubectl_flags);
    return cluster;
} catch (const Json::exception& error) {
    return Problem{"kubectl_failed", "kubectl get",
                   std::string("its output is not the JSON of the Kubernetes API: ") + error.what(),
                   "see which server its context names"};
}

}  // namespace hookgate::kubectl
