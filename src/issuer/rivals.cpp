#include "hookgate/issuer/rivals.h"

#include <fmt/core.h>

#include "hookgate/base/text.h"

namespace hookgate::issuer {
namespace {

constexpr auto manifest_managers = std::to_array<std::string_view>(
    {"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply",
     "helm", "helm-controller", "kustomize-controller", "argocd-controller",
     "argocd-application-controller"});

}  // namespace

std::optional<std::string> claimant_of(const kube::Object& object) {
    for (const kube::Claim& claim : kube::claims) {
        const auto found = object.annotations.find(claim.annotation);
        if (found != object.annotations.end() && found->second != "false")
            return fmt::format("{} (by the annotation {})", claim.issuer, claim.annotation);
    }
    return std::nullopt;
}

std::optional<std::string> other_writers_of(const kube::Object& object) {
    std::vector<std::string> others = object.managers;
    std::erase(others, kube::field_manager);
    if (others.empty()) return std::nullopt;
    return "the field manager " + join(others, " or ");
}

bool is_written_by_controller(const kube::Object& object) {
    return std::any_of(object.managers.begin(), object.managers.end(), [](const std::string& manager) {
        return manager != kube::field_manager &&
               std::count(manifest_managers.begin(), manifest_managers.end(), manager) == 0;
    });
}

}  // namespace hookgate::issuer
