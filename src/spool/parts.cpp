#include "hookgate/spool/parts.h"

#include <openssl/evp.h>

#include <array>

#include "hookgate/base/units.h"

namespace hookgate::spool {
namespace {

constexpr size_t largest_part = 64 * KiB;
constexpr int64_t most_purged_at_once = 256 * KiB;
/// Deleting even the smallest row rewrites a page.
constexpr int64_t least_cost_of_row = 4 * KiB;

/// SQLite finds damage to its own structures, but not to what they hold.
int64_t checksum(std::string_view bytes) {
    static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    ensure(EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, sha256, nullptr) == 1, "SHA-256");
    uint64_t number = 0;
    for (size_t index = 0; index < sizeof number; ++index) number = number << 8U | digest[index];
    return static_cast<int64_t>(number);
}

void write_part(Sqlite& sql, int64_t delivery, int64_t number, std::string_view bytes) {
    sql.change("INSERT INTO parts VALUES (?, ?, ?, ?)", delivery, number, checksum(bytes), Blob{bytes});
}

}  // namespace

void write_head(Sqlite& sql, int64_t delivery, std::string_view head) {
    write_part(sql, delivery, head_part, head);
}

int64_t write_body(Sqlite& sql, int64_t delivery, int64_t number, std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += largest_part)
        write_part(sql, delivery, number++, bytes.substr(at, largest_part));
    return number;
}

std::optional<std::string> read_part(Sqlite& sql, int64_t delivery, int64_t number) {
    Sqlite::Rows part =
        sql.query("SELECT checksum, bytes FROM parts WHERE delivery = ? AND number = ?", delivery, number);
    if (!part.next() || part.number(0) != checksum(part.bytes(1))) return std::nullopt;
    return part.text(1);
}

bool purge_some(Sqlite& sql) {
    for (int64_t cost = 0; cost < most_purged_at_once;) {
        const int64_t delivery = sql.number("SELECT id FROM deliveries WHERE state = 'removed' LIMIT 1");
        if (delivery == 0) return false;
        const int64_t part = sql.number("SELECT rowid FROM parts WHERE delivery = ? LIMIT 1", delivery);
        cost +=
            std::max(sql.number("SELECT length(bytes) FROM parts WHERE rowid = ?", part), least_cost_of_row);
        part != 0 ? sql.change("DELETE FROM parts WHERE rowid = ?", part)
                  : sql.change("DELETE FROM deliveries WHERE id = ?", delivery);
    }
    return true;
}

}  // namespace hookgate::spool
