#include "hookgate/certs/certificate_reloader.h"

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"

namespace hookgate::certs {
namespace {

bool same_certificates(const Identity& a, const Identity& b) {
    const auto same = [](const auto& x, const auto& y) { return same_certificate(x.get(), y.get()); };
    return same(a.leaf, b.leaf) &&
           std::equal(a.chain.begin(), a.chain.end(), b.chain.begin(), b.chain.end(), same);
}

}  // namespace

CertificateReloader::CertificateReloader(FileWatch& files, std::string site, config::Certificate settings,
                                         net::Callback on_change)
    : files_(files),
      site_(std::move(site)),
      settings_(std::move(settings)),
      on_change_(std::move(on_change)),
      job_(files.loop()),
      patience_(files.loop(), [this] { evaluate(); }),
      subscription_(
          files, pair_paths(settings_), [this](SharedContents contents) { offer(std::move(contents)); },
          [this] { on_second(); }) {
    if (settings_.ca.empty()) return;
    ca_.emplace(files, settings_.ca, BundleReloader::IfRemoved::keep, [this] { on_ca(); });
}

void CertificateReloader::demand(Webhooks webhooks) {
    if (webhooks == webhooks_) return;
    webhooks_ = std::move(webhooks);
    state_.checked = false;
    // The backend may have changed its certificate along with the bundle, and not have been asked since.
    if (settings_.passthrough) ca_changed_ = files_.loop().now();
    evaluate();
}

void CertificateReloader::succeed(const CertificateReloader& predecessor) {
    webhooks_ = predecessor.webhooks_;
    last_served_ = predecessor.last_served_;
    state_ = predecessor.state_;
    state_.checked = false;
}

void CertificateReloader::offer(SharedContents contents) {
    swapped_in_ = contents->swapped_in;
    unread_ = std::move(contents);
    files_changed_ = files_.loop().now();
    refusal_counted_ = false;
    evaluate();
}

void CertificateReloader::on_ca() {
    ca_changed_ = files_.loop().now();
    evaluate();
}

void CertificateReloader::on_second() {
    const Date now = today();
    if ((now >= validated_until_ || now < validated_at_) && !job_.running()) evaluate();
    warn_if_ending();
}

void CertificateReloader::evaluate() {
    job_.abandon();
    patience_.stop();
    if ((!unread_ && !on_disk_) || (ca_ && !ca_->state().checked)) return;

    Demands demands{.names = settings_.names, .accepts_common_name = settings_.legacy_callers};
    std::optional<Problem> no_ca;
    if (ca_ && ca_->state().bundle) demands.bundles.push_back(ca_->state().bundle);
    if (ca_ && !ca_->state().bundle) no_ca = ca_->state().problem;
    const bool settled = swapped_in_ || files_.loop().now() - files_changed_ >= settling_time;
    validated_at_ = today();

    job_.start(
        [unread = unread_, known = on_disk_, last = last_served_, settings = settings_,
         demands = std::move(demands), webhooks = webhooks_, no_ca, now = validated_at_, settled] {
            const auto on_disk =
                unread ? std::make_shared<const OnDisk>(load_pair(settings, unread->files)) : known;
            if (no_ca) return std::pair(on_disk, Choice{.refused = no_ca, .lapsed = no_ca});
            return std::pair(on_disk, choose(on_disk->pair, last, demands, now, settled, webhooks));
        },
        [this](auto outcome) {
            unread_.reset();
            on_disk_ = std::move(outcome.first);
            conclude(outcome.second);
        });
}

void CertificateReloader::conclude(const Choice& choice) {
    validated_until_ = choice.until;
    // A new CA and the certificate that it signed arrive a moment apart, in either order.
    if (state_.served && !choice.identity && wait_out(ca_changed_, writing_time)) return;

    const bool was_serving = state_.served != nullptr;
    serve(choice);
    state_.rejections = choice.rejections;
    if (choice.unsettled) {
        patience_.start(files_changed_ + settling_time - files_.loop().now());
    } else if (!choice.refused || !choice.identity || !was_serving ||
               !wait_out(files_changed_, writing_time)) {
        report(choice);
    }
    state_.checked = true;
    warn_if_ending();
    on_change_();
}

void CertificateReloader::serve(const Choice& choice) {
    if (!choice.identity) {
        if (state_.served && choice.lapsed) {
            log::warning("certificate withdrawn", {{"site", site_}, {"reason", choice.lapsed->text()}});
        }
        state_.served.reset();
        return;
    }
    // What a backend has stopped presenting cannot be kept in service.
    if (!settings_.passthrough) last_served_ = choice.pair;
    const Summary& summary = choice.identity->summary;
    if (!state_.served || !same_certificates(*state_.served, *choice.identity)) {
        ++state_.loads;
        warned_of_.reset();
        log::info("certificate loaded", {{"site", site_},
                                         {"subject", summary.subject},
                                         {"issuer", summary.issuer},
                                         {"names", join(summary.names, ",")},
                                         {"not_after", date_text(summary.not_after)},
                                         {"fingerprint", summary.fingerprint}});
    } else if (summary == state_.served->summary) {
        return;
    }
    state_.served = choice.identity;
}

void CertificateReloader::report(const Choice& choice) {
    if (choice.refused && choice.identity && (!refusal_counted_ || choice.refused != state_.problem)) {
        if (!std::exchange(refusal_counted_, true)) ++state_.refusals;
        log::warning("certificate refused; the earlier one stays in service",
                     {{"site", site_}, {"reason", choice.refused->text()}});
    }
    state_.problem = choice.refused;
    state_.on_disk = choice.refused ? on_disk_->summary : choice.identity->summary;
}

void CertificateReloader::warn_if_ending() {
    const Term* const ending = state_.served ? state_.served->summary.ending(today()) : nullptr;
    if (ending == nullptr || std::exchange(warned_of_, *ending) == *ending) return;
    log::warning("certificate ends soon", {{"site", site_},
                                           {"ending_ca", ending->authority},
                                           {"not_after", date_text(ending->not_after)},
                                           {"issuer", state_.served->summary.issuer}});
}

bool CertificateReloader::wait_out(Instant moment, Duration patience) {
    const Duration left = moment + patience - files_.loop().now();
    if (left > Duration(0)) patience_.start(left);
    return left > Duration(0);
}

}  // namespace hookgate::certs
