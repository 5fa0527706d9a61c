#include "hookgate/kube/ca_bundles.h"

#include <format>
#include <utility>

#include "hookgate/certs/blocks.h"

namespace hookgate::kube {
namespace {

/// In an object's distinct bundles together. OpenSSL takes about 5 KiB for each, however short its PEM.
constexpr size_t most_ca_certificates = 256;

Result<certs::SharedBundle> bundle_for_empty(const std::string& where, Access access) {
    if (access == Access::write)
        return Problem{"pending", where, "it is empty", "wait for hookgate to fill it"};
    if (Result<certs::SharedBundle> roots = certs::system_bundle()) return roots;
    return Problem{"bundle_unusable", where,
                   "it is empty, which means the system's roots, and none are installed",
                   "wait for the CA to be injected, or install ca-certificates"};
}

}  // namespace

Update load_bundles(Update update, const std::string& source, const Webhooks& known, Access access) {
    EncodedBundles texts = std::exchange(update.bundles, {});
    if (!update.object) return update;

    size_t certificates = 0;
    for (auto& [digest, text] : texts) {
        text = certs::from_base64(text).value_or("");
        certificates += certs::blocks_as_go_reads(text).size();
    }
    if (certificates > most_ca_certificates) {
        return Update::refusal(
            std::format("its distinct caBundles hold more than {} certificates", most_ca_certificates));
    }

    const std::string where = "the caBundle of " + source;
    std::map<size_t, Result<certs::SharedBundle>> loaded;
    for (const Webhook& webhook : known) {
        if (webhook.bundle) loaded.emplace(webhook.bundle_digest, webhook.bundle);
    }
    for (Webhook& webhook : update.object->webhooks) {
        const size_t digest = webhook.bundle_digest;
        if (!loaded.contains(digest)) {
            loaded.emplace(digest, webhook.has_ca_bundle ? certs::parse_bundle_as_go(texts[digest], where)
                                                         : bundle_for_empty(where, access));
        }
        if (const Result<certs::SharedBundle>& bundle = loaded.at(digest)) {
            webhook.bundle = *bundle;
        } else {
            webhook.bundle_problem = bundle.problem();
        }
    }
    return update;
}

}  // namespace hookgate::kube
