#include "hookgate/gate/gate.h"

#include <algorithm>
#include <utility>

namespace hookgate::gate {

void Backend::record(Check check, Instant now) {
    if (check == Check::failed && up_) lost_at_ = now;
    if (check != Check::pending) up_ = check == Check::passed;
    awaits_answer_ = check == Check::pending && availability(now) == Availability::holding;
}

bool Backend::inherit_loss(const Backend& predecessor) {
    if (up_ || predecessor.up_ || predecessor.lost_at_ <= lost_at_) return false;
    lost_at_ = predecessor.lost_at_;
    return true;
}

Availability Backend::availability(Instant now) const {
    if (up_) return Availability::up;
    return now < hold_until() || awaits_answer_ ? Availability::holding : Availability::down;
}

void Silence::on_timeout(Instant began, Instant last_answer, Instant now) {
    since_ = std::max(since_.value_or(began), last_answer);
    lasting_ = now - *since_ >= lasts;
}

SiteState site_state(bool credentials, std::span<const Availability> backends) {
    const auto any = [&](Availability wanted) { return std::ranges::contains(backends, wanted); };
    if (credentials && any(Availability::up)) return SiteState::open;
    if (credentials && any(Availability::holding)) return SiteState::holding;
    return SiteState::closed;
}

std::string_view name(Availability availability) {
    return availability == Availability::up        ? "up"
           : availability == Availability::holding ? "holding"
                                                   : "down";
}

std::string_view name(SiteState state) {
    return state == SiteState::open ? "open" : state == SiteState::holding ? "holding" : "closed";
}

void Gate::hand_over(Instant now) {
    is_handed_over_ = true;
    enter(Phase::draining, now + timing_.drain_delay);
}

void Gate::stop(bool at_once, Instant now) {
    if (std::exchange(is_handed_over_, false) && phase_ <= Phase::finishing)
        return enter(Phase::finishing, now + timing_.drain_timeout);
    if (phase_ != Phase::running && phase_ != Phase::draining) return;
    if (at_once || !has_listened_) {
        enter(Phase::finishing, now + timing_.drain_timeout);
    } else if (phase_ == Phase::running) {
        enter(Phase::draining, now + timing_.drain_delay);
    }
}

void Gate::update(const Facts& facts, Instant now) {
    facts_ = facts;
    has_listened_ = has_listened_ || facts.listening;
    has_been_ready_ = has_been_ready_ || ready();

    const auto due = [&] { return next_change() && now >= *next_change(); };
    if (phase_ == Phase::running && due()) phase_ = Phase::gave_up;
    if (phase_ == Phase::draining && (due() || (is_handed_over_ && facts.idle)))
        enter(Phase::finishing,
              now + std::max(timing_.drain_timeout, is_handed_over_ ? time_after_handover : Duration{}));
    if (phase_ == Phase::finishing && (facts.idle || due())) phase_ = Phase::stopped;
}

bool Gate::wants_port() const {
    return facts_.any_site_serves && !is_handed_over_ &&
           (phase_ == Phase::running || phase_ == Phase::draining);
}

bool Gate::ready() const {
    return phase_ == Phase::running && facts_.all_sites_ready && facts_.listening && wants_port();
}

std::optional<Instant> Gate::next_change() const {
    if (phase_ == Phase::draining || phase_ == Phase::finishing) return phase_ends_;
    if (phase_ == Phase::running && !has_been_ready_ && timing_.give_up_after) {
        return started_ + *timing_.give_up_after;
    }
    return std::nullopt;
}

void Gate::enter(Phase phase, Instant until) {
    phase_ = phase;
    phase_ends_ = until;
}

}  // namespace hookgate::gate
