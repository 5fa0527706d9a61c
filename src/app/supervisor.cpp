#include "hookgate/app/supervisor.h"

#include <nghttp2/nghttp2.h>
#include <unistd.h>

#include <csignal>

#include "hookgate/app/commands.h"
#include "hookgate/app/probe_pages.h"
#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/net/sockets.h"
#include "hookgate/tls/session.h"

namespace hookgate::app {
namespace {

using namespace std::chrono_literals;
using Phase = gate::Gate::Phase;

constexpr Duration listen_retry = 100ms;
constexpr Duration idle_poll = 5ms;
/// Whoever learns a ticket key can read the TLS 1.2 sessions that it covered.
constexpr Duration ticket_key_life = 6h;

/// The library is shared, so it may not be the one that the build accepted.
void check_nghttp2() {
    const nghttp2_info& library = *nghttp2_version(0);
    if (library.version_num < 0x014300 || library.version_num >= 0x014500) return;
    tls::disable_http2();
    log::warning("HTTP/2 is off, because this nghttp2 ends a connection for the fault of one stream",
                 {{"nghttp2", library.version_str}, {"fix", "install a version other than 1.67 or 1.68"}});
}

/// Keeps the running value of each setting that cannot change, and says which ones differed.
Reasons keep_fixed_settings(config::Settings& wanted, const config::Settings& running) {
    Reasons warnings;
    const auto keep = [&](const char* option, auto member) {
        if (std::exchange(wanted.*member, running.*member) == running.*member) return;
        warnings.push_back(
            {"settings", {"needs_restart", option, "the new value needs a restart", "restart hookgate"}});
    };
    keep("listen", &config::Settings::listen);
    keep("probe-listen", &config::Settings::probe_listen);
    keep("workers", &config::Settings::workers);
    return warnings;
}

}  // namespace

Supervisor::Supervisor(config::Invocation invocation, config::Settings settings, const Resources& resources,
                       Descriptor probe_socket, Descriptor predecessor)
    : invocation_(std::move(invocation)),
      resources_(resources),
      components_(loop_, issuer::Issuer::Mode::write, [this] { refresh(); }),
      gate_({}, loop_.now()),
      probes_(
          loop_,
          [this](std::string_view path, bool is_local) {
              if (shows_components(path)) components_.flush();
              return probe_page(path, is_local ? Paths::shown : Paths::hidden,
                                {state_, *workers_, totals_, *next_.names});
          },
          [this](const Ip& peer) { return contains(next_.settings->proxy_protocol_from, peer); }),
      systemd_(loop_, [this] { return workers_->all_responsive(); }),
      predecessor_(
          loop_, std::move(predecessor), [this](Predecessor::Ports ports) { take_ports(std::move(ports)); },
          [this] { refresh(); }),
      upgrader_(loop_, invocation_.words, [this] { refresh(); }),
      settings_job_(loop_),
      next_look_(loop_, [this] { refresh(); }),
      heartbeat_(loop_,
                 [this] {
                     workers_->send_heartbeat();
                     components_.spools().close_unused();
                 }),
      ticket_rotation_(loop_,
                       [this] {
                           next_.tls = std::make_shared<tls::ServerContext>();
                           refresh();
                       }),
      on_terminate_(loop_, SIGTERM, [this] { stop(false); }),
      on_interrupt_(loop_, SIGINT, [this] { stop(true); }),
      on_hangup_(loop_, SIGHUP, [this] { begin_reload(); }),
      on_upgrade_(loop_, SIGUSR2, [this] {
          if (!state_.stopping && predecessor_.state() == Predecessor::State::none) upgrader_.begin();
          refresh();
      }) {
    probes_.listen(std::move(probe_socket));
    check_nghttp2();
    const size_t workers = next_.workers = resources_.workers(settings);
    Sites sites = components_.sites(settings);
    adopt(std::make_shared<const config::Settings>(std::move(settings)), std::move(sites));
    log::info("starting", {{"version", version()},
                           {"pid", std::to_string(getpid())},
                           {"probes", next_.settings->probe_listen.text()},
                           {"workers", std::to_string(workers)},
                           {"max_connections", std::to_string(state_.max_connections)}});

    next_.tls = std::make_shared<tls::ServerContext>();
    publish();
    workers_.emplace(workers, totals_, published_);
    heartbeat_.repeat(1s);
    ticket_rotation_.repeat(ticket_key_life);
    refresh();
}

bool Supervisor::run() {
    loop_.run();
    if (gate_.phase() == Phase::gave_up) {
        log::error("giving up: never ready",
                   {{"after", duration_text(next_.settings->give_up_after.value_or(0ms))},
                    {"reason", join(unmet_lines(state_, Paths::shown), "; ")}});
        return false;
    }
    if (const int64_t open = totals_.usage.connections.value(); open > 0) {
        log::warning("drain-timeout has passed, so connections are cut off",
                     {{"connections", std::to_string(open)}});
    }
    log::info("stopped");
    return true;
}

// Settings and signals

void Supervisor::adopt(std::shared_ptr<const config::Settings> settings, Sites sites) {
    log::set_format(settings->log_format);
    gate_.set_timing({settings->drain_delay, settings->drain_timeout, settings->give_up_after});
    next_.capacity =
        overload::Capacity::plan(settings->limits, resources_.memory, resources_.descriptors, next_.workers);
    state_.max_connections = next_.capacity.connections;
    if (settings->limits.connections > state_.max_connections) {
        log::warning("max-connections is lowered to fit the descriptor limit",
                     {{"max_connections", std::to_string(state_.max_connections)},
                      {"descriptors", std::to_string(resources_.descriptors)},
                      {"fix", "raise the limit, as with LimitNOFILE in a systemd unit"}});
    }
    if (next_.listener) size_receive_buffers(*next_.listener);
    state_.sites = std::move(sites);
    next_.names = std::make_shared<proxy::SiteNames>(settings->sites);
    next_.settings = std::move(settings);
}

void Supervisor::begin_reload() {
    if (state_.stopping || is_handed_over_) return;
    reloaded_in_upgrade_ = upgrader_.state() != Upgrader::State::idle;
    systemd_.reloading();
    components_.rescan_files();
    // One read at a time, or signals in quick succession could keep any from ever counting.
    reads_again_ = settings_job_.running();
    if (reads_again_) return;
    settings_job_.start([invocation = invocation_] { return config::load_settings(invocation); },
                        [this](Result<config::Settings> settings) {
                            on_settings_read(std::move(settings));
                            if (reads_again_) begin_reload();
                        });
}

void Supervisor::on_settings_read(Result<config::Settings> settings) {
    const auto relays = [](const config::Settings& each) {
        return each.sites.front().certificate.passthrough;
    };
    if (settings && relays(*settings) != relays(*next_.settings))
        settings = Problem{"needs_restart", "passthrough", "turning it on or off needs a restart",
                           "restart hookgate"};
    if (!settings) {
        refuse_reload(settings.problem());
        if (reload_) reload_->later_refusal = state_.warnings.front();
        refresh();
        return systemd_.reloaded();
    }
    Reasons warnings = keep_fixed_settings(*settings, *next_.settings);
    Sites sites = components_.sites(*settings, state_.sites);
    reload_ = {std::make_shared<const config::Settings>(std::move(*settings)), std::move(sites),
               std::move(warnings)};
    refresh();
}

/// The old sites serve until every new one knows its state, so that a reload closes nothing by itself.
void Supervisor::finish_reload_when_checked() {
    if (!reload_) return;
    for (const std::shared_ptr<SiteController>& site : reload_->sites) site->refresh();
    if (!std::all_of(reload_->sites.begin(), reload_->sites.end(),
                     [](const auto& site) { return site->checked(); }))
        return;

    apply_or_refuse(*reload_);
    if (reload_->later_refusal) state_.warnings.push_back(*reload_->later_refusal);
    reload_.reset();
    systemd_.reloaded();
}

void Supervisor::apply_or_refuse(Reload& reload) {
    for (const std::shared_ptr<SiteController>& site : reload.sites) {
        if (const std::optional<Reason> regression = site->regression()) {
            Problem problem = regression->problem;
            problem.where = "site " + site->settings().label +
                            " would stop serving: " + std::string(regression->condition) + ": " +
                            problem.where;
            problem.fix += "; then reload again";
            return refuse_reload(problem);
        }
    }
    adopt(std::move(reload.settings), std::move(reload.sites));
    state_.warnings = std::move(reload.warnings);
    ++state_.reloads_applied;
    log::info("settings reloaded", {{"sites", std::to_string(state_.sites.size())}});
    for (const Reason& warning : state_.warnings) {
        log::warning("a changed setting needs a restart", {{"setting", warning.problem.where}});
    }
}

void Supervisor::refuse_reload(const Problem& problem) {
    ++state_.reloads_refused;
    state_.warnings = {{"settings", problem}};
    // The reason may quote any value in the file.
    state_.warnings.front().problem.why_without_paths = "the reload was refused";
    log::error("settings refused, so the running ones stand", {{"reason", problem.text()}});
}

void Supervisor::stop(bool at_once) {
    if (!std::exchange(state_.stopping, true)) {
        log::info("stopping", {{"signal", at_once ? "SIGINT" : "SIGTERM"}});
        systemd_.stopping();
    }
    upgrader_.cancel("this process was told to stop");
    gate_.stop(at_once, loop_.now());
    refresh();
}

// Upgrading in place

void Supervisor::take_ports(Predecessor::Ports ports) {
    log::info("took over the ports");
    probes_.listen(std::move(ports.probes));
    if (ports.listener) {
        size_receive_buffers(ports.listener);
        last_listener_ = next_.listener = std::make_shared<const Descriptor>(std::move(ports.listener));
    }
    refresh();
}

void Supervisor::follow_upgrade() {
    systemd_.set_muted(is_handed_over_ || predecessor_.state() != Predecessor::State::none);
    if (predecessor_.state() == Predecessor::State::gone) gate_.stop(true, loop_.now());
    if (predecessor_.state() == Predecessor::State::serving &&
        std::all_of(state_.sites.begin(), state_.sites.end(),
                    [](const auto& site) { return site->checked(); }))
        predecessor_.report(ServiceReport::of(*next_.settings, state_.sites));

    if (upgrader_.state() == Upgrader::State::checking)
        upgrader_.update(ServiceReport::of(*next_.settings, state_.sites), probes_.socket(),
                         next_.listener.get());
    state_.upgrade_problem = upgrader_.problem();
    if (upgrader_.state() != Upgrader::State::taken_over) return;
    if (!is_handed_over_) hand_over();
    // Until systemd knows of the new process, it would ignore that one, and take this one's exit for the
    // service's.
    if (systemd_.has_sent_all()) upgrader_.finish();
}

void Supervisor::hand_over() {
    is_handed_over_ = true;
    log::info("handed over, and draining", {{"new_pid", std::to_string(upgrader_.successor())}});
    systemd_.hand_over(upgrader_.successor());
    // It may have read the file before that change.
    if (reloaded_in_upgrade_) kill(upgrader_.successor(), SIGHUP);
    probes_.listen({});
    next_.listener.reset();
    gate_.hand_over(loop_.now());
}

// From conditions to state

void Supervisor::refresh() {
    for (const std::shared_ptr<SiteController>& site : state_.sites) site->refresh();
    finish_reload_when_checked();
    update_gate();
    // In a handover, both processes must agree on whether there is a port.
    if (upgrader_.state() < Upgrader::State::handing_over &&
        predecessor_.state() != Predecessor::State::serving &&
        predecessor_.state() != Predecessor::State::gone)
        open_or_close_port();
    follow_upgrade();
    update_gate();
    publish();

    // A probe that came just before a handover is answered as the new process would.
    if (!is_handed_over_) {
        state_.ready = gate_.ready();
        state_.listening = next_.listener != nullptr;
    }
    state_.reasons.clear();
    if (state_.stopping)
        state_.reasons.push_back({"stopping", {"stopping", "", "the process was told to stop"}});
    if (listen_problem_) state_.reasons.push_back({"listener", *listen_problem_});
    announce();

    if (gate_.phase() == Phase::stopped || gate_.phase() == Phase::gave_up) return loop_.stop();
    std::optional<Duration> wait;
    if (const std::optional<Instant> change = gate_.next_change()) wait = *change - loop_.now();
    if (listen_problem_) wait = std::min(wait.value_or(listen_retry), listen_retry);
    if (gate_.phase() == Phase::finishing || is_handed_over_)
        wait = is_handed_over_ ? 10 * idle_poll : idle_poll;
    wait ? next_look_.start(*wait) : next_look_.stop();
}

void Supervisor::update_gate() {
    gate::Gate::Facts facts{.all_sites_ready = true,
                            .listening = next_.listener != nullptr,
                            .idle = last_listener_.expired() &&
                                    (!is_handed_over_ || (probes_.is_idle() && systemd_.has_sent_all())) &&
                                    totals_.deliveries_in_flight.value() == 0 &&
                                    totals_.usage.queued_connections.value() == 0 &&
                                    totals_.usage.connections.value() == 0};
    for (const std::shared_ptr<SiteController>& site : state_.sites) {
        facts.any_site_serves = facts.any_site_serves || site->view()->state != gate::SiteState::closed;
        facts.all_sites_ready = facts.all_sites_ready && site->ready();
    }
    gate_.update(facts, loop_.now());
}

void Supervisor::open_or_close_port() {
    listen_problem_.reset();
    if (gate_.wants_port() == (next_.listener != nullptr)) return;
    const config::ListenAddress& address = next_.settings->listen;
    if (!gate_.wants_port()) {
        next_.listener.reset();
        const std::vector<std::string> unmet = unmet_lines({.sites = state_.sites}, Paths::shown);
        closing_ = {loop_.now(), unmet.empty() ? "" : unmet.front()};
        return log::info("port closed", {{"address", address.text()}});
    }

    // Workers may not have let go of the last socket yet.
    next_.listener = last_listener_.lock();
    if (!next_.listener) {
        Result<Descriptor> socket = net::listen_on(address.ip, address.port);
        if (!socket) {
            listen_problem_ = socket.problem();
            return;
        }
        size_receive_buffers(*socket);
        last_listener_ = next_.listener = std::make_shared<const Descriptor>(std::move(*socket));
    }
    log_port_open();
}

void Supervisor::log_port_open() {
    log::info("port open", {{"address", next_.settings->listen.text()},
                            {"shut_for", closing_ ? duration_text(loop_.now() - closing_->first) : ""},
                            {"cause", closing_ ? closing_->second : ""}});
}

/// Connections inherit the size from the port, and so announce it from their first packet on.
void Supervisor::size_receive_buffers(const Descriptor& port) const {
    if (const std::optional<size_t> size = next_.capacity.receive_buffer)
        net::start_receive_buffer(port.get(), *size);
}

void Supervisor::publish() {
    next_.phase = gate_.phase();
    next_.holds_calls = gate_.holds_calls();
    // In an upgrade, the process that has the ports delivers, and neither goes by its settings alone.
    next_.delivers_spooled = gate_.phase() <= Phase::draining && !is_handed_over_ &&
                             predecessor_.state() != Predecessor::State::serving &&
                             predecessor_.state() != Predecessor::State::gone;
    const bool is_alone =
        upgrader_.state() == Upgrader::State::idle && predecessor_.state() == Predecessor::State::none;
    components_.spools().follow(next_.delivers_spooled && is_alone ? next_.settings : nullptr);
    next_.sites.clear();
    for (const std::shared_ptr<SiteController>& site : state_.sites) next_.sites.push_back(site->view());
    if (published_ && *published_ == next_) return;
    published_ = std::make_shared<const proxy::Snapshot>(next_);
    if (workers_) workers_->publish(published_);
}

/// Logs each reason once, however its wording changes while it lasts.
void Supervisor::announce() {
    std::set<std::string> standing;
    std::string first;
    const auto is_new = [&](const std::string& scope, const Problem& problem) {
        // Each route and each webhook has a fault of its own, which only the wording tells apart.
        const std::string& identity = scope.starts_with("degradation ") ? problem.why : problem.code;
        const std::string key = scope + '\n' + problem.where + '\n' + identity;
        return !announced_reasons_.contains(*standing.insert(key).first);
    };
    const auto note = [&](const Reason& reason, const std::string& site) {
        if (reason.problem.code == "pending") return;
        if (first.empty()) first = reason.text();
        if (!is_new(site, reason.problem) || reason.condition == "stopping") return;
        log::warning("not ready",
                     {{"site", site}, {"condition", reason.condition}, {"reason", reason.problem.text()}});
    };
    for (const Reason& reason : state_.reasons) note(reason, "");
    for (const std::shared_ptr<SiteController>& site : state_.sites) {
        const std::string& label = site->settings().label;
        for (const Reason& reason : site->reasons()) note(reason, label);
        for (const Reason& degradation : site->degradations()) {
            if (degradation.problem.code == "pending" || !is_new("degradation " + label, degradation.problem))
                continue;
            log::warning("degraded", {{"site", label},
                                      {"condition", degradation.condition},
                                      {"reason", degradation.problem.text()}});
        }

        const auto earlier = announced_reasons_.lower_bound(label + '\n');
        const bool has_recovered =
            site->ready() && earlier != announced_reasons_.end() && earlier->starts_with(label + '\n');
        if (has_recovered && !state_.ready) log::info("site ready", {{"site", label}});
    }
    announced_reasons_ = std::move(standing);

    if (!std::exchange(announced_ready_, state_.ready) && state_.ready) log::info("ready");
    std::string status = state_.ready ? "ready" : first.empty() ? "starting" : first;
    if (state_.upgrade_problem) status += "; upgrade failed: " + state_.upgrade_problem->text();
    if (!state_.warnings.empty()) status += "; " + state_.warnings.front().text();
    // One broken site must not keep the service, and what is ordered after it, from starting.
    systemd_.show(state_.listening && !state_.stopping, status);
}

}  // namespace hookgate::app
