#include "hookgate/issuer/planner.h"

#include <algorithm>

#include "hookgate/base/text.h"
#include "hookgate/certs/decode.h"

namespace hookgate::issuer {
namespace {

/// They are remembered, so that one which an old manifest brings back is removed at once.
constexpr size_t most_retired = 8;

/// A manifest gives a key that it must list, but does not fill, as nothing or as a line end.
std::string_view content_of(const Files& files, std::string_view name) {
    const auto found = files.find(name);
    return found == files.end() ? "" : trim(certs::without_byte_order_mark(found->second));
}

/// A copy may have come back with other line ends.
bool is_same_pem(std::string_view a, std::string_view b) {
    const auto packed = [](std::string_view pem) {
        std::string text(pem);
        std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
        return text;
    };
    return packed(a) == packed(b);
}

bool is_usable(const Credential* authority, Date date) {
    return authority != nullptr && authority->is_valid(date);
}

/// The old CA is trusted until its last leaf ends, unless it is replaced early, as after a leak.
void switch_authority(Record& record, Date date) {
    for (Authority& authority : record.authorities) {
        if (authority.role == Role::next) {
            authority.role = Role::current;
        } else if (authority.role == Role::current) {
            const bool is_scheduled =
                !record.is_change_requested && record.leaf && record.leaf->is_valid(date);
            authority.until = std::max(date + overlap_time, is_scheduled ? record.leaf->not_after : date);
            authority.role = Role::previous;
            authority.credential.key.clear();
        }
    }
    record.leaf.reset();
    record.is_change_requested = false;
}

}  // namespace

Planner::Planner(std::string owner, Duration lifetime, bool restores)
    : owner_(std::move(owner)),
      lifetime_(std::chrono::ceil<std::chrono::seconds>(lifetime)),
      restores_(restores) {}

// Observing

void Planner::observe(Observation observation, Instant now) {
    read_record(std::exchange(observed_, std::move(observation)).files);
    const Files expected = files_of(record_.value_or(Record()));
    problem_ = record_problem_ ? record_problem_ : foreign_file(expected);
    if (problem_ && !is_stored_) record_.reset();
    is_wiped_ =
        record_ && std::any_of(stored_files.begin(), stored_files.end(), [&](const std::string& name) {
            return content_of(observed_.files, name).empty() && !content_of(expected, name).empty();
        });

    const Record* const stored = record();
    const Credential* const next = stored != nullptr ? stored->find(Role::next) : nullptr;
    const bool is_trusted =
        next != nullptr && observed_.bundles_are_current &&
        (!observed_.bundles || std::all_of(observed_.bundles->begin(), observed_.bundles->end(),
                                           [&](const Anchors& each) { return contains(each, *next); }));
    next_trusted_.update(is_trusted ? next : nullptr, now);
    current_.update(stored != nullptr ? stored->find(Role::current) : nullptr, now);
}

void Planner::read_record(const Files& before) {
    const std::string_view json = content_of(observed_.files, record_file);
    is_stored_ = !json.empty();
    if (!is_stored_) {
        record_problem_.reset();
        // A CA of ours that it does not know shows that the last record is out of date.
        if (!restores_ || (record_ && !orphans(*record_).empty())) record_.reset();
    } else if (json != content_of(before, record_file)) {
        Result<Record> parsed = parse_record(json, owner_ + "/" + record_file);
        record_problem_ = parsed ? std::nullopt : std::optional(parsed.problem());
        record_ = parsed ? std::optional(std::move(*parsed)) : std::nullopt;
    }
}

/// The files are written together, so any that is not as the record has it was written by someone else.
std::optional<Problem> Planner::foreign_file(const Files& expected) const {
    for (const std::string& name : stored_files) {
        const std::string_view found = content_of(observed_.files, name);
        if (name == record_file || found.empty() || is_same_pem(found, content_of(expected, name))) continue;
        std::string why =
            "its " + name + " is not hookgate's, so hookgate leaves it alone and renews nothing";
        const auto decoded = certs::decode(found, name, {.max_objects = 256});
        const std::string issuer = decoded && !decoded->certificates.empty()
                                       ? certs::issuer_text(decoded->certificates.front().get())
                                       : "";
        if (!is_stored_ && Credential{.subject = issuer}.belongs_to(owner_)) {
            return Problem{
                "record_missing", owner_, "its " + record_file + " is missing, so nothing is renewed",
                "restore that from a backup, or delete the whole Secret or folder to start with a new CA"};
        }
        if (!issuer.empty()) why += "; it was issued by " + issuer;
        return Problem{
            "other_issuer", owner_, why,
            "remove the option issue to use that certificate, or give hookgate an empty place of its own"};
    }
    return std::nullopt;
}

void Planner::FirstSeen::update(const Credential* seen, Instant now) {
    const std::string_view text = seen != nullptr ? std::string_view(seen->certificate) : "";
    if (text != certificate) *this = {std::string(text), now};
}

Anchors Planner::bundled() const {
    Anchors all;
    if (!observed_.bundles) return all;
    for (const Anchors& bundle : *observed_.bundles) {
        for (const Credential& anchor : bundle) add_once(all, anchor);
    }
    return all;
}

/// CAs in the bundles that were made for this owner, under a record that is lost.
Anchors Planner::orphans(const Record& record) const {
    Anchors found = bundled();
    std::erase_if(
        found, [&](const Credential& anchor) { return !anchor.belongs_to(owner_) || record.knows(anchor); });
    return found;
}

std::optional<Problem> Planner::clock_problem(Date date) const {
    const Credential* const current = record_ ? record_->find(Role::current) : nullptr;
    if (current == nullptr || date >= current->not_before) return std::nullopt;
    return Problem{"clock_behind", owner_, "its CA is not valid until " + date_text(current->not_before),
                   "correct this machine's clock; or, if the CA was made under a wrong clock, delete the "
                   "Secret or folder"};
}

bool Planner::awaits_first_leaf(Instant now) const {
    return record() != nullptr && !record_->leaf && !next_trusted_.certificate.empty() &&
           now - next_trusted_.since < 2 * propagation_time;
}

// Planning

std::optional<Planner::Write> Planner::next_write(Instant now, Date date) const {
    if (problem_ || observed_.names.empty()) return std::nullopt;
    if (clock_problem(date) && is_stored_) return std::nullopt;
    // A CA from the future is not restored, so that deleting it helps.
    Draft draft{clock_problem(date) ? Record() : record_.value_or(Record())};
    if (is_wiped_ && !clock_problem(date)) draft.changes.emplace_back("restored what was wiped");
    prepare_authority(draft, date);
    if (may_switch(draft.record, now, date)) {
        if (draft.record.find(Role::current) != nullptr) draft.changes.emplace_back("switched to the new CA");
        switch_authority(draft.record, date);
    }
    renew_leaf(draft, date);
    retire_authorities(draft, now, date);
    if (draft.changes.empty()) return std::nullopt;
    return Write{files_of(draft.record), join(draft.changes)};
}

void Planner::prepare_authority(Draft& draft, Date date) const {
    Record& record = draft.record;
    const bool is_requested = observed_.request == Request::authority;
    for (Authority& authority : record.authorities) {
        // Whatever has leaked, its key was there too.
        if (authority.role != Role::next || (!is_requested && date < authority.credential.not_after))
            continue;
        authority = {Role::retired, authority.credential, date + overlap_time};
        authority.credential.key.clear();
    }
    const Credential* const current = record.find(Role::current);
    if (record.find(Role::next) != nullptr || (current != nullptr && !current->is_due(date) && !is_requested))
        return;
    record.authorities.push_back(
        {Role::next, make_authority(owner_, date, lifetime_ * lifetimes_of_authority)});
    record.is_change_requested = is_requested;
    draft.changes.emplace_back("made a CA");
}

bool Planner::may_switch(const Record& record, Instant now, Date date) const {
    const Credential* const next = record.find(Role::next);
    const Credential* const current = record.find(Role::current);
    if (!is_usable(next, date)) return false;

    // Where nothing is trusted that could be in service, no call can be lost.
    const Anchors anchors = bundled();
    const bool may_be_serving = is_usable(current, date) ||
                                std::any_of(anchors.begin(), anchors.end(), [&](const Credential& anchor) {
                                    return anchor.is_valid(date) && anchor.certificate != next->certificate;
                                });
    if (!may_be_serving) return true;
    if (next_trusted_.certificate != next->certificate) return false;
    if (observed_.bundles) return next_trusted_.has_propagated(now);

    if (record.is_change_requested) return now - next_trusted_.since >= overlap_time;
    return date >= scheduled_switch(*current) && next_trusted_.has_propagated(now);
}

void Planner::renew_leaf(Draft& draft, Date date) const {
    std::optional<Credential>& leaf = draft.record.leaf;
    const Credential* const current = draft.record.find(Role::current);
    if (!is_usable(current, date)) {
        if (observed_.request == Request::certificate)
            draft.changes.emplace_back("a certificate is already on its way");
        return;
    }
    std::vector<std::string> names = observed_.names;
    const bool lacks_name = leaf && !std::all_of(names.begin(), names.end(), [&](const std::string& name) {
                                return std::ranges::contains(leaf->names, name);
                            });
    const bool would_last_longer =
        leaf && leaf->is_due(date) && (leaf->not_after < current->not_after || !leaf->is_valid(date));
    if (leaf && !lacks_name && !would_last_longer && observed_.request != Request::certificate) return;

    // Another replica may need the other names. If each dropped the other's, they would never agree.
    if (lacks_name) {
        for (const std::string& name : leaf->names) add_once(names, name);
    }
    leaf = make_leaf(*current, names, date, lifetime_);
    draft.changes.emplace_back("issued a certificate for " + join(names, " "));
}

void Planner::retire_authorities(Draft& draft, Instant now, Date date) const {
    std::vector<Authority>& authorities = draft.record.authorities;
    for (Authority& authority : authorities) {
        if (authority.role != Role::previous || date < authority.until || !current_.has_propagated(now))
            continue;
        authority.role = Role::retired;
        draft.changes.emplace_back("retired an old CA");
    }
    // Replicas may serve what an orphan signed until there is a leaf to take its place.
    for (Credential& orphan : draft.record.leaf ? orphans(draft.record) : Anchors()) {
        authorities.push_back({Role::retired, std::move(orphan), date + overlap_time});
        draft.changes.emplace_back("retired a CA whose key is lost");
    }

    const auto is_retired = [](const Authority& each) { return each.role == Role::retired; };
    size_t retired = std::count_if(authorities.begin(), authorities.end(), is_retired);
    std::erase_if(authorities, [&, anchors = bundled()](const Authority& each) {
        const bool forgets =
            retired > most_retired && is_retired(each) && !contains(anchors, each.credential);
        retired -= forgets ? 1 : 0;
        return forgets;
    });
}

Anchors Planner::next_bundle(Anchors present, Instant now, Date date) const {
    const Record* const stored = record();
    if (stored == nullptr) return present;
    for (const Authority& authority : stored->authorities) {
        if (authority.role != Role::retired) {
            if (!contains(present, authority.credential)) present.push_back(authority.credential);
        } else if (date >= authority.until && current_.has_propagated(now)) {
            std::erase_if(present, [&](const Credential& anchor) {
                return anchor.certificate == authority.credential.certificate;
            });
        }
    }
    return present;
}

}  // namespace hookgate::issuer
