#pragma once

#include <string>
#include <vector>

#include "hookgate/issuer/planner.h"

namespace hookgate::issuer {

/// Keeps one site's certificate issued, by carrying out what a Planner decides.
class Issuer {
public:
    enum class Mode {
        write,
        dry_run,  ///< For `hookgate check`: it only finds out whether it would write.
    };

    enum class Activity {
        starting,  ///< It has not yet seen all that it needs.
        writing,   ///< A write is due or under way, and has not failed.
        waiting,   ///< There is no certificate yet, and one will be issued within `propagation_time`.
        idle,
    };

    Issuer() = default;
    Issuer(const Issuer&) = delete;
    Issuer& operator=(const Issuer&) = delete;
    virtual ~Issuer() = default;

    /// Call at each change to the site. `hosts` are those of its webhooks, or none while that is not known.
    virtual void update(const std::vector<std::string>& hosts) = 0;

    virtual Activity activity() const = 0;
    /// What keeps it from doing its work.
    virtual std::vector<Problem> problems() const = 0;
    /// Null unless one is stored.
    virtual const Record* record() const = 0;
};

}  // namespace hookgate::issuer
