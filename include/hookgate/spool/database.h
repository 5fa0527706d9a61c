#pragma once

#include <functional>
#include <set>

#include "hookgate/spool/lock_file.h"
#include "hookgate/spool/sqlite.h"

namespace hookgate::spool {

/// Whether a commit waits for the disk. One that does not survives the process, but not a power cut.
enum class Sync { no, yes };

/// `spool.db`: its transactions, and its use of the disk. Every function may throw Error.
class Database {
public:
    enum class IfMissing { create, fail };

    /// `flags` must outlive it. With IfMissing::fail, the problem's code is spool_missing.
    Database(const std::string& folder, IfMissing if_missing, BacklogFlags& flags);
    ~Database();
    Database(const Database&) = delete;
    Database& operator=(const Database&) = delete;

    static std::string path_in(const std::string& folder) { return folder + "/spool.db"; }
    /// Damage that a start would not find is noted here, so that nobody writes to the file again.
    static std::string damage_note_in(const std::string& folder) { return folder + "/spool.db-damaged"; }

    Sqlite& sql() { return sql_; }

    /// Commits all that `work` does, or nothing. Returns the queues that have changed.
    std::set<int64_t> transact(Sync sync, const std::function<void()>& work);
    /// Counts the queue as changed by the running transaction.
    void touch(int64_t queue) { touched_.insert(queue); }

    /// The file's size, with what the log and the running transaction will add to it.
    uint64_t size() { return sql_.number("PRAGMA page_count") * page_size_; }
    /// Takes the disk space for a file of that size now. A log that could not be copied into the file would
    /// keep even deliveries, which free space, from being recorded.
    void reserve(uint64_t size);

    /// Copies the log into the file, so that the log's space can be used again. False if a reader is in the
    /// way.
    bool restart_log();
    /// The same, and then empties the log, so that no removed body is left in it.
    bool empty_log();

    /// Whether another process has committed since the last call.
    bool has_changed_elsewhere();
    /// Whether the file has been renamed or deleted.
    bool has_moved() const;
    /// Says whether closing it may copy the log into the file.
    void set_writes_on_close(bool writes);

private:
    void wait_for_locks(bool waits);
    bool checkpoint(int mode);
    void reserve_log();
    void publish_backlogs();

    std::string folder_;
    /// Closing any descriptor of the file drops SQLite's locks on it, so this one is closed last.
    Descriptor file_;
    Sqlite sql_;
    BacklogFlags& flags_;
    std::set<int64_t> touched_;
    int64_t page_size_ = 0;
    int64_t data_version_ = 0;
    uint64_t reserved_ = 0;  ///< A checkpoint gives it back, so it holds for one transaction.
    Sync sync_ = Sync::yes;
};

}  // namespace hookgate::spool
