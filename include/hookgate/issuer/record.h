#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/certs/exporter.h"
#include "hookgate/issuer/credential.h"

/// What the issuer stores. This is users' data: docs/issuing.md gives the format, and any change to it needs
/// a new version and a migration.
namespace hookgate::issuer {

inline const std::string record_file = certs::issuer_record_file;
/// The record, and the files that follow from it.
inline const std::vector<std::string> stored_files = {record_file, "tls.crt", "tls.key", "ca.crt"};
inline const std::vector<std::string> private_files = {record_file, "tls.key"};

/// A CA passes through these in order.
enum class Role {
    next,      ///< Callers are being told to trust it. It signs nothing yet.
    current,   ///< It signed the leaf.
    previous,  ///< Trusted until `until`, since some replica may still serve what it signed.
    retired,   ///< To be taken out of each caBundle once `until` has passed.
};
std::string_view name(Role role);

struct Authority {
    Role role = Role::next;
    Credential credential;  ///< Only the next and the current one have a key.
    Date until;

    bool operator==(const Authority&) const = default;
};

struct Record {
    std::vector<Authority> authorities;
    std::optional<Credential> leaf;
    bool is_change_requested = false;  ///< Someone asked for the next CA, so the current one may have leaked.

    /// The first in that role, or null.
    const Credential* find(Role role) const;
    bool knows(const Credential& authority) const;
    /// What callers must trust.
    Anchors trusted() const;

    bool operator==(const Record&) const = default;
};

/// Problem codes: record_newer, record_damaged.
Result<Record> parse_record(std::string_view json, const std::string& source);

/// Each of `stored_files`. With no leaf yet, tls.crt and tls.key are empty.
Files files_of(const Record& record);

}  // namespace hookgate::issuer
