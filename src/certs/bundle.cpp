#include "hookgate/certs/bundle.h"

#include <glob.h>
#include <openssl/err.h>
#include <openssl/x509_vfy.h>
#include <unistd.h>

#include <cstdlib>
#include <format>
#include <mutex>
#include <set>

#include "hookgate/base/file.h"
#include "hookgate/base/text.h"
#include "hookgate/certs/decode.h"

namespace hookgate::certs {
namespace {

constexpr size_t max_anchors = 4096;
constexpr size_t max_system_file = 4 * MiB;

/// Frees a list of a store's certificates, which the store keeps alive.
std::vector<X509*> borrowed(STACK_OF(X509) * stack) {
    std::vector<X509*> anchors;
    while (X509* const anchor = sk_X509_pop(stack)) {
        anchors.push_back(anchor);
        X509_free(anchor);
    }
    sk_X509_free(stack);
    return anchors;
}

/// OpenSSL's own lookup goes by name and key identifier, and never comes back to try a namesake.
int find_signer(X509** signer, X509_STORE_CTX* context, X509* child) {
    const Date now = today();
    const X509_NAME* const issuer = X509_get_issuer_name(child);
    const std::vector<X509*> anchors = anchors_named(X509_STORE_CTX_get0_store(context), issuer);
    // OpenSSL checks the signature afterwards, so here it only serves to choose between namesakes.
    const bool has_no_namesake =
        anchors.size() == 1 &&
        X509_find_by_subject(X509_STORE_CTX_get0_untrusted(context), issuer) == nullptr;
    X509* best = nullptr;
    for (X509* const anchor : anchors) {
        const bool in_date = not_before(anchor) <= now && now < not_after(anchor);
        const bool better =
            best == nullptr || same_certificate(anchor, child) || (in_date && now < not_before(best));
        const bool is_named = has_no_namesake && names_issuer(child, anchor) && names_key_of(child, anchor);
        if (better && (is_named || signed_by(child, anchor))) best = anchor;
    }
    if (best == nullptr) return 0;
    *signer = tls::share(best).release();
    return 1;
}

SharedBundle make_bundle(const Certificates& anchors, std::string source) {
    tls::Ref<X509_STORE> store(X509_STORE_new());
    X509_STORE_set_flags(store.get(), X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_set_get_issuer(store.get(), find_signer);
    for (const auto& anchor : anchors) X509_STORE_add_cert(store.get(), anchor.get());
    ERR_clear_error();
    return std::make_shared<const Bundle>(Bundle{std::move(source), std::move(store), anchors.size()});
}

std::string_view environment(const char* name) {
    const char* const value = secure_getenv(name);
    return value != nullptr ? value : "";
}

/// Where Go looks. OpenSSL's own default is a folder chosen when it was built, which a scratch image lacks.
std::vector<std::string> system_files() {
    std::vector<std::string> files = {std::string(environment("SSL_CERT_FILE"))};
    for (const char* const usual : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                    "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (files.front().empty() && access(usual, R_OK) == 0) files.front() = usual;
    }
    std::string_view folders = environment("SSL_CERT_DIR");
    if (folders.empty()) folders = "/etc/ssl/certs:/etc/pki/tls/certs";
    while (!folders.empty()) {
        const std::string folder(take_until(folders, ':'));
        glob_t found{};
        // NOLINTNEXTLINE(concurrency-mt-unsafe): only the expansion of "~" is unsafe.
        if (!folder.empty() && glob((folder + "/*").c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
            files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
        }
        globfree(&found);
    }
    return files;
}

/// Passes over whatever is not a certificate. Most roots stand in several files, and are decoded once.
Certificates system_roots() {
    Certificates roots;
    std::set<std::string> seen;
    for (const std::string& path : system_files()) {
        const auto bytes = read_file(path, max_system_file);
        const auto blocks = bytes ? split_blocks(*bytes, path) : bytes.problem();
        if (!blocks) continue;
        for (const Block& block : *blocks) {
            if (block.label != "CERTIFICATE" || !seen.insert(block.der).second) continue;
            if (auto root = decode_certificate(block)) roots.push_back(std::move(root));
        }
    }
    return roots;
}

}  // namespace

Result<SharedBundle> parse_bundle(std::string_view bytes, const std::string& source) {
    const auto decoded = decode(bytes, source, {.max_objects = max_anchors});
    if (!decoded && decoded.problem().code == "passphrase_needed") {
        return Problem{"passphrase_needed", source, "it is encrypted, which a bundle may not be",
                       std::format("convert it: openssl pkcs12 -nokeys -in {} -out ca.pem", source)};
    }
    if (!decoded) return decoded.problem();
    if (decoded->certificates.empty()) return no_certificate(*decoded, source);
    return make_bundle(decoded->certificates, source);
}

Result<SharedBundle> parse_bundle_as_go(std::string_view bytes, const std::string& source) {
    Certificates anchors;
    for (const Block& block : blocks_as_go_reads(bytes)) {
        tls::Ref<X509> anchor = decode_certificate(block);
        // Go allows nothing after the certificate.
        if (anchor && i2d_X509(anchor.get(), nullptr) == std::ssize(block.der))
            anchors.push_back(std::move(anchor));
    }
    ERR_clear_error();
    if (!anchors.empty()) return make_bundle(anchors, source);
    return Problem{"bundle_unusable", source, "it holds no certificate that the API server can read",
                   "wait for the CA to be injected, or put its PEM there, in base64 once, with each BEGIN "
                   "and END marker alone on its line and not indented"};
}

SharedBundle joined(const SharedBundle& a, const SharedBundle& b) {
    const auto before = [](const X509* x, const X509* y) { return X509_cmp(x, y) < 0; };
    const std::vector<X509*> of_a = anchors_of(*a);
    const std::vector<X509*> of_b = anchors_of(*b);
    std::set<X509*, decltype(before)> all(of_a.begin(), of_a.end());
    all.insert(of_b.begin(), of_b.end());
    if (all.size() == of_a.size()) return a;
    if (all.size() == of_b.size()) return b;
    Certificates anchors;
    for (X509* const anchor : all) anchors.push_back(tls::share(anchor));
    return make_bundle(anchors, a->source);
}

std::vector<X509*> anchors_of(const Bundle& bundle) {
    return borrowed(X509_STORE_get1_all_certs(bundle.store.get()));
}

std::vector<X509*> anchors_named(X509_STORE* store, const X509_NAME* subject) {
    const tls::Ref<X509_STORE_CTX> lookup(X509_STORE_CTX_new());
    X509_STORE_CTX_init(lookup.get(), store, nullptr, nullptr);
    std::vector<X509*> anchors = borrowed(X509_STORE_CTX_get1_certs(lookup.get(), subject));
    sort_longest_lasting_first(anchors);
    return anchors;
}

Result<SharedBundle> system_bundle() {
    static std::mutex mutex;
    // Never destroyed, since a job may still be using it at exit.
    static auto& loaded = *new SharedBundle;
    constexpr auto source = "the system's roots";

    const std::lock_guard lock(mutex);
    if (loaded) return loaded;
    const Certificates roots = system_roots();
    if (roots.empty()) {
        return Problem{"no_system_roots", source, "none are installed",
                       "name the CA's file in the settings, install ca-certificates, or set SSL_CERT_FILE"};
    }
    return loaded = make_bundle(roots, source);
}

}  // namespace hookgate::certs
