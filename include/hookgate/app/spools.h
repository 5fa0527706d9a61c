#pragma once

#include <map>
#include <memory>
#include <set>

#include "hookgate/app/reason.h"
#include "hookgate/config/settings.h"
#include "hookgate/net/events.h"
#include "hookgate/spool/spool.h"

namespace hookgate::app {

/// The spools that the process has open: one for each folder, however many paths name it.
class Spools {
public:
    Spools(net::Loop& loop, net::Callback on_change);
    ~Spools();

    /// The queue keeps its spool open.
    std::shared_ptr<spool::Queue> queue(const config::Site& site, const config::Path& path);

    /// Tells each spool which paths use it. `settings` is null while another process may have other ones.
    void follow(const std::shared_ptr<const config::Settings>& settings);
    /// Whether the running settings name it.
    bool is_followed(const spool::Spool& spool) const { return followed_spools_.contains(&spool); }
    /// Call now and then.
    void close_unused();

private:
    net::Wakeup changed_;
    std::map<std::string, std::shared_ptr<spool::Spool>> spools_;
    std::shared_ptr<const config::Settings> followed_;
    std::set<const spool::Spool*> followed_spools_;
};

/// Why the process must not start: a spool's folder is in use, or cannot be made. A spool that is damaged or
/// full is no such reason, since calls can still pass.
std::optional<Problem> find_unusable_spool(const config::Settings& settings);

/// What an operator should know of a path's spool.
Reasons spool_warnings(const spool::Queue& queue);

}  // namespace hookgate::app
