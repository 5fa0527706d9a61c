#include "hookgate/spool/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <thread>

#include "hookgate/base/text.h"
#include "hookgate/spool/format.h"

namespace hookgate::spool {
namespace {

constexpr mode_t owner_only = S_IRUSR | S_IWUSR;
/// Enough for any one transaction that delivers, parks or removes.
constexpr off_t reserve_for_log = 1 * MiB;
constexpr uint64_t reserve_step = 256 * KiB;
constexpr Duration longest_wait_for_lock{10'000};

constexpr auto connection_settings = R"(
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 8388608;
PRAGMA secure_delete = FAST;
PRAGMA temp_store = MEMORY;
)";

off_t size_of(const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

Problem no_spool(const std::string& folder) {
    return {"spool_missing", folder, "there is no spool here", "name the folder that hookgate serves with"};
}

Descriptor open_database_file(const std::string& folder, Database::IfMissing if_missing) {
    const std::string path = Database::path_in(folder);
    if (const Result<std::string> note = read_file(Database::damage_note_in(folder), 4 * KiB))
        throw Error{damage(path, std::string(trim(*note)))};
    // SQLite would delete such a log.
    if (size_of(path) == 0 && size_of(path + "-wal") > 0)
        throw Error{damage(path + "-wal", "it is the log of a spool.db that is missing or empty")};
    const int creates = if_missing == Database::IfMissing::create ? O_CREAT : 0;
    Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | creates, owner_only));
    if (!file) throw Error{errno == ENOENT ? no_spool(folder) : disk_problem(path, errno)};
    return file;
}

/// SQLite's own handler sleeps ever longer, and would lose to a process that writes all the time.
int wait_a_moment(void* /*unused*/, int tries) {
    std::this_thread::sleep_for(Duration(1));
    return tries < longest_wait_for_lock.count() ? 1 : 0;
}

}  // namespace

Database::Database(const std::string& folder, IfMissing if_missing, BacklogFlags& flags)
    : folder_(folder), file_(open_database_file(folder, if_missing)), sql_(path_in(folder)), flags_(flags) {
    set_writes_on_close(false);
    wait_for_locks(true);
    sql_.script("PRAGMA cache_size = -512");
    if (!holds_spool(sql_)) {
        if (if_missing == IfMissing::fail) throw Error{no_spool(folder)};
        create_tables(sql_);
    }
    sql_.script(connection_settings);
    set_writes_on_close(true);
    page_size_ = sql_.number("PRAGMA page_size");
    has_changed_elsewhere();

    // The kubelet opens a volume's files to its fsGroup at each mount.
    for (const char* const name : {"/spool.db", "/spool.db-wal", "/spool.db-shm", "/spool.lock"})
        chmod((folder + name).c_str(), owner_only);
    reserve_log();
    flags_.attach(folder);
    sqlite3_update_hook(
        sql_.handle(),
        [](void* self, int /*change*/, const char* /*database*/, const char* table, sqlite3_int64 row) {
            if (std::strcmp(table, "queues") == 0) static_cast<Database*>(self)->touch(row);
        },
        this);
}

Database::~Database() {
    if (sql_.damage_found().empty()) return;
    set_writes_on_close(false);
    const Descriptor note(
        open(damage_note_in(folder_).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, owner_only));
    // A command that root runs must leave a note that the proxy can read.
    struct stat owner{};
    if (note && fstat(file_.get(), &owner) == 0 &&
        (geteuid() != 0 || fchown(note.get(), owner.st_uid, owner.st_gid) == 0))
        dprintf(note.get(), "%s\n", sql_.damage_found().c_str());
}

void Database::wait_for_locks(bool waits) {
    sqlite3_busy_handler(sql_.handle(), waits ? wait_a_moment : nullptr, nullptr);
}

void Database::set_writes_on_close(bool writes) {
    sqlite3_db_config(sql_.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, writes ? 0 : 1, nullptr);
}

// Transactions

std::set<int64_t> Database::transact(Sync sync, const std::function<void()>& work) {
    if (sync != sync_)
        sql_.script(sync == Sync::yes ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    sync_ = sync;
    reserved_ = 0;
    try {
        sql_.change("BEGIN IMMEDIATE");
        work();
        publish_backlogs();
        sql_.change("COMMIT");
    } catch (const Error&) {
        // The queues stay touched, so that the next transaction puts their flags right.
        sqlite3_exec(sql_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
    return std::exchange(touched_, {});
}

void Database::publish_backlogs() {
    for (const int64_t queue : touched_) {
        flags_.of(queue) =
            sql_.number(
                "SELECT EXISTS (SELECT 1 FROM deliveries WHERE state = 'waiting' AND queue = ?1) "
                "OR EXISTS (SELECT 1 FROM deliveries WHERE state = 'sending' AND queue = ?1)",
                queue) != 0;
    }
}

bool Database::has_changed_elsewhere() {
    const int64_t before = std::exchange(data_version_, sql_.number("PRAGMA data_version"));
    return data_version_ != before;
}

bool Database::has_moved() const {
    int moved = 0;
    sqlite3_file_control(sql_.handle(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved != 0;
}

// Disk space

void Database::reserve(uint64_t size) {
    if (size <= reserved_) return;
    const uint64_t wanted = size + reserve_step;
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && wanted > limit.rlim_cur)
        throw Error{disk_problem(sql_.path(), EFBIG)};
    struct stat status{};
    fstat(file_.get(), &status);
    const off_t missing = static_cast<off_t>(wanted) - status.st_size;
    if (missing > 0 && fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, status.st_size, missing) != 0 &&
        errno != EOPNOTSUPP)
        throw Error{disk_problem(sql_.path(), errno)};
    reserved_ = wanted;
}

/// The blocks lie past the log's end, where nothing else that fills the disk can take them.
void Database::reserve_log() {
    const Descriptor log(open((sql_.path() + "-wal").c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (log) fallocate(log.get(), FALLOC_FL_KEEP_SIZE, 0, reserve_for_log);
}

bool Database::checkpoint(int mode) {
    wait_for_locks(false);
    const int code = sqlite3_wal_checkpoint_v2(sql_.handle(), "main", mode, nullptr, nullptr);
    wait_for_locks(true);
    if (code != SQLITE_BUSY) sql_.check(code);
    return code == SQLITE_OK;
}

bool Database::restart_log() {
    return checkpoint(SQLITE_CHECKPOINT_RESTART);
}

bool Database::empty_log() {
    if (!checkpoint(SQLITE_CHECKPOINT_TRUNCATE)) return false;
    reserve_log();
    sqlite3_db_release_memory(sql_.handle());
    return true;
}

}  // namespace hookgate::spool
