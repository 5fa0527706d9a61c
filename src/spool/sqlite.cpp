#include "hookgate/spool/sqlite.h"

#include <sqlite3.h>

#include <cerrno>

#include "hookgate/base/text.h"

namespace hookgate::spool {

Problem disk_problem(const std::string& path, int error) {
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return {"spool_disk_full", path, errno_text(error), "free some space, or drop parked deliveries"};
    if (error == EACCES || error == EPERM || error == EROFS || error == ENOTDIR || error == EEXIST)
        return {"spool_unwritable", path, errno_text(error),
                "name a folder that hookgate's user may write to, or run this as that user"};
    return {"spool_failing", path, errno_text(error), "check the disk, and the kernel's log"};
}

Problem damage(const std::string& path, const std::string& why) {
    return {"spool_damaged", path, why + ", so hookgate leaves it as it is",
            "move its folder aside, and hookgate starts a new spool; `sqlite3 spool.db .recover` saves what "
            "can still be read"};
}

// Rows

bool Sqlite::Rows::next() {
    const int code = sqlite3_step(statement_.get());
    connection_->check(code);
    return code == SQLITE_ROW;
}

int64_t Sqlite::Rows::number(int column) const {
    return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Sqlite::Rows::bytes(int column) const {
    const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
    return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Sqlite::Rows::Reset::operator()(sqlite3_stmt* statement) const {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}

void Sqlite::Rows::bind(int index, int64_t number) {
    connection_->check(sqlite3_bind_int64(statement_.get(), index, number));
}

void Sqlite::Rows::bind(int index, std::string_view text) {
    // A null pointer would bind NULL.
    connection_->check(sqlite3_bind_text64(statement_.get(), index, text.empty() ? "" : text.data(),
                                           text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Sqlite::Rows::bind(int index, Blob blob) {
    connection_->check(
        sqlite3_bind_blob64(statement_.get(), index, blob.bytes.data(), blob.bytes.size(), SQLITE_STATIC));
}

// The connection

Sqlite::Sqlite(std::string path) : path_(std::move(path)) {
    sqlite3* handle = nullptr;
    const int code =
        sqlite3_open_v2(path_.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(handle);
    check(code);
}

Sqlite::~Sqlite() {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
}

void Sqlite::Close::operator()(sqlite3* handle) const {
    sqlite3_close(handle);
}

void Sqlite::script(const std::string& sql) {
    check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

sqlite3_stmt* Sqlite::prepare(const char* sql) {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr)
        check(sqlite3_prepare_v3(handle(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
    return statement;
}

int64_t Sqlite::changes() const {
    return sqlite3_changes(handle());
}

void Sqlite::check(int code) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
    const int system_error = errno;
    const std::string message = sqlite3_errmsg(handle());
    switch (code) {
        case SQLITE_NOTADB: throw Error{damage(path_, "it is not a SQLite database")};
        // Every statement is right for a sound file.
        case SQLITE_ERROR:
        case SQLITE_CONSTRAINT:
        case SQLITE_CORRUPT:
            damage_found_ = "it is damaged (" + message + ")";
            throw Error{damage(path_, damage_found_)};
        case SQLITE_FULL: throw Error{disk_problem(path_, ENOSPC)};
        case SQLITE_READONLY: throw Error{disk_problem(path_, EACCES)};
        case SQLITE_CANTOPEN:
        case SQLITE_IOERR: {
            const int recorded = sqlite3_system_errno(handle());
            throw Error{disk_problem(path_, recorded != 0       ? recorded
                                            : system_error != 0 ? system_error
                                                                : EIO)};
        }
        case SQLITE_BUSY:
            throw Error{{"spool_failing", path_, "another program keeps it locked", "end that program"}};
        default: throw Error{{"spool_failing", path_, message, "check the disk, and the kernel's log"}};
    }
}

}  // namespace hookgate::spool
