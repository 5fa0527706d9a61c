#include "hookgate/kubectl/sidecar.h"

#include <algorithm>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/config/command_line.h"
#include "hookgate/config/values.h"
#include "hookgate/kubectl/lifecycle.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

constexpr auto sidecar_name = "hookgate";
constexpr auto token_volume = "hookgate-token";
constexpr auto export_folder = "/export";
constexpr int image_user = 65532;

/// The value of `--flag=value`, or empty.
std::string_view argument_of(const Node& container, std::string_view flag) {
    for (const Node& argument : container["args"].items()) {
        std::string_view text = argument.text();
        if (take_until(text, '=') == flag) return text;
    }
    return "";
}

/// 0 if the address does not end in a port.
int port_of_address(std::string_view address) {
    const Result<size_t> port = config::parse_count(address.substr(address.rfind(':') + 1), 1, 65535);
    return port ? static_cast<int>(*port) : 0;
}

std::string probe_listen_flag(const Target& target) {
    return std::format("--probe-listen=:{}", target.ports.probe);
}

std::vector<std::string> sidecar_arguments(Target& target, const CertificatePlan& certificate) {
    std::vector<std::string> arguments = {
        std::format("--listen=:{}", target.ports.tls), probe_listen_flag(target),
        std::format("--backend={}://127.0.0.1:{}", certificate.mode == Mode::issue ? "http" : "https",
                    target.webhook_port)};
    if (certificate.mode == Mode::secret) arguments.emplace_back("--backend-insecure");
    if (certificate.mode == Mode::issue) arguments.emplace_back("--issue");
    arguments.push_back(certificate.mode == Mode::passthrough
                            ? "--passthrough"
                            : std::format("--cert-secret={}/{}", target.kube_namespace, certificate.secret));
    if (!certificate.export_volume.empty())
        arguments.push_back(std::format("--cert-export={}", export_folder));
    for (const std::string& host : target.hosts) arguments.push_back("--name=" + host);

    std::set<std::string> routes;
    for (const Caller& caller : target.callers) {
        if (caller.why_unwatched.empty()) {
            arguments.push_back("--webhook-config=" + caller.reference);
            continue;
        }
        routes.insert(caller.routes.begin(), caller.routes.end());
        target.notes.push_back(std::format("{}: its routes are checked, but not its caBundle, since {}",
                                           caller.reference, caller.why_unwatched));
    }
    if (!routes.empty()) arguments.emplace_back("--admission");
    for (const std::string& route : routes) arguments.push_back("--route=" + route);

    const std::vector<std::string>& options = target.overrides.options;
    const auto sets_delay = [](const std::string& option) { return option.starts_with("--drain-delay"); };
    const std::string_view why_not = why_not_to_drain(*target.workload, certificate);
    if (!why_not.empty() && std::ranges::none_of(options, sets_delay)) {
        arguments.emplace_back("--drain-delay=0s");
        target.notes.push_back(std::format("stopping: no drain, since {}", why_not));
    }
    arguments.insert(arguments.end(), options.begin(), options.end());
    return arguments;
}

/// The proxy's own parser reads the arguments, so that a wrong one fails here and not in the cluster.
config::Settings sidecar_settings(const Target& target, const std::vector<std::string>& arguments) {
    std::vector<const char*> words = {sidecar_name};
    for (const std::string& argument : arguments) words.push_back(argument.c_str());
    const auto reject = [&](const Problem& problem) {
        refuse(std::format("{}: hookgate would not start: {}", target.workload->where(), problem.where),
               problem.why, problem.fix);
    };
    Result<config::Invocation> invocation =
        config::parse_command_line(static_cast<int>(words.size()), words.data());
    if (!invocation) reject(invocation.problem());
    if (invocation->command != config::Command::serve || !invocation->file.empty())
        reject({.where = "options",
                .why = "they hold a command, or --config",
                .fix = "give only options for serving"});
    // In the pod, the kubelet names the API server.
    invocation->flags.try_emplace("kube-api", std::vector<std::string>{"https://kubernetes.default.svc"});
    Result<config::Settings> settings = config::load_settings(*invocation);
    if (!settings) reject(settings.problem());
    return std::move(*settings);
}

Node security_context(const Node& pod_spec) {
    Node context = Node::mapping({{"runAsNonRoot", true},
                                  {"readOnlyRootFilesystem", true},
                                  {"allowPrivilegeEscalation", false},
                                  {"capabilities", Node::mapping({{"drop", Node::strings({"ALL"})}})},
                                  {"seccompProfile", Node::mapping({{"type", "RuntimeDefault"}})}});
    // Any other user will do, and OpenShift refuses one that it did not choose.
    if (pod_spec["securityContext"]["runAsUser"].text() == "0") context.edit("runAsUser") = image_user;
    return context;
}

/// The same container as in packaging/kubernetes/sidecar.
Node sidecar_container(const Target& target, const std::string& image,
                       const std::vector<std::string>& arguments) {
    const auto port = [](const char* name, int number) {
        return Node::mapping({{"name", name}, {"containerPort", number}});
    };
    Node readiness = http_probe("/readyz", target.ports.probe);
    readiness.edit("periodSeconds") = 1;
    readiness.edit("failureThreshold") = 1;
    const Node token = Node::mapping({{"name", token_volume},
                                      {"mountPath", "/var/run/secrets/kubernetes.io/serviceaccount"},
                                      {"readOnly", true}});
    return Node::mapping({
        {"name", sidecar_name},
        {"image", image},
        {"restartPolicy", "Always"},
        {"args", Node::strings(arguments)},
        {"ports",
         Node::sequence({port("hookgate", target.ports.tls), port("hookgate-probe", target.ports.probe)})},
        {"livenessProbe", http_probe("/livez", target.ports.probe)},
        {"readinessProbe", readiness},
        {"resources", Node::mapping({{"requests", Node::mapping({{"cpu", "50m"}, {"memory", "30Mi"}})},
                                     {"limits", Node::mapping({{"memory", "30Mi"}})}})},
        {"securityContext", security_context(target.pod_spec())},
        {"volumeMounts", Node::sequence({token})},
    });
}

/// hookgate has its own token, so the pod may set automountServiceAccountToken to false.
Node projected_token() {
    const auto one = [](const char* key, Node value) { return Node::mapping({{key, std::move(value)}}); };
    const Node ca = Node::mapping({{"key", "ca.crt"}, {"path", "ca.crt"}});
    const Node own_namespace =
        Node::mapping({{"path", "namespace"}, {"fieldRef", one("fieldPath", "metadata.namespace")}});
    const Node sources = Node::sequence({
        one("serviceAccountToken", one("path", "token")),
        one("configMap", Node::mapping({{"name", "kube-root-ca.crt"}, {"items", Node::sequence({ca})}})),
        one("downwardAPI", one("items", Node::sequence({own_namespace}))),
    });
    return Node::mapping({{"name", token_volume}, {"projected", one("sources", sources)}});
}

void replace_volume(Node& pod_spec, const std::string& name, const char* type, const Node& source) {
    for (Node& volume : pod_spec.edit("volumes").edit_items()) {
        if (volume["name"].text() == name) volume = Node::mapping({{"name", name}, {type, source}});
    }
}

void export_secret(Node& pod_spec, Node& sidecar, const Target& target, const CertificatePlan& certificate) {
    replace_volume(pod_spec, certificate.export_volume, "emptyDir", Node::mapping({{"medium", "Memory"}}));
    sidecar.edit("volumeMounts")
        .edit_items()
        .push_back(Node::mapping({{"name", certificate.export_volume}, {"mountPath", export_folder}}));
    // The kubelet starts no container before a required Secret exists. This keeps it so.
    if (!certificate.is_optional)
        sidecar.edit("startupProbe") = endless_probe(http_probe("/startupz", target.ports.probe));
}

}  // namespace

std::optional<EarlierSidecar> earlier_sidecar(const Node& pod_spec) {
    const Node& sidecar = find_named(pod_spec["initContainers"], sidecar_name);
    const EarlierSidecar earlier{port_of_address(argument_of(sidecar, "--listen")),
                                 port_of_address(argument_of(sidecar, "--backend"))};
    if (earlier.tls_port == 0 || earlier.webhook_port == 0 ||
        find_named(sidecar["volumeMounts"], token_volume).is_null())
        return std::nullopt;
    return earlier;
}

bool has_other_hookgate(const Node& pod_spec) {
    return !find_named(pod_spec["containers"], sidecar_name).is_null() ||
           (!find_named(pod_spec["initContainers"], sidecar_name).is_null() && !earlier_sidecar(pod_spec));
}

void remove_earlier_sidecar(Object& workload) {
    if (!earlier_sidecar(pod_of(workload)["spec"])) return;
    Node& spec = edit_pod_spec(workload);
    const Node& sidecar = find_named(spec["initContainers"], sidecar_name);
    for (const Node& mount : sidecar["volumeMounts"].items()) {
        if (mount["mountPath"].text() != export_folder) continue;
        const std::string_view secret = argument_of(sidecar, "--cert-secret");
        Node source = Node::mapping({{"secretName", std::string(secret.substr(secret.find('/') + 1))}});
        if (sidecar["startupProbe"].is_null()) source.edit("optional") = true;
        replace_volume(spec, std::string(mount["name"].text()), "secret", source);
        break;
    }
    const int probe_port = port_of_address(argument_of(sidecar, "--probe-listen"));
    for (Node& container : spec.edit("containers").edit_items()) remove_delay_probe(container, probe_port);
    for (const auto& [list, name] : {std::pair{"initContainers", sidecar_name}, {"volumes", token_volume}}) {
        const Node unwanted = name;
        std::erase_if(spec.edit(list).edit_items(),
                      [&](const Node& item) { return item["name"] == unwanted; });
    }
}

void add_sidecar(Target& target, const CertificatePlan& certificate, const std::string& image) {
    if (!find_named(target.pod_spec()["volumes"], token_volume).is_null())
        refuse(target.workload->where(), std::format("it already has a volume called {}", token_volume),
               "rename that volume");
    const std::vector<std::string> arguments = sidecar_arguments(target, certificate);
    const config::Settings settings = sidecar_settings(target, arguments);
    Node sidecar = sidecar_container(target, image, arguments);

    if (settings.drain_delay == Duration(0)) {
        drop_readiness_delay(target);
    } else {
        order_stopping(target, settings.drain_delay, settings.drain_timeout);
        // A native sidecar gets SIGTERM last, but this hook runs as soon as the pod starts to terminate.
        sidecar.edit("lifecycle").edit("preStop").edit("exec").edit("command") =
            Node::strings({"/usr/bin/hookgate", "drain", probe_listen_flag(target)});
    }
    fit_startup_probe(target);

    Node& spec = edit_pod_spec(*target.workload);
    if (!certificate.export_volume.empty()) export_secret(spec, sidecar, target, certificate);
    // It goes first, since an init container may read the certificate too.
    std::vector<Node>& init_containers = spec.edit("initContainers").edit_items();
    init_containers.insert(init_containers.begin(), std::move(sidecar));
    spec.edit("volumes").edit_items().push_back(projected_token());
}

}  // namespace hookgate::kubectl
