#include "hookgate/upstream/check.h"

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"
#include "hookgate/upstream/forwarding.h"
#include "hookgate/upstream/review.h"

namespace hookgate::upstream {
namespace {

constexpr size_t longest_quote = 200;
/// A webhook may send the whole review back, ahead of its response.
constexpr size_t most_body_kept = 8 * KiB;
/// A check is like a call from hookgate's own host.
constexpr std::string_view caller = "127.0.0.1";

/// Go and nginx answer plain HTTP on a TLS port with a 400, which would otherwise pass for an answer.
bool asks_for_tls(const Fetch::Reply& reply) {
    const auto says = [&](std::string_view words) { return reply.body.contains(words); };
    return reply.status == 400 &&
           (says("HTTP request to an HTTPS server") || says("HTTP request was sent to HTTPS port"));
}

/// It lies beside the route, to meet the same middleware. It keeps the extension, because web servers
/// choose a handler by that.
std::string made_up_path(std::string_view route, const config::Backend& backend) {
    const std::string_view stripped = backend.stripped;
    route.remove_prefix(std::min(stripped.size(), route.size()));
    route = route.empty() ? "/" : route.substr(0, std::max<size_t>(route.find_last_not_of('/') + 1, 1));
    const std::string_view name = route.substr(route.rfind('/') + 1);
    return std::format("{}{}hookgate-no-such-path{}", stripped, route.substr(0, route.size() - name.size()),
                       name.substr(std::min(name.rfind('.'), name.size())));
}

std::string answer_text(int status) {
    return status == 0 ? "no answer" : std::to_string(status);
}

}  // namespace

bool Check::can_ask(const config::Backend& backend, const Route& route) {
    return !backend.no_route_check && !route.is_pattern() &&
           (!backend.route_method.empty() || !route.review.empty());
}

Check::Check(net::Loop& loop, Target target, std::optional<Route> route, bool is_known,
             std::function<void(Result)> on_done)
    : Closable(loop),
      target_(std::move(target)),
      route_(std::move(route)),
      is_known_(is_known),
      on_done_(std::move(on_done)) {
    ensure(!route_ || can_ask(target_.backend, *route_), "a harmless request for the route");
    route_ ? ask(route_->path, &Check::on_route) : ask(target_.backend.health_path, &Check::on_health);
}

std::string Check::method() const {
    if (!route_) return "GET";
    return target_.backend.route_method.empty() ? "POST" : target_.backend.route_method;
}

void Check::ask(const std::string& path, void (Check::*on_reply)(const Fetch::Reply&)) {
    Fetch::Request request{.method = method(),
                           .target = route_ ? http::without_prefix(path, target_.backend.stripped) : path,
                           .host = target_.host,
                           .timeout = target_.timeout,
                           .body_kept = most_body_kept};
    write_x_forwarded(request.fields, caller, target_.host);
    write_forwarded(request.fields, caller, target_.host);
    if (route_ && target_.backend.route_method.empty()) {
        uid_ = new_review_uid();
        request.target += "?timeout=" + duration_text(target_.timeout);
        request.fields.append("Content-Type: application/json\r\n");
        request.body = dry_run_review(route_->review, uid_);
    }
    fetch_ = net::make_owned<Fetch>(loop(), target_.destination, std::move(request),
                                    [this, on_reply](const Fetch::Reply& reply) {
                                        if (asks_for_tls(reply)) {
                                            result_.failure = {Failure::Kind::garbage, "it serves TLS"};
                                        } else if (reply.status == 0 && !reply.failure->was_connected()) {
                                            result_.failure = reply.failure;
                                        } else {
                                            return (this->*on_reply)(reply);
                                        }
                                        conclude(Outcome::unanswered);
                                    });
}

void Check::on_health(const Fetch::Reply& reply) {
    result_ = {.status = reply.status, .failure = reply.failure};
    if (reply.status == 0) return conclude(Outcome::unanswered);
    if (reply.status / 100 == 2) return conclude(Outcome::passed);

    std::string_view body = trim(reply.body).substr(0, longest_quote);
    const std::string_view line = trim(take_until(body, '\n'));
    std::string_view target = target_.backend.health_path;
    conclude(Outcome::failed, "unhealthy",
             std::format("GET {} gave {}{}{}", take_until(target, '?'), reply.status,
                         line.empty() ? "" : ": ", line),
             std::format("see the backend's own log; it must accept the host {}, and have that health-path",
                         target_.host));
}

void Check::on_route(const Fetch::Reply& reply) {
    result_ = {.status = reply.status, .failure = reply.failure};
    if (target_.backend.means_route_missing(reply.status)) {
        return conclude(
            Outcome::failed, "route_missing",
            std::format("a route is missing: {} {} gave {}", method(), route_->path, reply.status),
            "wait for the backend to register it, or correct the route; if the backend gives this "
            "answer for routes that it has, change route-method or use health-path");
    }
    if (!uid_.empty() && answers_review(reply.body, uid_)) return conclude(Outcome::passed);
    if (reply.status == 0 && is_known_ && reply.failure->kind == Failure::Kind::timeout)
        return conclude(Outcome::unanswered);

    const std::string made_up = made_up_path(route_->path, target_.backend);
    const int made_up_status = target_.comparisons.made_up_statuses[made_up];
    int& own_status = target_.comparisons.route_statuses[route_->path];
    if (reply.status != 0 && made_up_status != 0 && reply.status != made_up_status) own_status = reply.status;
    if (reply.status != 0 && reply.status == own_status) return conclude(Outcome::passed);
    ask(made_up, &Check::on_made_up_path);
}

void Check::on_made_up_path(const Fetch::Reply& reply) {
    if (result_.status == 0 && reply.status == 0) return conclude(Outcome::unanswered);
    target_.comparisons.made_up_statuses[made_up_path(route_->path, target_.backend)] = reply.status;
    if (result_.status != 0 && result_.status != reply.status) {
        target_.comparisons.route_statuses[route_->path] = result_.status;
        return conclude(Outcome::passed);
    }
    conclude(
        Outcome::inconclusive, "route_unverifiable",
        std::format("cannot tell whether a route is there: {} {} gave {}, and a made-up path gave {}",
                    method(), route_->path, answer_text(result_.status), reply.status),
        "use health-path or no-route-check in place of route-method, or set a route-method that only the "
        "route answers");
}

void Check::conclude(Outcome outcome, std::string code, std::string why, std::string fix) {
    result_.outcome = outcome;
    result_.problem = {std::move(code), target_.backend.text(), std::move(why), std::move(fix)};
    // Many receivers' paths are their password, and a reply's text may repeat the path.
    if (!route_ || route_->review.empty()) {
        result_.problem.why_without_paths =
            std::format("{} gave {}", route_ ? "a route" : "health-path", answer_text(result_.status));
    }
    on_done_(std::move(result_));
}

}  // namespace hookgate::upstream
