#pragma once

#include <optional>

#include "hookgate/spool/sqlite.h"

/// A delivery's bytes. They are kept in parts, so that no body is ever whole in memory.
namespace hookgate::spool {

inline constexpr int64_t head_part = 0;
inline constexpr int64_t first_body_part = 1;

/// Stores the request line and the fields, with the empty line after them.
void write_head(Sqlite& sql, int64_t delivery, std::string_view head);
/// Stores more of the body from part `number` on, and returns the number of the next.
int64_t write_body(Sqlite& sql, int64_t delivery, int64_t number, std::string_view bytes);

/// None if there is no such part, or if it fails its checksum.
std::optional<std::string> read_part(Sqlite& sql, int64_t delivery, int64_t number);

/// Deletes some of the deliveries that are marked as removed, or some of a large one. It takes so few that
/// the transaction fits in the log's reserve. Returns whether more may be left.
bool purge_some(Sqlite& sql);

}  // namespace hookgate::spool
