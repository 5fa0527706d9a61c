#include "hookgate/issuer/rivals.h"

#include <format>

#include "hookgate/base/text.h"

namespace hookgate::issuer {
namespace {

constexpr unsigned displacements_of_rival = 3;
constexpr Duration longest_gap_in_a_row = std::chrono::minutes(2);

}  // namespace

std::optional<std::string> claimant_of(const kube::Object& object) {
    for (const kube::Claim& claim : kube::claims) {
        const auto found = object.annotations.find(claim.annotation);
        if (found != object.annotations.end() && found->second != "false")
            return std::format("{} (by the annotation {})", claim.issuer, claim.annotation);
    }
    return std::nullopt;
}

std::optional<std::string> other_writers_of(const kube::Object& object) {
    std::vector<std::string> others = object.managers;
    std::erase(others, kube::field_manager);
    if (others.empty()) return std::nullopt;
    return "the field manager " + join(others, " or ");
}

void RivalDetector::observe(bool is_displaced, unsigned patches, Instant now) {
    const bool is_new = is_displaced && (!is_displaced_ || patches != patches_);
    if (is_new) {
        displacements_ = now - last_displaced_ <= longest_gap_in_a_row ? displacements_ + 1 : 1;
        last_displaced_ = now;
    }
    is_displaced_ = is_displaced;
    patches_ = patches;
}

bool RivalDetector::has_found_rival() const {
    return is_displaced_ && displacements_ >= displacements_of_rival;
}

}  // namespace hookgate::issuer
