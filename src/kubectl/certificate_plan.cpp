#include "hookgate/kubectl/certificate_plan.h"

#include <algorithm>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

/// How sure it is that a Secret holds the webhook's certificate as tls.crt and tls.key.
enum class Evidence { none, named_for_tls, named_for_webhook, certain };

struct MountedSecret {
    std::string name;
    const Node* volume = nullptr;
    std::vector<const Node*> mounts;  ///< In the webhook's container.
};

std::vector<MountedSecret> mounted_secrets(const Target& target) {
    std::map<std::string_view, std::vector<const Node*>> mounts;
    for (const Node& mount : target.webhook()["volumeMounts"].items())
        mounts[mount["name"].text()].push_back(&mount);
    std::vector<MountedSecret> secrets;
    for (const Node& volume : target.pod_spec()["volumes"].items()) {
        const std::string_view name = volume["secret"]["secretName"].text();
        const auto found = mounts.find(volume["name"].text());
        if (!name.empty() && found != mounts.end())
            secrets.push_back({std::string(name), &volume, found->second});
    }
    return secrets;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return text.contains(part); });
}

/// The keys that the manifests show the Secret to have. Empty if they show none.
std::set<std::string> known_keys(const Manifest& manifest, const Target& target,
                                 const MountedSecret& secret) {
    std::set<std::string> keys;
    for (const Node& item : (*secret.volume)["secret"]["items"].items()) keys.emplace(item["key"].text());
    if (!keys.empty()) return keys;
    if (const Object* object = manifest.find("/Secret", target.kube_namespace, secret.name)) {
        for (const char* field : {"data", "stringData"}) {
            for (const auto& [key, value] : (*object)[field].entries()) keys.emplace(key.text());
        }
    }
    if (!keys.empty()) return keys;

    const std::string command = command_text(target.webhook());
    for (const Node* mount : secret.mounts) {
        if (const std::string_view key = (*mount)["subPath"].text(); !key.empty()) keys.emplace(key);
        std::string folder((*mount)["mountPath"].text());
        if (!folder.ends_with('/')) folder += '/';
        for (size_t at = command.find(folder); at != command.npos; at = command.find(folder, at)) {
            at += folder.size();
            const size_t end = command.find_first_of(" \t\n\"',;\\", at);
            if (end > at) keys.insert(command.substr(at, end - at));
            at = end;
        }
    }
    return keys;
}

/// What cert-manager or OpenShift is asked to put in the Secret, if either is.
std::optional<Evidence> issuers_evidence(const Manifest& manifest, const Target& target,
                                         const std::string& secret) {
    for (const ServicePort& port : target.services) {
        if (port.service->annotation("service.beta.openshift.io/serving-cert-secret-name") == secret)
            return Evidence::certain;
    }
    for (const Object* certificate : manifest.all("cert-manager.io/Certificate")) {
        const Node& spec = (*certificate)["spec"];
        if (!may_be_in(*certificate, target.kube_namespace) || spec["secretName"].text() != secret) continue;
        std::vector<std::string> names;
        for (const Node& name : spec["dnsNames"].items()) names.emplace_back(name.text());
        return is_covered(target.hosts.front(), names) ? Evidence::certain : Evidence::none;
    }
    return std::nullopt;
}

Evidence evidence_for(const Manifest& manifest, const Target& target, const MountedSecret& secret) {
    if (const std::optional<Evidence> issued = issuers_evidence(manifest, target, secret.name))
        return *issued;
    const std::set<std::string> keys = known_keys(manifest, target, secret);
    if (!keys.empty() && !(keys.contains("tls.crt") && keys.contains("tls.key"))) return Evidence::none;

    const std::string_view path = (*secret.mounts.front())["mountPath"].text();
    // controller-runtime's default.
    if (path.starts_with("/tmp/k8s-webhook-server/serving-certs")) return Evidence::certain;
    // A release's name is part of each Secret's, so only the end of that name tells what the Secret is for.
    const std::string_view name = secret.name;
    const std::string_view owner = target.workload->name;
    std::string words =
        to_lower(std::format("-{}-{}-{}-", name.substr(name.starts_with(owner) ? owner.size() : 0),
                             (*secret.volume)["name"].text(), path));
    std::ranges::replace_if(words, [](char c) { return c == '/' || c == '_' || c == '.'; }, '-');
    if (has_any(words, {"-ca-", "-cacert", "-client-", "-metrics-", "-etcd-"})) return Evidence::none;
    if (keys.empty() && !has_any(words, {"cert", "tls", "ssl", "pki"})) return Evidence::none;
    return has_any(words, {"webhook", "admission", "serving"}) ? Evidence::named_for_webhook
                                                               : Evidence::named_for_tls;
}

/// Empty if no mounted Secret looks like the certificate.
std::string likeliest_secret(const Manifest& manifest, const Target& target,
                             const std::vector<MountedSecret>& secrets) {
    std::map<Evidence, std::set<std::string>> ranked;
    for (const MountedSecret& secret : secrets)
        ranked[evidence_for(manifest, target, secret)].insert(secret.name);
    if (target.overrides.mode != Mode::secret) ranked.erase(Evidence::none);
    if (ranked.empty()) return "";
    const std::set<std::string>& best = ranked.rbegin()->second;
    if (best.size() == 1) return *best.begin();
    refuse(target.workload->where(),
           std::format("any of the Secrets {} could be the webhook's certificate",
                       join({best.begin(), best.end()})),
           std::format("name it with {}, or leave TLS to the webhook with {}",
                       set_flag(*target.workload, "cert-secret=NAME"),
                       set_flag(*target.workload, "mode=passthrough")));
}

/// A caller's certificate reaches the webhook only if hookgate does not end TLS. Empty if none is needed.
std::string why_client_certificates(const Manifest& manifest, const Target& target) {
    std::string words = command_text(target.webhook());
    for (const Node& variable : target.webhook()["env"].items())
        words.append(" ").append(variable["name"].text());
    std::erase_if(words, [](char c) { return c == '-' || c == '_'; });
    words = to_lower(words);
    const bool is_cache = has_any(words, {"clientcache"});
    if (has_any(words, {"clientcn", "clientcafile"}) || (has_any(words, {"clientca"}) && !is_cache))
        return "the webhook seems to verify its callers' certificates";
    for (const Object* api : manifest.all("apiregistration.k8s.io/APIService")) {
        const Node& service = (*api)["spec"]["service"];
        for (const ServicePort& port : target.services) {
            if (service["name"].text() == port.service->name &&
                service["namespace"].text() == target.kube_namespace &&
                service["port"].number().value_or(443) == port.port()["port"].number())
                return api->title() + " uses the same port, with a client certificate";
        }
    }
    return "";
}

/// Refuses if a probe shows that the webhook's port speaks the other protocol.
void check_protocol(const Target& target, bool expects_tls) {
    for (const char* name : {"startupProbe", "livenessProbe", "readinessProbe"}) {
        const Node& request = target.webhook()[name]["httpGet"];
        if (port_in_container(request["port"], target.webhook()) != target.webhook_port) continue;
        if ((request["scheme"].text() == "HTTPS") == expects_tls) continue;
        refuse(target.workload->where(),
               std::format("its {} shows that port {} serves {}", name, target.webhook_port,
                           expects_tls ? "plain HTTP" : "TLS, and the mode issue is for plain HTTP"),
               expects_tls ? "let hookgate make the certificate, with --issue"
                           : "add " + set_flag(*target.workload, "mode=auto"));
    }
}

CertificatePlan plan_issuing(const Manifest& manifest, Target& target) {
    for (const MountedSecret& secret : mounted_secrets(target)) {
        if (target.overrides.mode_is_its_own ||
            evidence_for(manifest, target, secret) < Evidence::named_for_webhook)
            continue;
        refuse(
            target.workload->where(),
            std::format("it seems to serve TLS with Secret {}, and --issue is for plain HTTP", secret.name),
            "leave out --issue. If it does serve plain HTTP, add " +
                set_flag(*target.workload, "mode=issue"));
    }
    for (const Caller& caller : target.callers) {
        if (caller.why_unwatched.empty()) continue;
        refuse(caller.object->where(),
               "hookgate must fill its caBundle, but cannot follow it: " + caller.why_unwatched,
               "install it with the workload, and give each webhook server a Service of its own");
    }
    // Workloads behind one Service share the Secret, and so the CA.
    const std::string& chosen = target.overrides.cert_secret;
    const std::string secret =
        chosen.empty() ? target.services.front().service->name + "-hookgate-tls" : chosen;
    target.notes.push_back(
        std::format("certificate: hookgate issues it, in Secret {}, and fills each caBundle", secret));
    return {Mode::issue, secret};
}

CertificatePlan plan_passthrough(Target& target, std::string_view why) {
    target.notes.push_back(std::format("certificate: the webhook keeps it (passthrough), since {}", why));
    return {Mode::passthrough};
}

/// An export is the whole Secret under its own keys, in a folder that may start empty.
bool is_mounted_whole(const Target& target, const MountedSecret& secret) {
    const auto takes_part = [&](const Node& node) {
        return node.kind() == Node::Kind::mapping && !node["mountPath"].is_null() &&
               node["name"] == (*secret.volume)["name"] &&
               !(node["subPath"].text().empty() && node["subPathExpr"].text().empty());
    };
    return (*secret.volume)["secret"]["items"].items().empty() && !target.pod_spec().any(takes_part);
}

CertificatePlan plan_secret(Target& target, const std::string& name,
                            const std::vector<MountedSecret>& secrets) {
    const auto mounted = std::ranges::find(secrets, name, &MountedSecret::name);
    if (mounted == secrets.end() || !is_mounted_whole(target, *mounted)) {
        target.notes.push_back(std::format(
            "certificate: Secret {}; not exported, since the pod {}", name,
            mounted == secrets.end() ? "has no secret volume for it" : "mounts it with items or subPath"));
        return {Mode::secret, name};
    }
    const Node& volume = *mounted->volume;
    target.notes.push_back(
        std::format("certificate: Secret {}, exported to volume {}", name, volume["name"].text()));
    return {Mode::secret, name, std::string(volume["name"].text()), volume["secret"]["optional"].is_true()};
}

}  // namespace

CertificatePlan plan_certificate(const Manifest& manifest, Target& target) {
    const Overrides& overrides = target.overrides;
    check_protocol(target, overrides.mode != Mode::issue);
    if (overrides.mode == Mode::issue) return plan_issuing(manifest, target);
    if (overrides.mode == Mode::passthrough) return plan_passthrough(target, "that mode was asked for");

    const std::vector<MountedSecret> secrets = mounted_secrets(target);
    if (!overrides.cert_secret.empty()) return plan_secret(target, overrides.cert_secret, secrets);
    if (overrides.mode == Mode::automatic) {
        if (const std::string why = why_client_certificates(manifest, target); !why.empty())
            return plan_passthrough(target, why);
    }
    if (const std::string name = likeliest_secret(manifest, target, secrets); !name.empty())
        return plan_secret(target, name, secrets);
    if (overrides.mode == Mode::secret) {
        refuse(target.workload->where(), "its mode is secret, but the webhook mounts no Secret",
               "name one with " + set_flag(*target.workload, "cert-secret=NAME"));
    }
    if (!secrets.empty())
        return plan_passthrough(target, "no Secret that it mounts seems to hold its tls.crt and tls.key");
    const auto may_hold_key = [](const Node& volume) {
        return !volume["csi"].is_null() ||
               std::ranges::any_of(volume["projected"]["sources"].items(),
                                   [](const Node& source) { return !source["secret"].is_null(); });
    };
    if (std::ranges::any_of(target.pod_spec()["volumes"].items(), may_hold_key))
        return plan_passthrough(target, "its key may be in a projected or CSI volume");
    CertificatePlan plan = plan_passthrough(target, "it mounts no Secret");
    plan.may_have_own_ca = true;
    return plan;
}

}  // namespace hookgate::kubectl
