#include "hookgate/certs/choice.h"

#include <algorithm>
#include <format>
#include <map>

#include "hookgate/base/text.h"

namespace hookgate::certs {
namespace {

struct Assessment : Verdict {
    std::pair<size_t, size_t> satisfied;  ///< How many required webhooks, and how many optional ones.
    std::vector<Problem> rejections;
};

/// One problem for each cause, which names the webhooks that share it.
std::vector<Problem> grouped(const std::vector<std::pair<const Webhook*, Problem>>& rejections) {
    std::vector<Problem> causes;
    for (const auto& [webhook, cause] : rejections) add_once(causes, cause);
    for (Problem& problem : causes) {
        std::vector<std::string> names;
        for (const auto& [webhook, cause] : rejections) {
            if (cause == problem) add_once(names, webhook->name);
        }
        problem.why = std::format("calls to {} will fail: {}", join(names), problem.why);
    }
    return causes;
}

/// Adds each webhook's demands in turn, and keeps those that the pair can meet. So the chain that results
/// serves all of them.
Assessment assess(const Pair& pair, Demands demands, const Webhooks& webhooks, Date now) {
    std::optional<Verdict> accepted;
    Date until = Date::max();
    std::pair<size_t, size_t> satisfied;
    std::vector<std::pair<const Webhook*, Problem>> rejections;
    std::map<std::pair<std::string, SharedBundle>, std::optional<Problem>> tried;
    for (const Webhook& webhook : webhooks) {
        if (!webhook.bundle) continue;
        const auto [trial, is_new] = tried.try_emplace({webhook.host, webhook.bundle});
        if (is_new) {
            Demands more = demands;
            add_once(more.names, webhook.host);
            add_once(more.bundles, webhook.bundle);
            Verdict verdict = validate(pair, more, now);
            until = std::min(until, verdict.until);
            if (verdict.identity) {
                demands = std::move(more);
                accepted = std::move(verdict);
            } else {
                trial->second = verdict.identity.problem();
            }
        }
        if (const std::optional<Problem>& problem = trial->second) {
            rejections.emplace_back(&webhook, *problem);
        } else {
            ++(webhook.optional ? satisfied.second : satisfied.first);
        }
    }

    const bool all_optional =
        std::all_of(webhooks.begin(), webhooks.end(), [](const Webhook& each) { return each.optional; });
    if (!accepted)
        accepted = rejections.empty() || all_optional ? validate(pair, demands, now)
                                                      : Verdict{rejections.front().second};
    accepted->until = std::min(accepted->until, until);
    return {std::move(*accepted), satisfied, grouped(rejections)};
}

/// A write that stops after the leaf leaves a well-formed file. The served chain gives it away. Higher up,
/// what is gone may be a cross-certificate that was dropped on purpose.
std::optional<Problem> missing_issuer(const Pair& pair, const Verdict& fresh, const Identity& served) {
    if (fresh.loose_end != (*fresh.identity)->leaf.get()) return std::nullopt;
    for (const auto& issuer : served.chain) {
        if (!signed_by(fresh.loose_end, issuer.get())) continue;
        return Problem{"chain_incomplete", pair.source,
                       std::format("the chain is incomplete: it lacks {}, which the served chain has",
                                   subject_text(issuer.get())),
                       "append that intermediate or, if callers do not need it, set ca to what they trust"};
    }
    return std::nullopt;
}

/// Whether the chain is shorter than the served one, or stops short of a root at some other issuer.
bool may_be_partial(const Verdict& fresh, const Identity& served) {
    const Identity& next = **fresh.identity;
    return next.chain.size() < served.chain.size() ||
           (fresh.loose_end != nullptr && next.summary.unchecked_issuer != served.summary.unchecked_issuer);
}

}  // namespace

Choice choose(const Result<SharedPair>& on_disk, const SharedPair& last, const Demands& demands, Date now,
              bool settled, const Webhooks& webhooks) {
    const Assessment fresh =
        on_disk ? assess(**on_disk, demands, webhooks, now) : Assessment{{on_disk.problem()}};
    Choice choice{.until = fresh.until};
    if (fresh.identity) {
        choice.pair = *on_disk;
        choice.identity = *fresh.identity;
        choice.rejections = fresh.rejections;
    } else {
        choice.refused = fresh.identity.problem();
    }
    if (!last) return choice;

    const Assessment old = on_disk && *on_disk == last ? fresh : assess(*last, demands, webhooks, now);
    if (!old.identity) {
        if (!fresh.identity) choice.lapsed = old.identity.problem();
        choice.until = std::min(choice.until, old.until);
        return choice;
    }
    if (fresh.identity) {
        const Identity& served = **old.identity;
        choice.refused = fresh.satisfied < old.satisfied ? fresh.rejections.front()
                                                         : missing_issuer(*choice.pair, fresh, served);
        choice.unsettled = !choice.refused && !settled && may_be_partial(fresh, served);
        if (!choice.refused && !choice.unsettled) return choice;
    }
    choice.pair = last;
    choice.identity = *old.identity;
    choice.rejections = old.rejections;
    choice.until = std::min(choice.until, old.until);
    return choice;
}

}  // namespace hookgate::certs
