#pragma once

#include "hookgate/spool/sqlite.h"

/// The spool's stored format. docs/spool.md describes it.
namespace hookgate::spool {

inline constexpr int64_t format_version = 1;

/// Whether the file holds a spool, and not nothing at all. It only reads, and throws Error if the file is
/// another program's, is damaged, or is of a later version.
bool holds_spool(Sqlite& file);

/// For a file that holds nothing.
void create_tables(Sqlite& file);

}  // namespace hookgate::spool
