
#include <format>
#include <iterator>
#include <set>

#include "hookgate/app/commands.h"
#include "hookgate/app/report.h"
#include "hookgate/base/log.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

/// Prometheus's text format. Samples belong to the family that was begun last.
class Exposition {
public:
    using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

    explicit Exposition(const Sites& sites) : sites_(sites) {}

    Exposition& gauge(std::string_view name, std::string_view help) { return begin(name, "gauge", help); }
    Exposition& counter(std::string_view name, std::string_view help) { return begin(name, "counter", help); }

    template <class Number>
    Exposition& sample(Number value, Labels labels = {}, std::string_view suffix = {}) {
        text_.append("hookgate_").append(family_).append(suffix);
        char separator = '{';
        for (const auto& [name, label] : labels) {
            if (name == "route" && label.empty()) continue;
            text_.append(1, std::exchange(separator, ',')).append(name).append("=\"");
            for (const char c : printable(label)) {
                if (c == '"' || c == '\\') text_ += '\\';
                text_ += c;
            }
            text_ += '"';
        }
        std::format_to(std::back_inserter(text_), "{} {}\n", labels.size() > 0 ? "}" : "", +value);
        return *this;
    }

    /// Calls `write(site, label)` for each site.
    template <class Write>
    void for_sites(const Write& write) {
        for (const std::shared_ptr<SiteController>& site : sites_)
            write(*site, std::string_view(site->settings().label));
    }

    /// One sample for each site.
    template <class Value>
    void by_site(const Value& value) {
        for_sites([&](const SiteController& site, std::string_view label) {
            sample(value(site), {{"site", label}});
        });
    }

    Exposition& histogram(std::string_view name, std::string_view help) {
        return begin(name, "histogram", help);
    }

    /// An empty `route` is left out.
    void samples(const Histogram& times, std::string_view site, std::string_view route = {}) {
        static const std::vector<std::string> bounds = bound_texts();
        int64_t count = 0;
        for (size_t index = 0; index < bounds.size(); ++index) {
            sample(count += times.buckets[index].value(),
                   {{"site", site}, {"route", route}, {"le", bounds[index]}}, "_bucket");
        }
        sample(seconds(times.sum_in_microseconds.value()), {{"site", site}, {"route", route}}, "_sum");
        sample(count, {{"site", site}, {"route", route}}, "_count");
    }

    std::string take() { return std::move(text_); }

private:
    static double seconds(int64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

    static std::vector<std::string> bound_texts() {
        std::vector<std::string> bounds;
        bounds.reserve(Histogram::bounds_in_microseconds.size() + 1);
        for (const int64_t bound : Histogram::bounds_in_microseconds)
            bounds.push_back(std::format("{:g}", seconds(bound)));  // "0.0005", and not "5e-04".
        bounds.emplace_back("+Inf");
        return bounds;
    }

    Exposition& begin(std::string_view name, std::string_view type, std::string_view help) {
        family_ = name;
        std::format_to(std::back_inserter(text_), "# HELP hookgate_{0} {1}\n# TYPE hookgate_{0} {2}\n", name,
                       help, type);
        return *this;
    }

    const Sites& sites_;
    std::string_view family_;
    std::string text_;
};

void write_gate(Exposition& out, const State& state, Paths paths) {
    out.gauge("ready", "Whether every condition is met.").sample(state.ready);
    out.gauge("listening", "Whether the TLS port is open.").sample(state.listening);
    out.gauge("stopping", "Whether the process has been told to stop.").sample(state.stopping);
    out.gauge("site_state", "1 for the site's present state.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            for (const auto each :
                 {gate::SiteState::open, gate::SiteState::holding, gate::SiteState::closed}) {
                out.sample(site.view()->state == each, {{"site", label}, {"state", gate::name(each)}});
            }
        });

    const auto write_reasons = [&](const Reasons& reasons, std::string_view label) {
        std::set<std::pair<std::string_view, std::string_view>> distinct;
        for (const Reason& reason : reasons) distinct.emplace(reason.condition, reason.problem.code);
        for (const auto& [condition, code] : distinct)
            out.sample(1, {{"site", label}, {"condition", condition}, {"reason", code}});
    };
    out.gauge("unmet_condition", "1 for each reason why the gate is shut.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            write_reasons(site.reasons(), label);
        });
    write_reasons(state.reasons, "");
    out.gauge("degraded", "1 for each reason why part of the site is not served as it should be.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            write_reasons(site.degradations(), label);
        });

    out.gauge("backend_up", "Whether some backend of the path passes its checks.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            for (size_t index = 0; index < site.groups().size(); ++index)
                out.sample(site.groups()[index].serving() > 0,
                           {{"site", label}, {"prefix", prefix_text(site, index, paths)}});
        });
    out.gauge("backends_serving", "How many backends of the path pass their checks.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            for (size_t index = 0; index < site.groups().size(); ++index)
                out.sample(site.groups()[index].serving(),
                           {{"site", label}, {"prefix", prefix_text(site, index, paths)}});
        });
    out.gauge("cluster_watch_up", "Whether changes to the object are being followed.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            for (const kube::Watch* const watch : site.watches())
                out.sample(watch->state().watching(), {{"site", label}, {"object", watch->object().text()}});
        });
    out.gauge("settings_differ_on_disk", "Whether the last reload was refused, or needs a restart.")
        .sample(!state.warnings.empty());
    out.gauge("upgrade_failed", "Whether the last upgrade in place failed.")
        .sample(state.upgrade_problem.has_value());
    out.counter("settings_reloads_total", "Reloads of the settings.")
        .sample(state.reloads_applied, {{"result", "applied"}})
        .sample(state.reloads_refused, {{"result", "refused"}});
}

void write_certificates(Exposition& out) {
    const auto write_date = [&](Date certs::Summary::* member) {
        return [&out, member](const SiteController& site, std::string_view label) {
            const certs::SharedIdentity& served = site.certificate().served;
            if (served) out.sample((served->summary.*member).time_since_epoch().count(), {{"site", label}});
        };
    };
    out.gauge("certificate_not_before_timestamp_seconds", "When the served chain became valid.")
        .for_sites(write_date(&certs::Summary::not_before));
    out.gauge("certificate_not_after_timestamp_seconds", "When the served chain expires.")
        .for_sites(write_date(&certs::Summary::not_after));
    out.gauge("certificate_ends_soon", "Whether the served chain is overdue for renewal.")
        .by_site([](const SiteController& site) {
            return site.certificate().served && site.certificate().served->summary.ends_soon(today());
        });
    out.gauge("certificate_differs_on_disk", "Whether the files hold something that is not served.")
        .by_site([](const SiteController& site) {
            return site.certificate().served && site.certificate().problem;
        });
    out.counter("certificate_loads_total", "Certificates put into service.")
        .by_site([](const SiteController& site) { return site.certificate().loads; });
    out.counter("certificate_refusals_total",
                "Replacements refused while a good certificate stayed in service.")
        .by_site([](const SiteController& site) { return site.certificate().refusals; });
}

void write_connections(Exposition& out, const State& state, const proxy::Totals& totals) {
    out.counter("handshakes_total", "Completed TLS handshakes.").by_site([](const SiteController& site) {
        return site.view()->stats->handshakes.value();
    });
    // Zeros too, so that the first failure shows as an increase.
    const auto write_failures = [&](const proxy::HandshakeFailures& failures, std::string_view label) {
        for (size_t index = 0; index < failures.size(); ++index) {
            out.sample(failures[index].value(),
                       {{"site", label}, {"cause", proxy::handshake_failure_names[index]}});
        }
    };
    out.counter("handshake_failures_total", "Failed TLS handshakes.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            write_failures(site.view()->stats->handshake_failures, label);
        });
    write_failures(totals.handshake_failures, "");

    out.counter("empty_connections_total", "Connections that sent nothing.")
        .sample(totals.empty_connections.value());
    out.gauge("connections", "Open connections from callers.").sample(totals.usage.connections.value());
    out.gauge("max_connections", "The limit on connections.").sample(state.max_connections);
    out.gauge("buffered_bytes", "Memory charged to max-buffer-memory.")
        .sample(totals.usage.buffer_memory.used());
    out.gauge("window_bytes", "Memory charged for large socket buffers and HTTP/2 windows.")
        .sample(totals.usage.window_memory.used());
    out.counter("limit_hits_total", "Waits, refusals and timeouts, by the setting that caused them.");
    for (size_t index = 0; index < totals.usage.limit_hits.size(); ++index) {
        out.sample(totals.usage.limit_hits[index].value(), {{"limit", overload::limit_names[index]}});
    }
}

void write_calls(Exposition& out) {
    out.counter("calls_total", "Calls by status. 499 means that the caller left first.")
        .for_sites([&](const SiteController& site, std::string_view label) {
            const auto& calls = site.view()->stats->calls;
            for (size_t status = 0; status < proxy::SiteStats::statuses; ++status) {
                const bool is_alerted_on = status == 200 || (status >= 502 && status <= 504);
                if (const int64_t count = calls.value(status); count > 0 || is_alerted_on)
                    out.sample(count, {{"site", label}, {"code", std::to_string(status)}});
            }
        });
    out.gauge("held_calls", "Calls waiting for a lost backend.").by_site([](const SiteController& site) {
        return site.view()->stats->held_calls.value();
    });
    out.counter("resent_calls_total", "Calls sent again because no handler can have seen them.")
        .by_site([](const SiteController& site) { return site.view()->stats->resent_calls.value(); });
    out.counter("tunnels_total", "WebSockets, and connections relayed by passthrough.")
        .by_site([](const SiteController& site) { return site.view()->stats->tunnels.value(); });
    const auto write_times = [&](Histogram proxy::SiteStats::* member) {
        return [&out, member](const SiteController& site, std::string_view label) {
            out.samples(*site.view()->stats.*member, label);
        };
    };
    out.histogram("call_duration_seconds", "From a request's head to the end of its reply.")
        .for_sites(write_times(&proxy::SiteStats::call_duration));
    out.histogram("hold_duration_seconds", "Time that calls spent held.")
        .for_sites(write_times(&proxy::SiteStats::hold_duration));
}

void write_reviews(Exposition& out) {
    const auto for_routes = [&](const auto& write) {
        out.for_sites([&](const SiteController& site, std::string_view label) {
            for (const auto& [id, stats] : site.view()->reviews) write(*stats, label);
        });
    };
    out.counter("admissions_total", "Admission and conversion reviews, by verdict.");
    for_routes([&](const proxy::ReviewStats& stats, std::string_view site) {
        for (size_t index = 0; index < stats.verdicts.size(); ++index) {
            out.sample(stats.verdicts[index].value(),
                       {{"site", site}, {"route", stats.route}, {"verdict", proxy::verdict_names[index]}});
        }
    });
    out.counter("admission_timeouts_total", "Reviews that outlasted the API server's timeout.");
    for_routes([&](const proxy::ReviewStats& stats, std::string_view site) {
        out.sample(stats.timeouts.value(), {{"site", site}, {"route", stats.route}});
    });
    // Operators have dozens of routes that are never called, and each histogram is 16 series.
    out.histogram("admission_duration_seconds", "From a review's head to the end of its reply.");
    for_routes([&](const proxy::ReviewStats& stats, std::string_view site) {
        if (stats.duration.sum_in_microseconds.value() > 0) out.samples(stats.duration, site, stats.route);
    });
}

/// A series for each path that has a spool. What earlier settings left in one counts under the prefix "none".
void write_spools(Exposition& out, Paths paths) {
    struct Series {
        std::string_view site;
        std::string prefix;
        const spool::Queue* queue;
        const config::Path* settings;
    };
    std::vector<Series> all;
    std::set<const spool::Spool*> spools;
    std::set<const spool::Queue*> named;
    out.for_sites([&](const SiteController& site, std::string_view label) {
        for (size_t index = 0; index < site.groups().size(); ++index) {
            const spool::Queue* const queue = site.queues()[index].get();
            if (queue == nullptr) continue;
            all.push_back({label, prefix_text(site, index, paths), queue, &site.settings().paths[index]});
            spools.insert(&queue->spool);
            named.insert(queue);
        }
    });
    std::map<std::string_view, int64_t> left_over;
    for (const spool::Spool* const spool : spools) {
        for (const spool::Queue* const queue : spool->queues()) {
            if (!named.contains(queue) && queue->counts().parked > 0)
                left_over[queue->site] += queue->counts().parked;
        }
    }

    const auto gauge = [&](std::string_view name, std::string_view help, const auto& value) {
        out.gauge(name, help);
        for (const Series& each : all)
            out.sample(value(each), {{"site", each.site}, {"prefix", each.prefix}});
    };
    gauge("spool_waiting", "Deliveries that wait for their receiver.",
          [](const Series& each) { return each.queue->counts().waiting; });
    gauge("spool_oldest_age_seconds", "How long the oldest of those has waited.",
          [](const Series& each) { return each.queue->counts().oldest_age().count(); });
    gauge("spool_parked", "Deliveries that wait for an operator.",
          [](const Series& each) { return each.queue->counts().parked; });
    for (const auto& [site, parked] : left_over) out.sample(parked, {{"site", site}, {"prefix", "none"}});
    gauge("spool_bytes", "The size of the path's spool, with that of the paths which share it.",
          [](const Series& each) { return each.queue->spool.size(); });
    gauge("spool_max_bytes", "The path's spool-max-size.",
          [](const Series& each) { return each.settings->spool_max_size; });
    out.counter("spool_calls_total", "Calls that were stored, delivered from the spool, or refused by it.");
    for (const Series& each : all) {
        for (const auto& [result, counter] : {std::pair("stored", &each.queue->stored),
                                              {"delivered", &each.queue->delivered},
                                              {"refused", &each.queue->refused}})
            out.sample(counter->value(), {{"site", each.site}, {"prefix", each.prefix}, {"result", result}});
    }
}

}  // namespace

std::string metrics_text(const State& state, const proxy::Totals& totals, Paths paths) {
    Exposition out(state.sites);
    out.gauge("build_info", "The version, as a label.").sample(1, {{"version", version()}});
    write_gate(out, state, paths);
    write_certificates(out);
    write_connections(out, state, totals);
    write_calls(out);
    write_reviews(out);
    write_spools(out, paths);
    out.counter("log_lines_dropped_total", "Log lines lost while stderr was not being read.")
        .sample(log::dropped_lines());
    return out.take();
}

}  // namespace hookgate::app
