#include "hookgate/upstream/views.h"

#include <algorithm>

namespace hookgate::upstream {

uint64_t Feedback::request_check(Route::Id route) {
    const std::lock_guard lock(mutex_);
    if (requests_.routes.insert(route).second) wake_();
    return ++requests_.sequence;
}

Feedback::Requests Feedback::take_requests() {
    const std::lock_guard lock(mutex_);
    return {requests_.sequence, std::exchange(requests_.routes, {})};
}

const RouteView* BackendView::route_for(std::string_view path) const {
    for (const RouteView& view : routes) {
        if (view.route.path == path) return &view;
    }
    for (const RouteView& view : routes) {
        if (view.route.is_pattern() && matches_pattern(view.route.path, path)) return &view;
    }
    return nullptr;
}

const RouteView* BackendView::find_route(Route::Id id) const {
    const auto found =
        std::find_if(routes.begin(), routes.end(), [&](const RouteView& view) { return view.id == id; });
    return found == routes.end() ? nullptr : &*found;
}

}  // namespace hookgate::upstream
