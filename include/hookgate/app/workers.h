#pragma once

#include <memory>
#include <vector>

#include "hookgate/proxy/snapshot.h"

namespace hookgate::app {

/// The threads that carry calls. The first also accepts, and deals connections out in turn.
class Workers {
public:
    Workers(size_t count, proxy::Totals& totals, const std::shared_ptr<const proxy::Snapshot>& snapshot);
    /// Cuts off whatever is still open.
    ~Workers();
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;

    void publish(const std::shared_ptr<const proxy::Snapshot>& snapshot);

    /// Call once a second.
    void send_heartbeat();
    bool all_responsive() const;

private:
    class Worker;

    std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace hookgate::app
