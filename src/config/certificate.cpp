#include "hookgate/config/certificate.h"

#include <format>

#include "hookgate/base/file.h"
#include "hookgate/base/text.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

std::optional<Problem> check_one_source(const Section& section, const Certificate& certificate) {
    const bool names_files = !certificate.cert.empty() || !certificate.key.empty();
    const char* const file_option = certificate.cert.empty() ? "key" : "cert";
    if (certificate.secret && (names_files || !certificate.folder.empty())) {
        return section.blame(names_files ? file_option : "cert-dir",
                             section.spell("cert-secret") + " already names the certificate and the key",
                             "remove one of the two");
    }
    if (names_files && !certificate.folder.empty()) {
        return section.blame(file_option,
                             section.spell("cert-dir") + " already names the certificate and the key",
                             std::format("give either {}, or {} and {}", section.spell("cert-dir"),
                                         section.spell("cert"), section.spell("key")));
    }
    if (certificate.secret || !certificate.folder.empty()) return std::nullopt;
    if (certificate.issue) {
        return section.blame("issue", "there is no place to keep the certificate",
                             std::format("name an empty folder with {}, or a Secret with {}",
                                         section.spell("cert-dir"), section.spell("cert-secret")));
    }
    if (!certificate.cert.empty()) return std::nullopt;
    return section.blame(
        "key", "no certificate is named",
        std::format("add {} for a folder with tls.crt and tls.key, {} and {} for other files, or {}",
                    section.spell("cert-dir"), section.spell("cert"), section.spell("key"),
                    section.spell("cert-secret")));
}

std::optional<Problem> check_companions(const Section& section, const Site& site) {
    const Certificate& certificate = site.certificate;
    if (!certificate.export_folder.empty() && !certificate.secret) {
        return section.blame(
            "cert-export", "there is no Secret to copy",
            std::format("add {}, or let the backend read the same files", section.spell("cert-secret")));
    }
    if (!certificate.passphrase_file.empty() && (certificate.secret || certificate.issue)) {
        return section.blame("key-passphrase-file",
                             std::format("with {}, the key is not encrypted",
                                         section.spell(certificate.issue ? "issue" : "cert-secret")),
                             "remove it");
    }
    if (!certificate.issue) {
        if (section.find("issue-lifetime") == nullptr) return std::nullopt;
        return section.blame("issue-lifetime", "hookgate does not issue this site's certificate",
                             std::format("add {}, or remove it", section.spell("issue")));
    }
    if (!certificate.secret && !site.webhook_configs.empty()) {
        return section.blame("issue", "replicas cannot share a CA that is kept in a folder",
                             std::format("with {}, give {} in place of {}", section.spell("webhook-config"),
                                         section.spell("cert-secret"), section.spell("cert-dir")));
    }
    if (certificate.secret && site.webhook_configs.empty() && certificate.names.empty()) {
        return section.blame(
            "issue", "nothing says which names the certificate must cover",
            std::format("add {} or {}", section.spell("webhook-config"), section.spell("name")));
    }
    return std::nullopt;
}

std::optional<Problem> check_passthrough(const Section& section, const std::vector<Url>& urls) {
    const std::string passthrough = section.spell("passthrough");
    const auto refuse = [&](std::initializer_list<std::string_view> names, std::string_view why,
                            const std::string& fix) -> std::optional<Problem> {
        for (const std::string_view name : names) {
            const Entry* const entry = section.find(name);
            if (entry != nullptr && entry->values != std::vector<std::string>{"false"})
                return section.blame(name, std::format("with {}, {}", passthrough, why), fix);
        }
        return std::nullopt;
    };
    if (auto problem = refuse({"cert-dir", "cert", "key", "key-passphrase-file", "cert-secret", "cert-export",
                               "issue", "issue-lifetime"},
                              "callers get the backend's own certificate", "remove one of the two"))
        return problem;
    if (auto problem = refuse({"client-ca", "allow-client", "only-routes", "rate-limit", "spool"},
                              "hookgate cannot read what callers send",
                              "have the backend do this, or let hookgate serve the certificate"))
        return problem;
    if (auto problem =
            refuse({"backend-ca", "backend-name", "backend-insecure"},
                   "the backend's certificate is validated as its callers would",
                   std::format("say what they expect with {}, or {} and {}", section.spell("webhook-config"),
                               section.spell("ca"), section.spell("name"))))
        return problem;
    if (section.paths.empty() && urls.size() == 1 && urls.front().scheme == Url::Scheme::https)
        return std::nullopt;
    return section.blame("passthrough", "it needs exactly one backend, which serves TLS",
                         std::format("give {} an https:// URL, and no paths", section.spell("backend")));
}

/// The kubelet writes the pod's namespace beside its token.
Result<KubeObject> in_own_namespace(const KubeObject& secret, const Cluster& cluster) {
    const std::string path = cluster.credentials + "/namespace";
    const Result<std::string> text = read_file(path, 1 * KiB);
    if (!text) return text.problem();
    Result<KubeObject> whole = parse_secret_name(std::format("{}/{}", trim(*text), secret.name));
    if (whole) return whole;
    return Problem{.where = path, .why = "the file does not hold the name of a namespace"};
}

}  // namespace

std::optional<Problem> complete_certificate(const Section& section, Draft& draft, const Cluster& cluster,
                                            bool is_partial_check) {
    Site& site = draft.site;
    Certificate& certificate = site.certificate;
    if (certificate.passthrough) {
        if (auto problem = check_passthrough(section, draft.urls)) return problem;
        certificate.cert = certificate.key = draft.urls.front().text();
        draft.backend.passthrough = true;
        return std::nullopt;
    }
    const bool has_backend = section.find("backend") != nullptr;
    if (is_partial_check && has_backend && certificate == Certificate{.names = certificate.names})
        return std::nullopt;
    certificate.key_is_optional =
        is_partial_check && !has_backend && !certificate.cert.empty() && certificate.key.empty();
    if (auto problem = check_one_source(section, certificate)) return problem;
    if (auto problem = check_companions(section, site)) return problem;

    if (certificate.secret && certificate.secret->kube_namespace.empty()) {
        const Result<KubeObject> secret = in_own_namespace(*certificate.secret, cluster);
        if (!secret) {
            return section.blame("cert-secret",
                                 std::format("its namespace is not known: {}: {}", secret.problem().where,
                                             secret.problem().why),
                                 "write NAMESPACE/" + certificate.secret->name);
        }
        certificate.secret = *secret;
    }
    if (certificate.cert.empty()) {
        const std::string place = certificate.secret ? certificate.secret->text() : certificate.folder;
        const std::string prefix = place == "/" ? place : place + "/";
        certificate.cert = prefix + "tls.crt";
        certificate.key = prefix + "tls.key";
    }
    if (certificate.key.empty()) certificate.key = certificate.cert;
    return std::nullopt;
}

}  // namespace hookgate::config
