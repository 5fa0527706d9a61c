#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/issuer/record.h"

namespace hookgate::issuer {

/// How long every caBundle must have trusted a CA before it signs. API servers see a change within moments.
constexpr std::chrono::seconds propagation_time{10};
/// The least time for which a CA stays trusted after its successor has taken over. It covers a replica whose
/// watch has died in silence, and a pod that mounts the Secret.
constexpr std::chrono::seconds overlap_time{120};
/// A CA lasts this many of its certificates' lifetimes.
constexpr int lifetimes_of_authority = 40;

/// When the next CA takes over from this one, where no bundle shows what callers trust. They get half of the
/// time that is left when it is made.
inline Date scheduled_switch(const Credential& current) {
    return current.not_after - (current.not_after - current.not_before) / 6;
}

/// Decides what one replica should write next, from what it sees. It does no I/O.
///
/// Replicas need no leader, because each write is safe alone. The record changes only by compare-and-swap.
/// A bundle gains the CAs that the record trusts, and loses only those that it has retired, so a replica
/// with an old record cannot remove a newer CA.
class Planner {
public:
    enum class Request { none, certificate, authority };

    struct Observation {
        Files files;  ///< Those of `stored_files` that exist.
        std::vector<std::string> names;
        Request request = Request::none;
        /// What each webhook trusts. None where callers are given ca.crt by other means.
        std::optional<std::vector<Anchors>> bundles;
        bool bundles_are_current = true;  ///< False while some object cannot be followed.
    };

    struct Write {
        Files files;
        std::string summary;  ///< For the log.
    };

    /// `owner` names the Secret or folder. With `restores`, a record that vanishes is written back.
    Planner(std::string owner, Duration lifetime, bool restores);

    void observe(Observation observation, Instant now);

    /// What to store in place of the observed files, if anything. It must be stored only if they are
    /// unchanged.
    std::optional<Write> next_write(Instant now, Date date) const;
    /// What a caBundle that holds `present` should hold.
    Anchors next_bundle(Anchors present, Instant now, Date date) const;

    /// Why the files must be left alone.
    const std::optional<Problem>& problem() const { return problem_; }
    /// Set while the CA is not valid yet. It is not replaced for that, since a clock is often behind at boot.
    std::optional<Problem> clock_problem(Date date) const;
    /// Whether only `propagation_time` stands in the way of the first leaf.
    bool awaits_first_leaf(Instant now) const;
    /// Whether one is stored, or can be restored.
    bool has_record() const { return record_.has_value(); }
    /// Null unless the files hold one.
    const Record* record() const { return record_ && is_stored_ && !problem_ ? &*record_ : nullptr; }

private:
    /// When something was first seen, for as long as it stays the same.
    struct FirstSeen {
        std::string certificate;
        Instant since;

        void update(const Credential* seen, Instant now);
        bool has_propagated(Instant now) const {
            return !certificate.empty() && now - since >= propagation_time;
        }
    };

    /// A record on its way to being written, and what was done to it.
    struct Draft {
        Record record;
        std::vector<std::string> changes;
    };

    void read_record(const Files& before);
    std::optional<Problem> foreign_file(const Files& expected) const;
    Anchors bundled() const;
    Anchors orphans(const Record& record) const;

    void prepare_authority(Draft& draft, Date date) const;
    bool may_switch(const Record& record, Instant now, Date date) const;
    void renew_leaf(Draft& draft, Date date) const;
    void retire_authorities(Draft& draft, Instant now, Date date) const;

    std::string owner_;
    std::chrono::seconds lifetime_;
    bool restores_;

    Observation observed_;
    std::optional<Record> record_;  ///< The stored one or, if that has vanished, the last.
    bool is_stored_ = false;
    bool is_wiped_ = false;  ///< Some file that the record fills is missing or empty.
    std::optional<Problem> record_problem_;
    std::optional<Problem> problem_;
    FirstSeen next_trusted_;  ///< The next CA, in every bundle.
    FirstSeen current_;
};

}  // namespace hookgate::issuer
