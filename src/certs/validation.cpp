#include "hookgate/certs/validation.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <format>
#include <map>

#include "hookgate/base/text.h"
#include "hookgate/certs/rules.h"

namespace hookgate::certs {
namespace {

using Path = std::vector<X509*>;

/// Go gives up after trying this many issuers.
constexpr int max_attempts = 100;

bool holds(const Path& path, const X509* certificate) {
    return std::any_of(path.begin(), path.end(),
                       [&](X509* member) { return same_certificate(member, certificate); });
}

/// The same CA, perhaps under another issuer or with other dates.
bool same_authority(const X509* a, const X509* b) {
    return X509_subject_name_cmp(a, b) == 0 && EVP_PKEY_eq(X509_get0_pubkey(a), X509_get0_pubkey(b)) == 1;
}

/// Validates one leaf. As Go does and OpenSSL does not, it backtracks until some path is good.
class PathBuilder {
public:
    PathBuilder(const Pair& pair, const Pair::Leaf& leaf, Date now) : pair_(pair), leaf_(leaf), now_(now) {
        for (const auto& certificate : pair.certificates) {
            in_file_.push_back(certificate.get());
            note_dates(certificate.get());
        }
        sort_longest_lasting_first(in_file_);
    }

    Verdict run(const Demands& demands) {
        MaybeFault fault = leaf_fault(leaf_.certificate, now_);
        if (!fault) fault = name_fault(leaf_.certificate, demands.names, demands.accepts_common_name);
        if (fault) return {blame(leaf_.certificate, *fault), until_};
        summary_ = summarise(leaf_.certificate, demands.accepts_common_name);
        if (demands.bundles.empty() && !find_path(nullptr)) return {*problem_, until_};
        for (const SharedBundle& bundle : demands.bundles) {
            if (!find_path(bundle.get())) return {problem_.value_or(untrusted()), until_};
        }
        if (demands.bundles.empty()) summary_.unchecked_issuer = issuer_text(path_.back());
        add_bridges();

        auto identity = std::make_shared<Identity>();
        identity->leaf = tls::share(leaf_.certificate);
        if (leaf_.key) EVP_PKEY_up_ref(leaf_.key.get());
        identity->key.reset(leaf_.key.get());
        for (size_t i = 1; i < sent_.size(); ++i) identity->chain.push_back(tls::share(sent_[i]));
        identity->summary = std::move(summary_);
        const bool loose = demands.bundles.empty() && !is_root(path_.back());
        return {SharedIdentity(std::move(identity)), until_, loose ? path_.back() : nullptr};
    }

private:
    /// Finds a path to `bundle` or, with none, as far as the file goes. Adds it to what is sent.
    bool find_path(const Bundle* bundle) {
        bundle_ = bundle;
        path_ = {leaf_.certificate};
        highest_ = leaf_.certificate;
        problem_.reset();
        attempts_ = 0;
        if (!leaf_is_anchor() && !extend()) return false;
        for (X509* const member : path_) {
            summary_.not_after = std::min(summary_.not_after, not_after(member));
            if (member != leaf_.certificate)
                add_once(summary_.terms, {subject_text(member), not_before(member), not_after(member)});
            if (member == leaf_.certificate || !holds(in_file_, member) || is_root(member)) continue;
            summary_.not_before = std::max(summary_.not_before, not_before(member));
            if (!holds(sent_, member)) sent_.push_back(member);
        }
        return true;
    }

    bool leaf_is_anchor() {
        return bundle_ != nullptr &&
               holds(anchors_named(X509_get_subject_name(leaf_.certificate)), leaf_.certificate);
    }

    /// Completes `path_`, or leaves it as it was.
    bool extend() {
        X509* const child = highest_ = path_.back();
        if (bundle_ == nullptr && is_root(child)) return true;
        if (bundle_ != nullptr && is_root(child) && signature_fault(child)) return false;
        if (auto fault = signature_fault(child)) return refuse(child, *fault);

        for (X509* const anchor : anchors_named(X509_get_issuer_name(child))) {
            if (is_issuer(anchor) && admit(anchor, true)) return true;
        }
        bool has_issuer = false;
        for (X509* const candidate : in_file_) {
            if (!is_issuer(candidate) || is_stale_bridge(candidate)) continue;
            has_issuer = true;
            if (!admit(candidate, bundle_ == nullptr && is_root(candidate))) continue;
            if (extend()) return true;
            path_.pop_back();
        }
        return bundle_ == nullptr && !has_issuer && !problem_;
    }

    bool is_issuer(X509* candidate) {
        X509* const child = path_.back();
        const auto is_candidate = [&](X509* member) { return same_authority(member, candidate); };
        if (!names_issuer(child, candidate) || std::any_of(path_.begin(), path_.end(), is_candidate))
            return false;
        if (++attempts_ > max_attempts) {
            return refuse(child, {"too_many_objects", "has more possible issuers than callers will try",
                                  "remove the certificates that its chain does not need"});
        }
        if (signs(candidate, child)) return true;
        if (!names_key_of(child, candidate)) return false;
        return refuse(child, {"bad_signature", "has a signature that its issuer's key does not confirm",
                              "copy the file again from its source, unchanged"});
    }

    /// Public CAs end their chains with a cross-certificate for older clients, which lapses while newer
    /// clients trust its subject directly. With no bundle to say otherwise, it is taken for one of those.
    bool is_stale_bridge(X509* candidate) {
        return bundle_ == nullptr && path_.size() > 1 && !is_root(candidate) &&
               (now_ >= not_after(candidate) || signature_fault(candidate));
    }

    bool admit(X509* issuer, bool is_anchor) {
        if (auto fault = issuer_fault(issuer, path_, is_anchor, now_)) return refuse(issuer, *fault);
        path_.push_back(issuer);
        return true;
    }

    /// Callers that trust other roots may need the file's other sound issuers.
    void add_bridges() {
        for (size_t i = 0; i < sent_.size() && sent_.size() < max_attempts; ++i) {
            for (X509* const candidate : in_file_) {
                if (!holds(sent_, candidate) && signs(candidate, sent_[i]) && !is_root(candidate) &&
                    !issuer_fault(candidate, {leaf_.certificate}, false, now_) &&
                    !signature_fault(candidate)) {
                    sent_.push_back(candidate);
                }
            }
        }
    }

    Path anchors_named(const X509_NAME* name) {
        if (bundle_ == nullptr) return {};
        Path anchors = certs::anchors_named(bundle_->store.get(), name);
        for (X509* const anchor : anchors) note_dates(anchor);
        return anchors;
    }

    bool signs(X509* parent, X509* child) {
        if (!names_issuer(child, parent)) return false;
        const auto [entry, is_new] = signatures_.try_emplace({parent, child});
        if (is_new) entry->second = signed_by(child, parent);
        return entry->second;
    }

    bool is_root(X509* certificate) { return signs(certificate, certificate); }

    void note_dates(const X509* certificate) {
        for (const Date date : {not_before(certificate), not_after(certificate)}) {
            if (date > now_) until_ = std::min(until_, date);
        }
    }

    /// Keeps the first reason, which belongs to the likeliest path.
    bool refuse(X509* certificate, const Fault& fault) {
        if (!problem_) problem_ = blame(certificate, fault);
        return false;
    }

    Problem blame(X509* certificate, const Fault& fault) const {
        std::string who = "the certificate";
        if (certificate != leaf_.certificate) who = "the issuer " + subject_text(certificate);
        if (!holds(in_file_, certificate)) who += " in " + bundle_->source;
        return {fault.code, pair_.source, who + " " + fault.why, fault.fix};
    }

    Problem untrusted() {
        const bool namesake = !anchors_named(X509_get_issuer_name(highest_)).empty();
        return {
            "untrusted", pair_.source,
            std::format(
                "the certificate is not trusted by {}: its chain ends at the issuer {}, {}", bundle_->source,
                issuer_text(highest_),
                namesake ? "and the bundle's CA of that name is another one" : "which is not in that bundle"),
            "add the issuing CA to the bundle, or append the missing intermediate to the certificate file"};
    }

    const Pair& pair_;
    const Pair::Leaf& leaf_;
    const Date now_;
    Path in_file_;
    std::map<std::pair<X509*, X509*>, bool> signatures_;

    Path sent_ = {leaf_.certificate};
    Summary summary_;
    Date until_ = Date::max();

    // The search in progress.
    const Bundle* bundle_ = nullptr;
    Path path_;
    X509* highest_ = nullptr;
    std::optional<Problem> problem_;
    int attempts_ = 0;
};

/// The leaves that have the right names, so that a refusal is about one of those. Or else the likeliest.
std::vector<const Pair::Leaf*> candidates(const Pair& pair, const Demands& demands) {
    std::vector<const Pair::Leaf*> named;
    for (const Pair::Leaf& leaf : pair.leaves) {
        // The file may hold the CA's key too, and a CA's common name is not that of a server.
        const bool is_issuer = std::any_of(pair.leaves.begin(), pair.leaves.end(), [&](const auto& other) {
            return names_issuer(other.certificate, leaf.certificate) &&
                   !names_issuer(other.certificate, other.certificate);
        });
        if (!name_fault(leaf.certificate, demands.names, demands.accepts_common_name && !is_issuer))
            named.push_back(&leaf);
    }
    if (named.empty()) named.push_back(&pair.leaves.front());
    return named;
}

}  // namespace

Verdict validate(const Pair& pair, const Demands& demands, Date now) {
    const std::vector<const Pair::Leaf*> leaves = candidates(pair, demands);
    Verdict verdict = PathBuilder(pair, *leaves.front(), now).run(demands);
    for (size_t i = 1; i < leaves.size() && !verdict.identity; ++i) {
        Verdict other = PathBuilder(pair, *leaves[i], now).run(demands);
        const Date until = std::min(verdict.until, other.until);
        if (other.identity) verdict = std::move(other);
        verdict.until = until;
    }
    ERR_clear_error();
    return verdict;
}

}  // namespace hookgate::certs
