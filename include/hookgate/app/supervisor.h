#pragma once

#include <memory>
#include <optional>
#include <set>

#include "hookgate/app/predecessor.h"
#include "hookgate/app/probes.h"
#include "hookgate/app/report.h"
#include "hookgate/app/resources.h"
#include "hookgate/app/systemd.h"
#include "hookgate/app/upgrader.h"
#include "hookgate/app/workers.h"
#include "hookgate/config/command_line.h"

namespace hookgate::app {

/// The main thread. It follows the conditions, opens and closes the port, and tells workers, probes, the log
/// and systemd the one state that results. It carries no calls, so it answers however busy they are.
class Supervisor {
public:
    /// It is given either the probe port, or the channel to a predecessor who has that.
    Supervisor(config::Invocation invocation, config::Settings settings, const Resources& resources,
               Descriptor probe_socket, Descriptor predecessor);

    /// Serves until stopped. False if it gave up.
    bool run();

private:
    struct Reload {
        std::shared_ptr<const config::Settings> settings;
        Sites sites;
        Reasons warnings;
        std::optional<Reason> later_refusal;  ///< Of a file that was read while this one was being checked.
    };

    void adopt(std::shared_ptr<const config::Settings> settings, Sites sites);
    void begin_reload();
    void on_settings_read(Result<config::Settings> settings);
    void finish_reload_when_checked();
    void apply_or_refuse(Reload& reload);
    void refuse_reload(const Problem& problem);
    void stop(bool at_once);

    void take_ports(Predecessor::Ports ports);
    void follow_upgrade();
    void hand_over();

    void refresh();
    void update_gate();
    void open_or_close_port();
    void log_port_open();
    void size_receive_buffers(const Descriptor& port) const;
    void publish();
    void announce();

    net::Loop loop_;
    config::Invocation invocation_;
    Resources resources_;
    proxy::Totals totals_;
    ComponentCache components_;
    gate::Gate gate_;
    State state_;
    std::optional<Reload> reload_;
    bool reads_again_ = false;
    bool reloaded_in_upgrade_ = false;
    bool is_handed_over_ = false;

    proxy::Snapshot next_;
    std::shared_ptr<const proxy::Snapshot> published_;
    std::weak_ptr<const Descriptor> last_listener_;
    std::optional<Problem> listen_problem_;
    std::optional<std::pair<Instant, std::string>> closing_;  ///< When the port last closed, and why.
    std::set<std::string> announced_reasons_;
    bool announced_ready_ = false;

    std::optional<Workers> workers_;
    ProbeServer probes_;
    Systemd systemd_;
    Predecessor predecessor_;
    Upgrader upgrader_;
    net::Job settings_job_;
    net::Timer next_look_;
    net::Timer heartbeat_;
    net::Timer ticket_rotation_;
    net::Signal on_terminate_;
    net::Signal on_interrupt_;
    net::Signal on_hangup_;
    net::Signal on_upgrade_;
};

}  // namespace hookgate::app
