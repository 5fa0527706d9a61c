#pragma once

#include <optional>
#include <vector>

#include "hookgate/spool/database.h"
#include "hookgate/spool/delivery.h"

namespace hookgate::spool {

/// A spool as the commands see it, whether or not a process is serving with it. Each function may throw
/// Error.
class Inspector {
public:
    struct Entry {
        int64_t id;
        std::string site;
        std::string prefix;
        std::string state;  ///< "waiting", "sending" or "parked"
        std::string cause;  ///< Empty unless it is parked.
        std::string reason;
        Summary summary;
    };

    explicit Inspector(const std::string& folder) : database_(folder, Database::IfMissing::fail, flags_) {}

    /// The next few entries with an id above `after`, oldest first. A long read would keep the log from being
    /// emptied.
    std::vector<Entry> list(int64_t after);
    std::optional<Entry> find(int64_t id);
    /// How many wait, and how many are parked.
    std::pair<int64_t, int64_t> totals();
    /// None past the last part, or if it is damaged.
    std::optional<std::string> part(int64_t id, int64_t number);

    /// These two return the ids that they changed. The first takes only parked deliveries, and moves them to
    /// `site` unless that is empty. The second takes none that is being sent.
    std::vector<int64_t> retry(const std::vector<int64_t>& ids, const std::string& site);
    std::vector<int64_t> drop(const std::vector<int64_t>& ids);

private:
    std::vector<Entry> select(int64_t first, int64_t last);
    void transact(Sync sync, const std::function<void()>& work);

    BacklogFlags flags_;
    Database database_;
};

}  // namespace hookgate::spool
