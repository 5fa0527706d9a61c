#include "hookgate/app/workers.h"

#include <mutex>
#include <thread>

#include "hookgate/base/memory.h"
#include "hookgate/downstream/acceptor.h"
#include "hookgate/downstream/server.h"
#include "hookgate/proxy/deliverer.h"

namespace hookgate::app {
namespace {

/// Generous, since a pod that is starved of CPU is slow but not stuck.
constexpr int most_missed_heartbeats = 15;

}  // namespace

class Workers::Worker {
public:
    using Team = std::vector<std::unique_ptr<Worker>>;

    /// Only the first of the team accepts, and delivers from spools.
    Worker(proxy::Totals& totals, std::shared_ptr<const proxy::Snapshot> snapshot, const Team& team)
        : team_(team),
          index_(team.size()),
          context_(loop_, totals, std::move(snapshot)),
          server_(context_),
          deliverers_(context_),
          acceptor_(loop_, context_.overload,
                    [this](Descriptor socket, const Ip& peer) { deal(std::move(socket), peer); }),
          wakeup_(loop_, [this] { read_inbox(); }),
          thread_([this] {
              const memory::Cache cache;
              loop_.run();
          }) {
        pthread_setname_np(thread_.native_handle(), "worker");
    }

    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    void stop() {
        post([](Inbox& inbox) { inbox.stop = true; });
        thread_.join();
    }

    void show(std::shared_ptr<const proxy::Snapshot> snapshot) {
        post([&](Inbox& inbox) { inbox.snapshot = std::move(snapshot); });
    }

    void send_heartbeat() {
        ++missed_heartbeats_;
        wakeup_.wake();
    }

    bool is_responsive() const { return missed_heartbeats_ <= most_missed_heartbeats; }

private:
    struct Arrival {
        Descriptor socket;
        Ip peer;
    };

    struct Inbox {
        std::shared_ptr<const proxy::Snapshot> snapshot;
        std::vector<Arrival> arrivals;
        bool stop = false;
    };

    template <class Change>
    void post(const Change& change) {
        const std::lock_guard lock(mutex_);
        change(inbox_);
        wakeup_.wake();
    }

    void read_inbox() {
        if (missed_heartbeats_.exchange(0) > 0) {
            memory::tidy();
            deliverers_.drop_finished();
        }
        Inbox inbox;
        {
            const std::lock_guard lock(mutex_);
            std::swap(inbox, inbox_);
        }
        if (inbox.snapshot) apply(std::move(inbox.snapshot));
        for (Arrival& arrival : inbox.arrivals) server_.adopt(std::move(arrival.socket), arrival.peer);
        if (inbox.stop) loop_.stop();
    }

    void apply(std::shared_ptr<const proxy::Snapshot> snapshot) {
        context_.apply(std::move(snapshot));
        server_.on_snapshot();
        if (index_ != 0) return;
        deliverers_.follow();
        acceptor_.set_port(context_.snapshot().listener);
    }

    void deal(Descriptor socket, const Ip& peer) {
        const size_t turn = dealt_++ % team_.size();
        if (turn == index_) return server_.adopt(std::move(socket), peer);
        team_[turn]->post([&](Inbox& inbox) { inbox.arrivals.push_back({std::move(socket), peer}); });
    }

    const Team& team_;
    size_t index_;
    net::Loop loop_;
    proxy::Context context_;
    downstream::Server server_;
    proxy::Deliverers deliverers_;
    downstream::Acceptor acceptor_;
    size_t dealt_ = 0;

    std::atomic<int> missed_heartbeats_ = 0;
    std::mutex mutex_;
    Inbox inbox_;
    net::Wakeup wakeup_;
    std::thread thread_;
};

Workers::Workers(size_t count, proxy::Totals& totals,
                 const std::shared_ptr<const proxy::Snapshot>& snapshot) {
    ensure(!snapshot->listener, "workers to start before the port opens");
    for (size_t index = 0; index < count; ++index) {
        workers_.push_back(std::make_unique<Worker>(totals, snapshot, workers_));
    }
}

Workers::~Workers() {
    // All stop before any is destroyed, since they post to each other.
    for (const std::unique_ptr<Worker>& worker : workers_) worker->stop();
}

void Workers::publish(const std::shared_ptr<const proxy::Snapshot>& snapshot) {
    // The first worker hears last, so that none is dealt a connection before it knows the certificate.
    for (size_t index = workers_.size(); index-- > 0;) workers_[index]->show(snapshot);
}

void Workers::send_heartbeat() {
    for (const std::unique_ptr<Worker>& worker : workers_) worker->send_heartbeat();
}

bool Workers::all_responsive() const {
    return std::all_of(workers_.begin(), workers_.end(),
                       [](const auto& worker) { return worker->is_responsive(); });
}

}  // namespace hookgate::app
