#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "hookgate/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

/// SQLite's C interface, with ownership and errors.
namespace hookgate::spool {

/// Whatever touches the spool's files throws this. It is caught where a transaction or a command begins.
struct Error {
    Problem problem;
};

/// The problem that an errno from `path` amounts to: spool_disk_full, spool_unwritable or spool_failing.
Problem disk_problem(const std::string& path, int error);
Problem damage(const std::string& path, const std::string& why);

/// Bytes to bind. They are not copied, and must outlive the Rows.
struct Blob {
    std::string_view bytes;
};

/// One thread's connection to a database.
class Sqlite {
public:
    /// The result of a query. Views last until the next row.
    class Rows {
    public:
        bool next();
        int64_t number(int column) const;
        std::string_view bytes(int column) const;
        std::string text(int column) const { return std::string(bytes(column)); }

    private:
        friend class Sqlite;

        struct Reset {
            void operator()(sqlite3_stmt* statement) const;
        };

        Rows(Sqlite& connection, sqlite3_stmt* statement) : connection_(&connection), statement_(statement) {}
        void bind(int index, int64_t number);
        void bind(int index, std::string_view text);
        void bind(int index, Blob blob);

        Sqlite* connection_;
        std::unique_ptr<sqlite3_stmt, Reset> statement_;
    };

    /// The file must exist.
    explicit Sqlite(std::string path);
    ~Sqlite();
    Sqlite(const Sqlite&) = delete;
    Sqlite& operator=(const Sqlite&) = delete;

    /// Runs any number of statements that take no values.
    void script(const std::string& sql);

    /// `sql` must be a literal: its address finds the prepared statement again.
    template <class... Values>
    Rows query(const char* sql, const Values&... values) {
        Rows rows(*this, prepare(sql));
        [[maybe_unused]] int index = 0;
        (rows.bind(++index, values), ...);
        return rows;
    }
    /// The first column of the first row, or 0.
    template <class... Values>
    int64_t number(const char* sql, const Values&... values) {
        Rows rows = query(sql, values...);
        return rows.next() ? rows.number(0) : 0;
    }
    /// Returns how many rows the statement changed.
    template <class... Values>
    int64_t change(const char* sql, const Values&... values) {
        query(sql, values...).next();
        return changes();
    }

    const std::string& path() const { return path_; }
    sqlite3* handle() const { return handle_.get(); }
    /// Throws unless `code` is a success.
    void check(int code);
    /// Empty unless a statement has met a damaged page.
    const std::string& damage_found() const { return damage_found_; }

private:
    struct Close {
        void operator()(sqlite3* handle) const;
    };

    sqlite3_stmt* prepare(const char* sql);
    int64_t changes() const;

    std::string path_;
    std::string damage_found_;
    std::unique_ptr<sqlite3, Close> handle_;
    std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace hookgate::spool
