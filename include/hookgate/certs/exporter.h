#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/base/units.h"
#include "hookgate/net/events.h"

namespace hookgate::certs {

/// It holds the key of the CA that `issue` makes, and is never exported.
inline const std::string issuer_record_file = "issuer.json";

/// Keeps a copy of a Secret's keys in a folder, for a backend that serves TLS itself. It does not wait for
/// the gate or a caBundle, since the backend may be what fills that. It only never puts a bad pair in the
/// place of a good one.
class Exporter {
public:
    struct State {
        bool has_exported = false;       ///< The folder holds some state of the Secret.
        std::optional<Problem> problem;  ///< Why it cannot be written.
    };

    Exporter(net::Loop& loop, std::string folder, net::Callback on_change);

    /// A good pair covers `names`.
    void offer(Files files, std::vector<std::string> names);

    const State& state() const { return state_; }

private:
    struct Offer {
        Files files;
        std::vector<std::string> names;

        bool operator==(const Offer&) const = default;
    };

    struct Outcome {
        bool wrote = false;
        std::optional<Problem> problem;
        Date retry_at = Date::max();
    };

    static Outcome write(const std::string& path, const Offer& offer);
    void start();
    void conclude(const Outcome& outcome);

    std::string folder_;
    net::Callback on_change_;
    State state_;
    std::shared_ptr<const Offer> offer_;
    net::Job job_;
    net::Timer retry_;
};

}  // namespace hookgate::certs
