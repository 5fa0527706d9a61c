#include "hookgate/spool/format.h"

#include <format>

#include "hookgate/base/units.h"

namespace hookgate::spool {
namespace {

constexpr int64_t application_id = 0x686b7370;  // "hksp"
/// Reading every page of a larger file would delay the start. Its damage shows when a page is read.
constexpr int64_t largest_fully_checked = 32 * MiB;

// Times are milliseconds since 1970. The triggers keep the counts, so that no start has to count rows.
constexpr auto schema = R"(
CREATE TABLE queues (
    id INTEGER PRIMARY KEY,
    site TEXT NOT NULL,
    prefix TEXT NOT NULL,
    waiting INTEGER NOT NULL DEFAULT 0,
    parked INTEGER NOT NULL DEFAULT 0,
    UNIQUE (site, prefix)
);
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue INTEGER NOT NULL,
    state TEXT NOT NULL,  -- receiving, waiting, sending, parked or removed
    holder INTEGER NOT NULL,  -- the process that is receiving or sending it
    received INTEGER NOT NULL,
    queued INTEGER NOT NULL,  -- when it was received, or last retried
    size INTEGER NOT NULL,
    method TEXT NOT NULL,
    target TEXT NOT NULL,
    caller TEXT NOT NULL,
    request_id TEXT NOT NULL,
    delivery_id TEXT NOT NULL,
    cause TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT ''
);
CREATE INDEX deliveries_by_state ON deliveries (state, queue);
CREATE INDEX deliveries_by_age ON deliveries (queue, queued) WHERE state = 'waiting';
CREATE TABLE parts (
    delivery INTEGER NOT NULL,
    number INTEGER NOT NULL,  -- 0 is the head, and the body follows
    checksum INTEGER NOT NULL,  -- the first 8 bytes of its SHA-256, big-endian
    bytes BLOB NOT NULL,
    PRIMARY KEY (delivery, number)
);
CREATE TRIGGER count_new AFTER INSERT ON deliveries WHEN new.state = 'waiting' BEGIN
    UPDATE queues SET waiting = waiting + 1 WHERE id = new.queue;
END;
CREATE TRIGGER count_changed AFTER UPDATE OF state, queue ON deliveries BEGIN
    UPDATE queues SET waiting = waiting - (old.state IN ('waiting', 'sending')),
                      parked = parked - (old.state = 'parked') WHERE id = old.queue;
    UPDATE queues SET waiting = waiting + (new.state IN ('waiting', 'sending')),
                      parked = parked + (new.state = 'parked') WHERE id = new.queue;
END;
)";

void check_pages(Sqlite& file) {
    if (file.number("PRAGMA page_count") * file.number("PRAGMA page_size") > largest_fully_checked) return;
    Sqlite::Rows faults = file.query("PRAGMA quick_check(1)");
    if (!faults.next() || faults.bytes(0) == "ok") return;
    const std::string_view fault = faults.bytes(0).substr(faults.bytes(0).find('\n') + 1);
    throw Error{damage(file.path(), std::format("it is damaged ({})", fault))};
}

}  // namespace

bool holds_spool(Sqlite& file) {
    const int64_t id = file.number("PRAGMA application_id");
    const int64_t version = file.number("PRAGMA user_version");
    if (id == 0 && version == 0 && file.number("SELECT count(*) FROM sqlite_master") == 0) return false;
    if (id != application_id || version < 1)
        throw Error{{"spool_damaged", file.path(),
                     "it is another program's database, so hookgate leaves it as it is",
                     "give the spool a folder of its own"}};
    if (version > format_version)
        throw Error{
            {"spool_newer", file.path(),
             std::format("a newer hookgate wrote it, in format {}; this one reads format {}, and leaves "
                         "it as it is",
                         version, format_version),
             "run that newer hookgate, or move the folder aside"}};
    check_pages(file);
    return true;
}

void create_tables(Sqlite& file) {
    // With auto_vacuum, each commit gives freed pages back, so the file is as large as what it holds.
    file.script(std::format(
        "PRAGMA auto_vacuum = FULL; BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {}; {} COMMIT",
        application_id, format_version, schema));
}

}  // namespace hookgate::spool
