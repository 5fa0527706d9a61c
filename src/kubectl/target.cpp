#include "hookgate/kubectl/target.h"

#include <algorithm>
#include <format>
#include <functional>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/install_order.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/sidecar.h"
#include "hookgate/kubectl/webhook_entry.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

/// Each is compared with every other object, so this keeps the time linear.
constexpr size_t most_webhook_servers = 256;

/// A workload behind a Service, and the port on which it takes the Service's calls.
struct Backend {
    Object* workload = nullptr;
    int port = 0;
};

bool declares_port(const Node& container, int port) {
    return std::ranges::any_of(container["ports"].items(), [&](const Node& each) {
        return is_tcp(each) && each["containerPort"].number() == port;
    });
}

std::string programs_of(const Backend& backend) {
    std::string text;
    for (const Node& container : pod_of(*backend.workload)["spec"]["containers"].items())
        text.append(container["image"].text()).append("\n").append(command_text(container));
    return text;
}

/// The items that pass the first test that any of them passes, or else all.
template <class T>
std::vector<T> narrowed(std::vector<T> items, std::initializer_list<std::function<bool(const T&)>> tests) {
    for (const auto& test : tests) {
        if (std::ranges::none_of(items, test)) continue;
        std::erase_if(items, std::not_fn(test));
        break;
    }
    return items;
}

size_t webhook_container(const Target& target) {
    const std::vector<Node>& containers = target.pod_spec()["containers"].items();
    const std::string& chosen = target.overrides.container;
    std::vector<const Node*> found;
    std::vector<std::string> names;
    for (const Node& container : containers) {
        names.emplace_back(container["name"].text());
        if (chosen.empty() || names.back() == chosen) found.push_back(&container);
    }
    const int port = target.webhook_port;
    found =
        narrowed<const Node*>(found, {[&](const Node* each) { return declares_port(*each, port); },
                                      [&](const Node* each) { return numbers_in(*each).contains(port); }});
    if (found.size() == 1) return found.front() - containers.data();
    refuse(target.workload->where(),
           chosen.empty() ? std::format("nothing shows which container listens on port {}", port)
                          : "it has no container " + chosen,
           std::format("name one of {} with {}", join(names), set_flag(*target.workload, "container=NAME")));
}

class TargetFinder {
public:
    TargetFinder(const Manifest& manifest, const std::vector<Assignment>& assignments,
                 std::string kube_namespace)
        : manifest_(manifest),
          assignments_(assignments),
          workloads_(workloads_of(manifest)),
          given_namespace_(std::move(kube_namespace)) {}

    Discovery find() {
        const std::vector<WebhookEntry> entries = webhook_entries_of(manifest_);
        for (const WebhookEntry& entry : entries) {
            for (const size_t index : targets_of(entry)) add_caller(found_.targets[index], entry);
        }
        for (const WebhookEntry& entry : entries) mark_shared_host(entry);
        for (Target& target : found_.targets) target.container = webhook_container(target);
        return std::move(found_);
    }

private:
    void leave_alone(const std::string& what, std::string_view why) {
        const std::string line = std::format("{}: {}", what, why);
        if (reported_.insert(line).second) found_.left_alone.push_back(line);
    }

    bool is_in(const Object& object, const std::string& kube_namespace) const {
        if (!object.kube_namespace.empty()) return object.kube_namespace == kube_namespace;
        return given_namespace_.empty() || given_namespace_ == kube_namespace;
    }

    /// All objects that name no namespace are installed in the same one.
    void infer_namespace(const Object& object, const std::string& kube_namespace) {
        if (!object.kube_namespace.empty()) return;
        if (inferred_namespace_.empty()) inferred_namespace_ = kube_namespace;
        if (inferred_namespace_ == kube_namespace) return;
        refuse(object.where(),
               std::format("it names no namespace, and the webhooks suggest both {} and {}",
                           inferred_namespace_, kube_namespace),
               "say where it will be installed, with --namespace");
    }

    /// Places in `found_.targets`.
    const std::vector<size_t>& targets_of(const WebhookEntry& entry) {
        const auto [place, is_new] = followed_.try_emplace({entry.host(), entry.port});
        if (entry.service.empty()) {
            leave_alone(entry.object->title(), "it calls a URL, not a Service");
        } else if (is_new) {
            place->second = follow(entry);
        }
        if (std::max(followed_.size(), found_.targets.size()) > most_webhook_servers) {
            refuse(
                entry.object->where(),
                std::format("the webhooks lead to more than {} Services or workloads", most_webhook_servers),
                "pass one installation at a time");
        }
        return place->second;
    }

    std::vector<size_t> follow(const WebhookEntry& entry) {
        const std::string title = std::format("Service {}/{}", entry.kube_namespace, entry.service);
        Object* const service = manifest_.find("/Service", entry.kube_namespace, entry.service);
        if (service == nullptr || !is_in(*service, entry.kube_namespace)) {
            leave_alone(title, "it is not in the input");
            return {};
        }
        if ((*service)["spec"]["selector"].entries().empty()) {
            leave_alone(title, "it has no selector");
            return {};
        }
        infer_namespace(*service, entry.kube_namespace);
        const ServicePort port = port_of(*service, entry);
        const std::vector<Backend> backends = backends_of(port, entry.kube_namespace);
        if (backends.empty()) leave_alone(title, "it leads to no workload of the input");

        std::vector<size_t> targets;
        const Object* passed_over = nullptr;
        for (const Backend& backend : backends) {
            Overrides overrides = overrides_of(*backend.workload, assignments_);
            if (const std::string why = why_passed_over(backend, overrides); !why.empty()) {
                leave_alone(backend.workload->title(), why);
                passed_over = backend.workload;
                if (overrides.mode == Mode::skip) found_.skipped.push_back(backend.workload);
                continue;
            }
            infer_namespace(*backend.workload, entry.kube_namespace);
            targets.push_back(add_target(backend, std::move(overrides), port, entry));
        }
        if (passed_over != nullptr && !targets.empty()) {
            refuse(service->where(),
                   std::format("it leads to {}, which gets hookgate, and to {}, which does not",
                               found_.targets[targets.front()].workload->title(), passed_over->title()),
                   "skip both or neither, or narrow the Service's selector");
        }
        return targets;
    }

    static ServicePort port_of(Object& service, const WebhookEntry& entry) {
        const std::vector<Node>& ports = service["spec"]["ports"].items();
        for (size_t index = 0; index < ports.size(); ++index) {
            if (is_tcp(ports[index]) && ports[index]["port"].number() == entry.port) return {&service, index};
        }
        refuse(service.where(),
               std::format("it has no TCP port {}, which {} calls", entry.port, entry.object->where()),
               "add the port, or correct clientConfig.service.port");
    }

    /// A selector is often wider than its author meant, so workloads that show the port are preferred.
    std::vector<Backend> backends_of(const ServicePort& port, const std::string& kube_namespace) {
        const Node& target_port = port.port()[port.port()["targetPort"].is_null() ? "port" : "targetPort"];
        std::vector<Backend> backends;
        const Object* lacks_port = nullptr;
        for (Object* workload : workloads_) {
            const Node& pod = pod_of(*workload);
            if (!is_in(*workload, kube_namespace) ||
                !has_labels(pod["metadata"]["labels"], (*port.service)["spec"]["selector"]))
                continue;
            int number = port_in_pod(target_port, pod["spec"]);
            const std::optional<EarlierSidecar> earlier = earlier_sidecar(pod["spec"]);
            if (earlier && earlier->tls_port == number) number = earlier->webhook_port;
            if (number != 0) {
                backends.push_back({workload, number});
            } else if (has_other_hookgate(pod["spec"])) {
                backends.push_back({workload});
            } else {
                lacks_port = workload;
            }
        }
        if (backends.empty() && lacks_port != nullptr) {
            refuse(port.service->where(),
                   std::format("no container of {} declares its targetPort, {}", lacks_port->title(),
                               target_port.text()),
                   "give a container's port that name, or write the number in the Service");
        }
        const auto shows_port = [](const Backend& each) {
            return numbers_in(pod_of(*each.workload)["spec"]).contains(each.port);
        };
        std::vector<Backend> chosen = narrowed<Backend>(
            backends, {shows_port, [](const Backend& each) { return !is_helm_hook(*each.workload); }});
        for (const Backend& other : backends) {
            if (!std::ranges::contains(chosen, other.workload, &Backend::workload))
                pass_over(other, chosen.front(), *port.service);
        }
        return chosen;
    }

    /// `other` stays behind the Service. If it does serve the webhook, its share of the calls would be lost.
    void pass_over(const Backend& other, const Backend& chosen, const Object& service) {
        if (!is_helm_hook(*other.workload) && programs_of(other) == programs_of(chosen)) {
            refuse(service.where(),
                   std::format("it also selects {}, which runs the same program but does not show port {}",
                               other.workload->title(), other.port),
                   "declare that port in its container, or narrow the Service's selector");
        }
        leave_alone(other.workload->title(),
                    service.title() + " selects it, but it does not seem to serve the webhook");
    }

    static std::string why_passed_over(const Backend& backend, const Overrides& overrides) {
        if (overrides.mode == Mode::skip) return "its mode is skip";
        if (has_other_hookgate(pod_of(*backend.workload)["spec"]))
            return "it has a hookgate that inject did not add";
        if (is_helm_hook(*backend.workload))
            return "it is a Helm hook, and might start before its role exists";
        if (overrides.webhook_port != 0 && overrides.webhook_port != backend.port)
            return std::format("port {} is not its webhook-port", backend.port);
        return "";
    }

    size_t add_target(const Backend& backend, Overrides overrides, const ServicePort& port,
                      const WebhookEntry& entry) {
        const auto [place, is_new] = places_.emplace(backend.workload, found_.targets.size());
        if (is_new) {
            found_.targets.push_back({.workload = backend.workload,
                                      .kube_namespace = entry.kube_namespace,
                                      .overrides = std::move(overrides),
                                      .webhook_port = backend.port});
        }
        Target& target = found_.targets[place->second];
        if (target.webhook_port != backend.port) {
            refuse(backend.workload->where(),
                   std::format("it serves webhooks on ports {} and {}, and a sidecar stands before one",
                               target.webhook_port, backend.port),
                   "choose one with " + set_flag(*backend.workload, "webhook-port=PORT"));
        }
        target.services.push_back(port);
        add_once(target.hosts, entry.host());
        return place->second;
    }

    void add_caller(Target& target, const WebhookEntry& entry) const {
        if (target.callers.empty() || target.callers.back().object != entry.object) {
            Caller& caller = target.callers.emplace_back(Caller{entry.object, entry.reference});
            caller.why_unwatched = why_object_is_late(entry, *target.workload);
            if (caller.why_unwatched.empty() && target.overrides.mode != Mode::issue &&
                is_bundle_late(entry, manifest_))
                caller.why_unwatched = "only a hook would fill that, and it may wait for this pod";
        }
        target.callers.back().routes.insert(entry.route);
    }

    /// hookgate tells an object's webhooks apart by host alone, so it would wait for another server's routes.
    void mark_shared_host(const WebhookEntry& entry) {
        if (!marked_.emplace(entry.object, entry.host(), entry.port).second) return;
        const std::vector<size_t>& reached = followed_.at({entry.host(), entry.port});
        for (size_t index = 0; index < found_.targets.size(); ++index) {
            Target& target = found_.targets[index];
            if (std::ranges::contains(reached, index) || !std::ranges::contains(target.hosts, entry.host()))
                continue;
            const auto caller = std::ranges::find(target.callers, entry.object, &Caller::object);
            if (caller != target.callers.end())
                caller->why_unwatched = "it also calls another server through the same Service";
        }
    }

    const Manifest& manifest_;
    const std::vector<Assignment>& assignments_;
    std::vector<Object*> workloads_;
    std::string given_namespace_;
    std::string inferred_namespace_;
    Discovery found_;
    std::map<const Object*, size_t> places_;
    std::map<std::pair<std::string, int>, std::vector<size_t>> followed_;  ///< By host and port.
    std::set<std::tuple<const Object*, std::string, int>> marked_;
    std::set<std::string> reported_;
};

}  // namespace

const Node& Target::pod_spec() const {
    return pod_of(*workload)["spec"];
}

Discovery find_targets(const Manifest& manifest, const std::vector<Assignment>& assignments,
                       const std::string& kube_namespace) {
    return TargetFinder(manifest, assignments, kube_namespace).find();
}

}  // namespace hookgate::kubectl
