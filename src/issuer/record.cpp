#include "hookgate/issuer/record.h"

#include <nlohmann/json.hpp>

#include <format>
#include <utility>

namespace hookgate::issuer {
namespace {

using Json = nlohmann::json;

constexpr int record_version = 1;
constexpr std::array<std::string_view, 4> role_names = {"next", "current", "previous", "retired"};

std::optional<Credential> credential_from(const Json& json, bool has_key) {
    const std::string key = has_key ? json.at("key").get<std::string>() : "";
    return has_key && key.empty() ? std::nullopt
                                  : read_credential(json.at("certificate").get<std::string>(), key);
}

/// Throws if a member is missing or has another type.
std::optional<Record> record_from(const Json& json) {
    Record record{.is_change_requested = json.value("requested", false)};
    for (const Json& entry : json.at("authorities")) {
        const auto* const named =
            std::find(role_names.begin(), role_names.end(), entry.at("role").get<std::string>());
        if (named == role_names.end()) return std::nullopt;
        const auto role = static_cast<Role>(named - role_names.begin());
        std::optional<Credential> credential = credential_from(entry, role <= Role::current);
        if (!credential || (role <= Role::current && record.find(role) != nullptr)) return std::nullopt;
        record.authorities.push_back(
            {role, std::move(*credential), Date(std::chrono::seconds(entry.value("until", int64_t{0})))});
    }
    if (!json.contains("leaf")) return record;
    record.leaf = credential_from(json.at("leaf"), true);
    return record.leaf ? std::optional(record) : std::nullopt;
}

Json json_of(const Credential& credential) {
    Json json = {{"certificate", credential.certificate}};
    if (!credential.key.empty()) json["key"] = credential.key;
    return json;
}

}  // namespace

std::string_view name(Role role) {
    return role_names.at(std::to_underlying(role));
}

const Credential* Record::find(Role role) const {
    for (const Authority& authority : authorities) {
        if (authority.role == role) return &authority.credential;
    }
    return nullptr;
}

bool Record::knows(const Credential& authority) const {
    return std::any_of(authorities.begin(), authorities.end(), [&](const Authority& known) {
        return known.credential.certificate == authority.certificate;
    });
}

Anchors Record::trusted() const {
    Anchors anchors;
    for (const Authority& authority : authorities) {
        if (authority.role != Role::retired) anchors.push_back(authority.credential);
    }
    return anchors;
}

Result<Record> parse_record(std::string_view json, const std::string& source) {
    try {
        const Json parsed = Json::parse(json);
        const int64_t version = parsed.at("version").get<int64_t>();
        if (version > record_version) {
            return Problem{
                "record_newer", source,
                std::format("it has version {}, from a newer hookgate, so this one renews nothing", version),
                "run that hookgate again"};
        }
        if (std::optional<Record> record = version == record_version ? record_from(parsed) : std::nullopt)
            return *record;
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): its text may quote a key.
    }
    return Problem{"record_damaged", source, "it is damaged, so nothing is renewed",
                   "restore it from a backup, or delete the whole Secret or folder to start with a new CA"};
}

Files files_of(const Record& record) {
    Json json = {{"version", record_version}, {"authorities", Json::array()}};
    for (const Authority& authority : record.authorities) {
        Json& entry = json["authorities"].emplace_back(json_of(authority.credential));
        entry["role"] = name(authority.role);
        if (authority.role >= Role::previous) entry["until"] = authority.until.time_since_epoch().count();
    }
    if (record.is_change_requested) json["requested"] = true;
    if (record.leaf) json["leaf"] = json_of(*record.leaf);
    return {{record_file, json.dump(2) + "\n"},
            {"tls.crt", record.leaf ? record.leaf->certificate : ""},
            {"tls.key", record.leaf ? record.leaf->key : ""},
            {"ca.crt", pem_of(record.trusted())}};
}

}  // namespace hookgate::issuer
