#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "hookgate/base/file.h"

/// What processes on one spool folder share outside the database.
namespace hookgate::spool {

/// The same number in a process and in those that replace it by upgrades in place. Only they may share a
/// folder.
using Lineage = uint32_t;
/// Names one opening of a folder by one process. Its lineage is in the upper bits.
using HolderId = int64_t;

/// A lock on one byte of `spool.lock`, at the offset that is its id. The kernel drops it when the process
/// ends, however that happens, so others can tell whether a delivery's holder still runs.
class FolderLock {
public:
    /// Makes the folder if it is missing. Throws Error: spool_in_use if another lineage has it.
    FolderLock(const std::string& folder, Lineage lineage);

    HolderId id() const { return id_; }
    bool is_alive(HolderId other) const { return other == id_ || is_locked(other, 1); }
    bool has_moved() const;

private:
    bool is_locked(int64_t start, int64_t length) const;

    std::string path_;
    Descriptor file_;
    HolderId id_;
};

/// For each queue, whether a delivery waits in it. The flags are the content of `spool.lock`, mapped into
/// memory, so that a call never overtakes one that another process has just answered with 202.
/// They are written only under the database's write lock.
class BacklogFlags {
public:
    BacklogFlags();
    ~BacklogFlags();
    BacklogFlags(const BacklogFlags&) = delete;
    BacklogFlags& operator=(const BacklogFlags&) = delete;

    /// Shares them through the folder's lock file, if it has one. Their address stays the same.
    void attach(const std::string& folder);

    std::atomic<bool>& of(int64_t queue) const { return flags_[queue % count]; }

    static constexpr int64_t count = 65'536;

private:
    std::atomic<bool>* flags_;
};

}  // namespace hookgate::spool
