#pragma once

#include <memory>
#include <optional>

#include "hookgate/certs/bundle_reloader.h"
#include "hookgate/net/resolver.h"
#include "hookgate/upstream/fetch.h"
#include "hookgate/upstream/views.h"

namespace hookgate::upstream {

/// Follows one server, on the supervisor's loop: whether it accepts connections, whether it is still the same
/// process, and whether it is frozen. It sends no request. Its probe is a connection that it closes at once,
/// and a server that is running closes its own side in turn.
class Endpoint {
public:
    class Watcher : public Link {
    public:
        virtual void on_endpoint_change() = 0;

    protected:
        ~Watcher() = default;
    };

    enum class State { unknown, accepting, refusing };

    /// Backends for which this is equal share an endpoint.
    static config::Backend address_of(const config::Backend& backend);

    /// `trust` is null unless the server is verified. `wake` must lead to attend(), from any thread.
    Endpoint(net::Loop& loop, const net::ListenerLookup& listeners, config::Backend address,
             std::shared_ptr<certs::BundleReloader> trust, net::Callback wake);

    /// Acts on workers' requests and on changes of trust.
    void attend();

    /// For `hookgate check`, whose exit would cut a repeated probe short in mid-handshake.
    void never_repeat() { repeats_ = false; }

    // For `passthrough`.
    /// The name that callers send, by which the server may choose its certificate.
    void set_server_name(const std::string& name);
    /// While a new certificate is awaited, it probes as often as while the server is down.
    void await_certificate(bool awaits);

    /// Until the watcher unlinks itself.
    void add(Watcher& watcher) { watchers_.push_back(watcher); }

    // For those who send requests to the server. Each may call the watchers.
    /// Begins a new generation if the kernel shows that the server has restarted.
    void look_for_restart();
    void on_answer();
    void on_timeout();
    /// No connection could be made.
    void on_refusal(const Failure& failure);

    State state() const { return state_; }
    /// Whether lasting silence shows the server to be frozen or overloaded.
    bool silent() const { return silence_.lasting(); }
    /// Whether this generation of the server has ever answered.
    bool has_answered() const { return has_answered_; }
    /// What the last probe found wrong.
    const std::optional<Problem>& problem() const { return problem_; }
    Problem explain(const Failure& failure) const;
    const std::shared_ptr<const EndpointView>& view() const { return view_; }
    const certs::BundleReloader* trust() const { return trust_.get(); }

private:
    void make_unverified_context();
    void on_time();
    void probe();
    void probe_afresh();
    void on_connected();
    void on_probe_end(const Fetch::Reply& reply);
    void refuse(Problem problem);
    void begin_generation();
    void schedule();
    void publish();

    net::Loop& loop_;
    const net::ListenerLookup& listeners_;
    config::Backend address_;
    std::shared_ptr<certs::BundleReloader> trust_;
    certs::SharedBundle bundle_in_use_;
    List<Watcher> watchers_;
    net::Resolver resolver_;
    net::Timer next_probe_;
    net::Owned<Fetch> probe_;
    /// Begun under an earlier TLS context. It runs on unheeded, since a server logs a handshake that is cut
    /// short.
    net::Owned<Fetch> outdated_probe_;
    bool connecting_ = false;
    bool repeats_ = true;

    State state_ = State::unknown;
    std::optional<Problem> problem_;
    gate::Silence silence_;
    unsigned timeouts_in_a_row_ = 0;
    bool has_answered_ = false;
    Instant probe_began_ = Instant::min();
    bool awaits_certificate_ = false;
    Instant waiting_since_;   ///< For the server, or for its certificate.
    uint64_t requested_ = 0;  ///< The last sequence number from a worker.
    uint64_t probing_ = 0;    ///< The last one that came before the latest probe began.
    EndpointView next_view_;
    std::shared_ptr<const EndpointView> view_;
};

}  // namespace hookgate::upstream
