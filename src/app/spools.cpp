#include "hookgate/app/spools.h"

#include <filesystem>
#include <set>

#include "hookgate/app/predecessor.h"
#include "hookgate/base/log.h"

namespace hookgate::app {
namespace {

std::string real_folder(const std::string& folder) {
    std::error_code error;
    const std::string real = std::filesystem::weakly_canonical(folder, error);
    return error ? folder : real;
}

/// `queues` has one for each path, or null.
spool::SiteRoutes routes_of(const config::Site& site, bool is_alone,
                            const std::vector<const spool::Queue*>& queues, const spool::Spool& spool) {
    spool::SiteRoutes routes{site.certificate.names};
    // Among several sites, nothing tells which of them a site with no name has become.
    if (is_alone || routes.names.empty()) routes.names.emplace_back("default");
    for (size_t index = 0; index < queues.size(); ++index) {
        const bool is_here = queues[index] != nullptr && &queues[index]->spool == &spool;
        routes.paths.push_back(
            {site.paths[index].prefix, is_here ? queues[index] : nullptr, site.paths[index].spool_max_age});
    }
    return routes;
}

}  // namespace

Spools::Spools(net::Loop& loop, net::Callback on_change) : changed_(loop, std::move(on_change)) {}

Spools::~Spools() {
    for (const auto& [folder, spool] : spools_) spool->close();
}

std::shared_ptr<spool::Queue> Spools::queue(const config::Site& site, const config::Path& path) {
    std::shared_ptr<spool::Spool>& spool = spools_[real_folder(path.spool)];
    if (!spool)
        spool =
            std::make_shared<spool::Spool>(path.spool, Predecessor::lineage(), [this] { changed_.wake(); });
    return {spool, &spool->queue(site.label, path.prefix)};
}

void Spools::follow(const std::shared_ptr<const config::Settings>& settings) {
    if (std::exchange(followed_, settings) == settings) return;
    std::map<const spool::Spool*, std::vector<spool::SiteRoutes>> routes;
    for (size_t index = 0; settings && index < settings->sites.size(); ++index) {
        const config::Site& site = settings->sites[index];
        std::vector<const spool::Queue*> queues;
        std::set<const spool::Spool*> spools;
        for (const config::Path& path : site.paths) {
            queues.push_back(path.spool.empty() ? nullptr : queue(site, path).get());
            if (queues.back() != nullptr) spools.insert(&queues.back()->spool);
        }
        for (const spool::Spool* const spool : spools)
            routes[spool].push_back(routes_of(site, settings->sites.size() == 1, queues, *spool));
    }
    if (settings) followed_spools_.clear();
    for (const auto& [folder, spool] : spools_) {
        const auto own = routes.find(spool.get());
        if (own != routes.end()) followed_spools_.insert(spool.get());
        spool->set_routes(own == routes.end()
                              ? nullptr
                              : std::make_shared<std::vector<spool::SiteRoutes>>(std::move(own->second)));
    }
}

void Spools::close_unused() {
    std::erase_if(spools_, [](const auto& entry) {
        if (entry.second.use_count() > 1) return false;
        int64_t left = 0;
        for (const spool::Queue* const queue : entry.second->queues())
            left += queue->counts().waiting + queue->counts().parked;
        if (left > 0) {
            log::warning("a spool that the settings do not name still holds deliveries",
                         {{"spool", entry.second->folder()},
                          {"deliveries", std::to_string(left)},
                          {"fix", "name it again, and they are delivered"}});
        }
        return true;
    });
}

std::optional<Problem> find_unusable_spool(const config::Settings& settings) {
    std::set<std::string> folders;
    for (const config::Site& site : settings.sites) {
        for (const config::Path& path : site.paths) {
            if (path.spool.empty() || !folders.insert(path.spool).second) continue;
            try {
                const spool::FolderLock trial(path.spool, Predecessor::lineage());
            } catch (const spool::Error& error) {
                if (error.problem.code == "spool_in_use" || error.problem.code == "spool_unwritable")
                    return error.problem;
            }
        }
    }
    return std::nullopt;
}

Reasons spool_warnings(const spool::Queue& queue) {
    Reasons warnings;
    const spool::Spool::Status status = queue.spool.status();
    if (status.problem) warnings.push_back({"spool", *status.problem});
    if (status.has_parked) {
        warnings.push_back({"spool",
                            {"spool_parked", queue.spool.folder(), "some deliveries are parked",
                             "see why with hookgate spool list --parked all, and retry or drop them"}});
    }
    return warnings;
}

}  // namespace hookgate::app
