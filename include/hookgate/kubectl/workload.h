#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/kubectl/manifest.h"

namespace hookgate::kubectl {

/// The objects whose pods keep running. A Job's do not.
std::vector<Object*> workloads_of(const Manifest& manifest);

/// A workload's pod template, or the Pod itself.
const Node& pod_of(const Object& workload);
Node& edit_pod_spec(Object& workload);

/// Whether `labels` has every pair of `selector`, as for a Service.
bool has_labels(const Node& labels, const Node& selector);
/// For a selector with matchLabels and matchExpressions.
bool matches_selector(const Node& labels, const Node& selector);

/// Whether the object may be in that namespace: it names it, or none.
bool may_be_in(const Object& object, std::string_view kube_namespace);

/// For a port of a container, a Service or a NetworkPolicy.
bool is_tcp(const Node& port);

/// A port given by its number, or by a name that `container` declares. 0 if it declares no such name.
int port_in_container(const Node& port, const Node& container);
/// The same, for a name that any container of the pod declares.
int port_in_pod(const Node& port, const Node& pod_spec);

/// Whether the probe of `container` connects to that port.
bool probes_port(const Node& probe, const Node& container, int port);

/// Every number in `node` that could be a port, also within text such as "--listen=:8443".
std::set<int> numbers_in(const Node& node);

/// The container's command, its arguments and the values of its variables, a line each.
std::string command_text(const Node& container);

}  // namespace hookgate::kubectl
