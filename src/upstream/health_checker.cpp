#include "hookgate/upstream/health_checker.h"

#include <algorithm>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"
#include "hookgate/upstream/pacing.h"

namespace hookgate::upstream {
namespace {

using State = PathHealth::State;

/// Enough that a route which hangs does not hold up the others, and few enough for the smallest backlog.
constexpr size_t most_checks_at_once = 4;
/// For one server, however many sites share it.
constexpr long health_checks_per_second = 10;

template <class Predicate>
bool any(const std::list<PathHealth>& routes, Predicate predicate) {
    return std::any_of(routes.begin(), routes.end(), predicate);
}

/// Dozens of routes that are missing together make one problem. Each `why` reads "KIND: DETAIL".
void merge(std::vector<Problem>& problems, const Problem& problem) {
    const auto same = std::find_if(problems.begin(), problems.end(), [&](const Problem& each) {
        return each.code == problem.code &&
               each.why_without_paths.empty() == problem.why_without_paths.empty();
    });
    if (same == problems.end()) return problems.push_back(problem);
    if (same->why != problem.why) same->why += ";" + problem.why.substr(problem.why.find(':') + 1);
}

}  // namespace

HealthChecker::HealthChecker(net::Loop& loop, config::Backend settings, std::shared_ptr<Endpoint> endpoint,
                             net::Callback on_change, net::Callback wake)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      on_change_(std::move(on_change)),
      timer_(loop, [this] { update(); }),
      gate_(settings.hold),
      last_route_came_(loop.now()),
      view_(std::make_shared<BackendView>(
          BackendView{.feedback = std::make_shared<Feedback>(std::move(wake)),
                      .settings = std::make_shared<config::Backend>(std::move(settings)),
                      .endpoint = endpoint_->view()})) {
    if (!view_->settings->health_path.empty()) health_.emplace();
    endpoint_->add(*this);
}

void HealthChecker::configure(const std::string& host, const std::vector<Route>& routes) {
    const auto is_same = [](const Route& route, const PathHealth& known) {
        return route == known.view.route;
    };
    const bool same_host = host_ && (host == *host_ || host.empty());
    if (same_host && std::equal(routes.begin(), routes.end(), routes_.begin(), routes_.end(), is_same))
        return;
    if (!same_host) host_ = host;
    if (settings().passthrough && !host.empty()) endpoint_->set_server_name(std::string(http::host_of(host)));

    std::list<PathHealth> earlier;
    earlier.swap(routes_);
    for (const Route& route : routes) {
        const bool is_asked = Check::can_ask(settings(), route);
        const auto known = std::find_if(earlier.begin(), earlier.end(), [&](const PathHealth& each) {
            return each.view.route.path == route.path && each.is_asked == is_asked;
        });
        if (known != earlier.end()) {
            routes_.splice(routes_.end(), earlier, known);
        } else {
            routes_.emplace_back().is_asked = is_asked;
            routes_.back().forget(loop_.now());
        }
        routes_.back().view.route = route;
        routes_.back().view.id = route.id();
    }
    update();
}

void HealthChecker::inherit(const HealthChecker& predecessor) {
    if (&predecessor == this) return;
    for (PathHealth& route : routes_) {
        for (const PathHealth& earlier : predecessor.routes_) {
            if (earlier.view.id != route.view.id) continue;
            route.is_excused = predecessor.is_up() && !earlier.is_served();
            route.was_served = route.was_served || earlier.was_served;
            route.was_unverifiable = route.was_unverifiable || (earlier.was_unverifiable && route.is_asked);
        }
    }
    if (gate_.inherit_loss(predecessor.gate_)) has_been_up_ = true;
    update();
}

void HealthChecker::attend() {
    const Feedback::Requests requests = view_->feedback->take_requests();
    if (requests.routes.empty()) return;
    requested_ = requests.sequence;
    endpoint_->look_for_restart();
    if (endpoint_->state() == Endpoint::State::refusing) endpoint_->view()->feedback->request_check();

    const bool for_other_path = requests.routes.contains(Route::none);
    for (PathHealth& route : routes_) {
        if (requests.routes.contains(route.view.id) || (for_other_path && !is_up() && !route.is_served()))
            route.request_check(loop_.now());
    }
    // Callers choose how often this happens, so it has a limit of its own.
    if (health_) health_->request_check(std::max(loop_.now(), health_->check_began + health_interval() / 10));
    if (!health_ && for_other_path && is_up()) recheck_a_route();
    update();
}

// Asking

void HealthChecker::update() {
    if (std::exchange(generation_, endpoint_->view()->generation) != endpoint_->view()->generation) {
        if (health_) health_->forget(loop_.now());
        forget_routes();
        comparisons_ = {};
        silence_ = {};
    }
    start_due_checks();
    publish();
}

void HealthChecker::start_due_checks() {
    const Instant now = loop_.now();
    Instant wake = PathHealth::never;
    size_t running =
        std::count_if(routes_.begin(), routes_.end(), [](const auto& each) { return !!each.check; });
    const auto start_if_due = [&](PathHealth& path) {
        if (path.check) return false;
        if (path.next_check > now) {
            wake = std::min(wake, path.next_check);
            return false;
        }
        start_check(path);
        return true;
    };

    if (endpoint_->state() == Endpoint::State::accepting && !host_.value_or("").empty()) {
        if (health_) start_if_due(*health_);
        // The longest overdue go first, so that routes which hang cannot keep the others from their turn.
        std::vector<PathHealth*> queue;
        for (PathHealth& route : routes_) {
            if (route.next_check != PathHealth::never && readiness() == Readiness::ready)
                queue.push_back(&route);
        }
        std::stable_sort(queue.begin(), queue.end(),
                         [](const auto* a, const auto* b) { return a->next_check < b->next_check; });
        for (PathHealth* const route : queue) {
            // The last place is for routes that the gate waits for.
            const size_t most = most_checks_at_once - (route->view.route.optional ? 1 : 0);
            if (running < most && start_if_due(*route)) ++running;
        }
    }

    // The verdict also changes with time alone. A loss in this very turn is timed by publish().
    for (const Instant change : {last_route_came_ + route_patience, gate_.hold_until()}) {
        if (change > now && (!is_up() || awaits_first_route())) wake = std::min(wake, change);
    }
    wake == PathHealth::never ? timer_.stop() : timer_.start(wake - now);
}

void HealthChecker::start_check(PathHealth& path) {
    path.next_check = PathHealth::never;
    path.check_began = loop_.now();
    path.sequence_in_check = requested_;
    const bool is_route = !health_ || &path != &*health_;
    path.check = net::make_owned<Check>(
        loop_,
        Check::Target{settings(), comparisons_, endpoint_->view()->destination, host_.value_or(""),
                      check_timeout(path.timeouts_in_a_row)},
        is_route ? std::optional(path.view.route) : std::nullopt, path.state == State::passing,
        [this, &path](const Check::Result& result) { on_result(path, result); });
}

void HealthChecker::on_result(PathHealth& path, const Check::Result& result) {
    const bool is_answered = result.outcome != Check::Outcome::unanswered;
    const Failure failure = result.failure.value_or(Failure{});
    // Either of these may begin a new generation, and the result then says nothing of it.
    const uint64_t generation = generation_;
    if (!is_answered && !failure.was_connected() && failure.kind != Failure::Kind::shortage)
        endpoint_->on_refusal(failure);
    endpoint_->look_for_restart();
    if (generation_ != generation) return;

    const Instant now = loop_.now();
    const State before = path.state;
    path.check.reset();
    path.record(result, is_answered ? result.problem : endpoint_->explain(failure), now);

    const bool is_health = health_ && &path == &*health_;
    if (is_health) path.next_check = std::min(path.next_check, now + health_interval());
    has_a_route_ = has_a_route_ || (!is_health && path.is_served());
    if (before == State::passing && path.state == State::failing) {
        // Where restarts cannot be seen, one route that is gone may mean that all are.
        if (is_health || !endpoint_->view()->listener) forget_routes(&path);
    } else if (before != State::passing && path.state == State::passing) {
        last_route_came_ = now;
        // Routes come together, so the wait for the others starts afresh.
        for (PathHealth& route : routes_) {
            if (route.state != State::failing) continue;
            route.state_since = now;
            if (!route.check) route.request_check(now);
        }
    }

    if (is_answered) {
        silence_ = {};
        view_->feedback->note_answer(now);
        endpoint_->view()->feedback->note_answer(now);
        endpoint_->on_answer();
    } else if (failure.kind == Failure::Kind::timeout) {
        on_timeout(path);
    }
    update();
}

void HealthChecker::on_timeout(PathHealth& path) {
    silence_.on_timeout(path.check_began, view_->feedback->last_answer(), loop_.now());
    // One handler that hangs does not make the backend silent, if another answers.
    if (!health_ && view_->feedback->last_answer() < path.check_began) recheck_a_route(&path);
    endpoint_->on_timeout();
}

Duration HealthChecker::health_interval() const {
    return steady_check_interval * (1 + endpoint_.use_count() / health_checks_per_second);
}

void HealthChecker::forget_routes(const PathHealth* except) {
    has_a_route_ = false;
    last_route_came_ = loop_.now();
    for (PathHealth& route : routes_) {
        if (&route != except) route.forget(loop_.now());
    }
}

void HealthChecker::recheck_a_route(const PathHealth* except) {
    const auto found = std::find_if(routes_.begin(), routes_.end(), [&](const PathHealth& route) {
        return &route != except && route.state == State::passing;
    });
    if (found != routes_.end()) found->request_check(loop_.now());
}

// The verdict

/// Leaving routes aside.
Readiness HealthChecker::readiness() const {
    if (endpoint_->state() == Endpoint::State::refusing) return Readiness::lost;
    if (endpoint_->state() == Endpoint::State::unknown || !host_) return Readiness::checking;
    return health_ ? health_->readiness() : Readiness::ready;
}

/// Whether the process may be one that listens before it has any route.
bool HealthChecker::awaits_first_route() const {
    return !has_a_route_ && loop_.now() - last_route_came_ < route_patience &&
           any(routes_, [](const PathHealth& route) { return route.is_asked && !route.view.route.optional; });
}

/// For what cannot be asked for. It is taken to come with the routes that can.
Readiness HealthChecker::unasked_readiness() const {
    if (!awaits_first_route()) return Readiness::ready;
    return any(routes_, [](const PathHealth& route) { return route.readiness() == Readiness::checking; })
               ? Readiness::checking
               : Readiness::lost;
}

gate::Check HealthChecker::verdict() const {
    if (readiness() != Readiness::ready)
        return readiness() == Readiness::lost ? gate::Check::failed : gate::Check::pending;

    const bool lacks_one = any(routes_, [](const PathHealth& route) {
        return !route.is_served() && !route.view.route.optional && !route.is_excused;
    });
    const bool serves_one =
        !awaits_first_route() && any(routes_, [](const PathHealth& route) { return route.is_served(); });
    const bool has_waited = has_been_up_ || loop_.now() - last_route_came_ >= route_patience;
    if (!lacks_one || (serves_one && has_waited)) return gate::Check::passed;
    return any(routes_, [](const PathHealth& route) { return route.readiness() == Readiness::checking; })
               ? gate::Check::pending
               : gate::Check::failed;
}

std::vector<Problem> HealthChecker::find_problems() const {
    if (silent()) {
        return {endpoint_->explain(
            {Failure::Kind::timeout, "it has answered nothing for " + duration_text(gate::Silence::lasts)})};
    }
    if (is_up()) return {};
    if (endpoint_->state() != Endpoint::State::accepting) {
        return endpoint_->problem() ? std::vector{*endpoint_->problem()} : std::vector<Problem>();
    }
    if (host_ && host_->empty()) {
        return {{"no_name", endpoint_->view()->url,
                 "it accepts connections, but its checks wait for a name to carry",
                 "set name, or wait for the certificate"}};
    }
    if (health_ && !health_->is_served() && health_->finding) return {*health_->finding};

    std::vector<Problem> problems;
    for (const PathHealth& route : routes_) {
        if (!route.is_served() && route.finding) merge(problems, *route.finding);
    }
    // The last reason stands until a check gives another.
    return problems.empty() ? problems_ : problems;
}

bool HealthChecker::first_checks_are_over() const {
    if (readiness() != Readiness::ready || host_.value_or("").empty()) return is_up() || !problems_.empty();
    // One check that has timed out is enough, or a frozen backend with many routes would take minutes.
    const auto is_unknown = [](const PathHealth& route) { return route.state == State::unknown; };
    return !any(routes_, is_unknown) ||
           any(routes_, [&](const PathHealth& route) { return is_unknown(route) && route.finding; });
}

void HealthChecker::publish() {
    const bool was_up = is_up();
    gate_.record(verdict(), loop_.now());
    const gate::Availability availability = gate_.availability(loop_.now());
    has_been_up_ = has_been_up_ || availability == gate::Availability::up;
    if (was_up && availability == gate::Availability::holding) timer_.start({});

    const auto unless_never_there = [](Readiness readiness, bool was_there) {
        return readiness == Readiness::lost && !was_there ? Readiness::absent : readiness;
    };
    const Readiness shared = readiness();
    const Readiness unasked = shared == Readiness::ready ? unasked_readiness() : shared;
    const Readiness other_paths =
        unasked == Readiness::ready && availability != gate::Availability::up
            ? (verdict() == gate::Check::pending ? Readiness::checking : Readiness::lost)
            : unasked;
    BackendView view{view_->feedback,
                     view_->settings,
                     endpoint_->view(),
                     availability,
                     unless_never_there(other_paths, has_been_up_),
                     silent()};
    std::vector<Problem> warnings;
    for (PathHealth& route : routes_) {
        const Readiness own = shared == Readiness::ready && route.is_asked ? route.readiness() : unasked;
        route.was_served = route.was_served || own == Readiness::ready;
        route.view.readiness = unless_never_there(own, route.was_served);
        route.view.verifies_404 = route.state != State::assumed;
        view.routes.push_back(route.view);
        if (availability == gate::Availability::up && route.state != State::passing && route.finding)
            add_once(warnings, *route.finding);
    }

    bool is_news = view != *view_;
    if (is_news) view_ = std::make_shared<BackendView>(std::move(view));
    const auto note = [&](auto& known, auto found) {
        is_news = is_news || known != found;
        known = std::move(found);
    };
    note(problems_, find_problems());
    note(warnings_, std::move(warnings));
    note(has_checked_, first_checks_are_over());
    if (is_news) on_change_();
}

}  // namespace hookgate::upstream
