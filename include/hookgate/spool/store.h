#pragma once

#include <optional>
#include <vector>

#include "hookgate/spool/database.h"
#include "hookgate/spool/delivery.h"

namespace hookgate::spool {

/// A delivery that this process is receiving or sending. It means nothing once the folder has been opened
/// again, since the file may be another.
struct Claim {
    int64_t id = 0;
    HolderId holder = 0;
    int64_t next_part = 0;

    explicit operator bool() const { return id != 0; }
};

/// The life of a delivery, as the serving process changes it:
///
///     receiving -> waiting <-> sending -> removed
///                     \-> parked <-/
///
/// Only transact() and the functions marked so may be called outside a transaction. Each may throw Error.
class Store {
public:
    /// A piece of a call that is being received.
    struct Piece {
        Summary summary;  ///< Its size is that of the body so far.
        std::string body;
        std::string head;  ///< Only the last piece has it.
        uint64_t to_come;  ///< As far as is known.
        uint64_t max_size;
    };

    struct Next {
        int64_t id;
        Summary summary;
    };

    /// Some of a delivery that is being sent. Both strings are empty if the stored bytes are damaged.
    struct Content {
        Claim claim;
        std::string head;  ///< Only from claim().
        std::string body;
    };

    struct Counts {
        int64_t waiting = 0;
        int64_t parked = 0;
        std::optional<Timestamp> oldest;  ///< When the longest waiting one was queued.

        std::chrono::duration<double> oldest_age() const {
            return oldest ? std::max(timestamp_now() - *oldest, Duration{}) : Duration{};
        }
    };

    struct Target {
        int64_t id;
        std::string target;
    };

    struct QueueName {
        int64_t id;
        std::string site;
        std::string prefix;
    };

    Store(const std::string& folder, Lineage lineage, BacklogFlags& flags)
        : lock_(folder, lineage), database_(folder, Database::IfMissing::create, flags) {}

    Database& database() { return database_; }
    /// Whether either file has been renamed or deleted.
    bool has_moved() const { return database_.has_moved() || lock_.has_moved(); }
    /// As Database::transact(). It then logs each delivery that was parked.
    std::set<int64_t> transact(Sync sync, const std::function<void()>& work);

    /// Adds the queue if it is new.
    int64_t queue_id(const std::string& site, const std::string& prefix);
    /// These two need no transaction.
    std::vector<QueueName> queues();
    Counts counts(int64_t queue);

    // Receiving

    /// `claim` is empty for the first piece. After the last, the delivery waits. The problem is spool_full.
    Result<Claim> write(int64_t queue, Claim claim, const Piece& piece);

    // Sending

    /// The delivery whose turn it is, unless one is being sent.
    std::optional<Next> next(int64_t queue, Duration max_age);
    /// None if it is no longer that delivery's turn. The commit must be synced before a byte is sent.
    std::optional<Content> claim(int64_t queue, int64_t id);
    Content read(Claim claim);

    // Ending a claim

    /// It was delivered, or its caller did not finish it.
    void remove(const Claim& claim);
    /// It provably did not arrive.
    void put_back(const Claim& claim);
    void park(const Claim& claim, Cause cause, const std::string& reason);

    // Upkeep

    void park_waiting(int64_t id, Cause cause, const std::string& reason);
    /// Parks some, and says whether more may be left.
    bool park_expired(int64_t queue, Duration max_age);
    /// Those of the next few waiting deliveries with an id above `after`. It needs no transaction.
    std::vector<Target> some_targets(int64_t queue, int64_t after);
    void move(int64_t id, int64_t to_queue);
    /// The holders that have ended in the middle of a delivery. It needs no transaction.
    std::vector<HolderId> lost_holders();
    void recover_from(HolderId holder);
    /// Whether purge_some() has work. It needs no transaction.
    bool has_removed();

private:
    struct Parking {
        int64_t id;
        Cause cause;
        std::string reason;
        std::string request_id;
        std::string delivery_id;
    };

    Sqlite& sql() { return database_.sql(); }
    bool holds(const Claim& claim);
    int64_t first_waiting(int64_t queue);
    void set_parked(int64_t id, Cause cause, const std::string& reason);
    bool park_all(Sqlite::Rows ids, Cause cause, const std::string& reason);

    FolderLock lock_;
    Database database_;
    std::vector<Parking> parkings_;  ///< Of the running transaction.
};

}  // namespace hookgate::spool
