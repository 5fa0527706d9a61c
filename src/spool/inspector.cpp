#include "hookgate/spool/inspector.h"

#include "hookgate/spool/parts.h"

namespace hookgate::spool {

std::vector<Inspector::Entry> Inspector::select(int64_t first, int64_t last) {
    // The plus keeps SQLite from choosing the index on state, which would sort the whole spool for each page.
    Sqlite::Rows rows = database_.sql().query(
        "SELECT d.id, site, prefix, state, cause, reason, "
        "method, target, caller, request_id, delivery_id, size, received "
        "FROM deliveries d LEFT JOIN queues q ON q.id = queue "
        "WHERE d.id BETWEEN ? AND ? AND +state IN ('waiting', 'sending', 'parked') ORDER BY d.id LIMIT 100",
        first, last);
    std::vector<Entry> entries;
    while (rows.next()) {
        entries.push_back({rows.number(0),
                           rows.text(1),
                           rows.text(2),
                           rows.text(3),
                           rows.text(4),
                           rows.text(5),
                           {rows.text(6), rows.text(7), rows.text(8), rows.text(9), rows.text(10),
                            static_cast<uint64_t>(rows.number(11)), Timestamp(Duration(rows.number(12)))}});
    }
    return entries;
}

std::vector<Inspector::Entry> Inspector::list(int64_t after) {
    return select(after + 1, INT64_MAX);
}

std::optional<Inspector::Entry> Inspector::find(int64_t id) {
    const std::vector<Entry> entries = select(id, id);
    return entries.empty() ? std::nullopt : std::optional(entries.front());
}

std::pair<int64_t, int64_t> Inspector::totals() {
    Sqlite::Rows row = database_.sql().query("SELECT total(waiting), total(parked) FROM queues");
    row.next();
    return {row.number(0), row.number(1)};
}

std::optional<std::string> Inspector::part(int64_t id, int64_t number) {
    return read_part(database_.sql(), id, number);
}

/// On a full disk, the log's own space is all there is.
void Inspector::transact(Sync sync, const std::function<void()>& work) {
    try {
        database_.transact(sync, work);
    } catch (const Error& error) {
        if (error.problem.code != "spool_disk_full" || !database_.restart_log()) throw;
        database_.transact(sync, work);
    }
}

std::vector<int64_t> Inspector::retry(const std::vector<int64_t>& ids, const std::string& site) {
    Sqlite& sql = database_.sql();
    if (!site.empty() && sql.number("SELECT count(*) FROM queues WHERE site = ?", site) == 0)
        throw Error{{"", "--site", "no site named " + site + " has used this spool",
                     "give the site's first name, once hookgate has served with it"}};
    std::vector<int64_t> changed;
    transact(Sync::yes, [&] {
        changed.clear();
        for (const int64_t id : ids) {
            const std::optional<Entry> entry = find(id);
            if (!entry || entry->state != "parked") continue;
            const std::string& new_site = site.empty() ? entry->site : site;
            sql.change("INSERT OR IGNORE INTO queues (site, prefix) VALUES (?, ?)", new_site, entry->prefix);
            sql.change(
                "UPDATE deliveries SET state = 'waiting', cause = '', reason = '', queued = ?, "
                "queue = (SELECT id FROM queues WHERE site = ? AND prefix = ?) WHERE id = ?",
                timestamp_now().time_since_epoch().count(), new_site, entry->prefix, id);
            changed.push_back(id);
        }
    });
    return changed;
}

std::vector<int64_t> Inspector::drop(const std::vector<int64_t>& ids) {
    Sqlite& sql = database_.sql();
    std::vector<int64_t> changed;
    transact(Sync::yes, [&] {
        changed.clear();
        for (const int64_t id : ids) {
            if (sql.change(
                    "UPDATE deliveries SET state = 'removed' WHERE id = ? AND state IN ('waiting', 'parked')",
                    id) > 0)
                changed.push_back(id);
        }
    });
    for (bool has_more = true; has_more;) transact(Sync::no, [&] { has_more = purge_some(sql); });
    return changed;
}

}  // namespace hookgate::spool
