#include "hookgate/spool/store.h"

#include <format>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/spool/parts.h"

namespace hookgate::spool {
namespace {

constexpr size_t most_read_at_once = 128 * KiB;
constexpr int64_t most_changed_at_once = 100;
/// For each cause, in a minute.
constexpr uint64_t most_parkings_logged = 50;

int64_t milliseconds(Timestamp time) {
    return time.time_since_epoch().count();
}

Problem reopened(const std::string& path) {
    return {"spool_failing", path, "the file was replaced in the middle of a call", "send the call again"};
}

}  // namespace

std::set<int64_t> Store::transact(Sync sync, const std::function<void()>& work) {
    parkings_.clear();
    std::set<int64_t> touched = database_.transact(sync, work);
    for (const Parking& parking : parkings_) {
        log::repeating(name(parking.cause), "a delivery was parked",
                       {{"spooled", std::to_string(parking.id)},
                        {"id", parking.request_id},
                        {"delivery", parking.delivery_id},
                        {"cause", name(parking.cause)},
                        {"reason", parking.reason}},
                       most_parkings_logged);
    }
    return touched;
}

// Queues

int64_t Store::queue_id(const std::string& site, const std::string& prefix) {
    sql().change("INSERT OR IGNORE INTO queues (site, prefix) VALUES (?, ?)", site, prefix);
    const int64_t id = sql().number("SELECT id FROM queues WHERE site = ? AND prefix = ?", site, prefix);
    database_.touch(id);
    return id;
}

std::vector<Store::QueueName> Store::queues() {
    std::vector<QueueName> names;
    for (Sqlite::Rows rows = sql().query("SELECT id, site, prefix FROM queues"); rows.next();)
        names.push_back({rows.number(0), rows.text(1), rows.text(2)});
    return names;
}

Store::Counts Store::counts(int64_t queue) {
    Sqlite::Rows row = sql().query(
        "SELECT waiting, parked, (SELECT min(queued) FROM deliveries INDEXED BY deliveries_by_age "
        "WHERE state = 'waiting' AND queue = ?1) FROM queues WHERE id = ?1",
        queue);
    if (!row.next()) return {};
    const Timestamp oldest{Duration(row.number(2))};
    return {row.number(0), row.number(1), oldest != Timestamp() ? std::optional(oldest) : std::nullopt};
}

bool Store::holds(const Claim& claim) {
    return claim.holder == lock_.id();
}

// Receiving

Result<Claim> Store::write(int64_t queue, Claim claim, const Piece& piece) {
    if (queue == 0 || (claim && !holds(claim))) return reopened(sql().path());
    const uint64_t size = database_.size();
    const uint64_t bytes = piece.body.size() + piece.head.size();
    if (size + bytes + piece.to_come > piece.max_size)
        return Problem{"spool_full", sql().path(),
                       std::format("a call did not fit in spool-max-size, {}", size_text(piece.max_size)),
                       "bring the receiver back, drop parked deliveries, or raise spool-max-size"};
    database_.reserve(size + 2 * bytes);

    const Summary& summary = piece.summary;
    const std::string_view state = piece.head.empty() ? "receiving" : "waiting";
    const auto body_size = static_cast<int64_t>(summary.size);
    const int64_t received = milliseconds(summary.received);
    if (!claim) {
        sql().change(
            "INSERT INTO deliveries (queue, state, holder, received, queued, size, method, target, caller, "
            "request_id, delivery_id) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            queue, state, lock_.id(), received, milliseconds(timestamp_now()), body_size, summary.method,
            summary.target, summary.caller, summary.request_id, summary.delivery_id);
        claim = {sql().number("SELECT last_insert_rowid()"), lock_.id(), first_body_part};
    } else if (!piece.head.empty()) {
        sql().change("UPDATE deliveries SET state = 'waiting', size = ?, queued = ? WHERE id = ?", body_size,
                     milliseconds(timestamp_now()), claim.id);
    }
    if (!piece.head.empty()) write_head(sql(), claim.id, piece.head);
    claim.next_part = write_body(sql(), claim.id, claim.next_part, piece.body);
    return claim;
}

// Sending

/// 0 if none waits, or if one is being sent.
int64_t Store::first_waiting(int64_t queue) {
    if (sql().number("SELECT id FROM deliveries WHERE state = 'sending' AND queue = ?", queue) != 0) return 0;
    return sql().number(
        "SELECT id FROM deliveries INDEXED BY deliveries_by_state WHERE state = 'waiting' AND queue = ? "
        "ORDER BY id LIMIT 1",
        queue);
}

std::optional<Store::Next> Store::next(int64_t queue, Duration max_age) {
    if (park_expired(queue, max_age)) return std::nullopt;
    const int64_t id = first_waiting(queue);
    Sqlite::Rows row = sql().query(
        "SELECT method, target, caller, request_id, delivery_id, size, received FROM deliveries WHERE id = ?",
        id);
    if (!row.next()) return std::nullopt;
    return Next{id,
                {row.text(0), row.text(1), row.text(2), row.text(3), row.text(4),
                 static_cast<uint64_t>(row.number(5)), Timestamp(Duration(row.number(6)))}};
}

std::optional<Store::Content> Store::claim(int64_t queue, int64_t id) {
    if (first_waiting(queue) != id) return std::nullopt;
    sql().change("UPDATE deliveries SET state = 'sending', holder = ? WHERE id = ?", lock_.id(), id);
    Content content = read({id, lock_.id(), first_body_part});
    content.head = read_part(sql(), id, head_part).value_or("");
    return content;
}

Store::Content Store::read(Claim claim) {
    if (!holds(claim)) throw Error{reopened(sql().path())};
    std::string body;
    while (body.size() < most_read_at_once) {
        const std::optional<std::string> part = read_part(sql(), claim.id, claim.next_part);
        if (!part) break;
        body += *part;
        ++claim.next_part;
    }
    return {claim, "", std::move(body)};
}

// Ending a claim

void Store::remove(const Claim& claim) {
    if (!holds(claim)) return;
    sql().change("UPDATE deliveries SET state = 'removed' WHERE id = ?", claim.id);
    purge_some(sql());
}

void Store::put_back(const Claim& claim) {
    if (holds(claim)) sql().change("UPDATE deliveries SET state = 'waiting' WHERE id = ?", claim.id);
}

void Store::park(const Claim& claim, Cause cause, const std::string& reason) {
    if (holds(claim)) set_parked(claim.id, cause, reason);
}

void Store::set_parked(int64_t id, Cause cause, const std::string& reason) {
    sql().change("UPDATE deliveries SET state = 'parked', cause = ?, reason = ? WHERE id = ?", name(cause),
                 reason, id);
    Sqlite::Rows row = sql().query("SELECT request_id, delivery_id FROM deliveries WHERE id = ?", id);
    if (row.next()) parkings_.push_back({id, cause, reason, row.text(0), row.text(1)});
}

// Upkeep

bool Store::park_all(Sqlite::Rows ids, Cause cause, const std::string& reason) {
    std::vector<int64_t> found;
    while (ids.next()) found.push_back(ids.number(0));
    for (const int64_t id : found) set_parked(id, cause, reason);
    return std::ssize(found) >= most_changed_at_once;
}

void Store::park_waiting(int64_t id, Cause cause, const std::string& reason) {
    park_all(sql().query("SELECT id FROM deliveries WHERE state = 'waiting' AND id = ?", id), cause, reason);
}

bool Store::park_expired(int64_t queue, Duration max_age) {
    return park_all(sql().query("SELECT id FROM deliveries INDEXED BY deliveries_by_age "
                                "WHERE state = 'waiting' AND queue = ? AND queued < ? LIMIT ?",
                                queue, milliseconds(timestamp_now() - max_age), most_changed_at_once),
                    Cause::expired, "it waited longer than spool-max-age, " + duration_text(max_age));
}

std::vector<Store::Target> Store::some_targets(int64_t queue, int64_t after) {
    std::vector<Target> targets;
    for (Sqlite::Rows rows =
             sql().query("SELECT id, target FROM deliveries INDEXED BY deliveries_by_state "
                         "WHERE state = 'waiting' AND queue = ? AND id > ? ORDER BY id LIMIT ?",
                         queue, after, most_changed_at_once);
         rows.next();)
        targets.push_back({rows.number(0), rows.text(1)});
    return targets;
}

void Store::move(int64_t id, int64_t to_queue) {
    sql().change("UPDATE deliveries SET queue = ? WHERE id = ? AND state = 'waiting'", to_queue, id);
}

std::vector<HolderId> Store::lost_holders() {
    std::vector<HolderId> lost;
    for (Sqlite::Rows holders =
             sql().query("SELECT DISTINCT holder FROM deliveries WHERE state IN ('receiving', 'sending')");
         holders.next();) {
        if (!lock_.is_alive(holders.number(0))) lost.push_back(holders.number(0));
    }
    return lost;
}

void Store::recover_from(HolderId holder) {
    // Their callers got no 202.
    sql().change("UPDATE deliveries SET state = 'removed' WHERE state = 'receiving' AND holder = ?", holder);
    park_all(sql().query("SELECT id FROM deliveries WHERE state = 'sending' AND holder = ?", holder),
             Cause::interrupted, "hookgate ended while sending it, and the receiver may have acted on it");
}

bool Store::has_removed() {
    return sql().number("SELECT id FROM deliveries WHERE state = 'removed' LIMIT 1") != 0;
}

}  // namespace hookgate::spool
