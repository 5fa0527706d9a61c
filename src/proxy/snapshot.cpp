#include "hookgate/proxy/snapshot.h"

#include "hookgate/base/text.h"

namespace hookgate::proxy {

void SiteView::keep_review_stats(const SiteView* earlier) {
    const auto add = [&](upstream::Route::Id id, const std::string& label) {
        const bool is_known = earlier != nullptr && earlier->reviews.contains(id);
        reviews.emplace(id, is_known ? earlier->reviews.at(id) : std::make_shared<ReviewStats>(label));
    };
    for (const std::shared_ptr<const upstream::BackendView>& backend : backends) {
        if (backend->settings->admission) add(upstream::Route::none, "other");
        for (const upstream::RouteView& route : backend->routes) {
            if (!route.route.review.empty()) add(route.id, route.route.path);
        }
    }
}

SiteNames::SiteNames(const std::vector<config::Site>& sites) {
    for (size_t index = 0; index < sites.size(); ++index) {
        for (const std::string& name : sites[index].certificate.names) sites_.emplace(name, index);
    }
}

std::optional<size_t> SiteNames::find(std::string_view name) const {
    if (name.ends_with('.')) name.remove_suffix(1);
    std::string key = to_lower(name);
    auto found = sites_.find(key);
    if (const size_t dot = key.find('.'); found == sites_.end() && dot != std::string::npos) {
        found = sites_.find(key.replace(0, dot, 1, '*'));
    }
    return found == sites_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hookgate::proxy
