#include "hookgate/app/component_cache.h"

#include <ctime>
#include <map>
#include <utility>

#include "hookgate/app/site_controller.h"
#include "hookgate/issuer/cluster_issuer.h"
#include "hookgate/issuer/folder_issuer.h"

namespace hookgate::app {
namespace {

/// For each wanted site, the running one that it carries on from, or null. None has two successors.
Sites predecessors_of(const std::vector<config::Site>& wanted, Sites running) {
    if (wanted.size() == 1 && running.size() == 1) return running;
    std::map<std::string, size_t> owners;
    for (size_t index = 0; index < running.size(); ++index) {
        owners.emplace(running[index]->settings().label, index);
        for (const std::string& name : running[index]->settings().certificate.names)
            owners.emplace(name, index);
    }

    Sites predecessors(wanted.size());
    const auto claim = [&](size_t successor, const std::string& name) {
        const auto owner = owners.find(name);
        if (!predecessors[successor] && owner != owners.end())
            predecessors[successor].swap(running[owner->second]);
    };
    for (size_t successor = 0; successor < wanted.size(); ++successor)
        claim(successor, wanted[successor].label);
    for (size_t successor = 0; successor < wanted.size(); ++successor) {
        for (const std::string& name : wanted[successor].certificate.names) claim(successor, name);
    }
    return predecessors;
}

std::chrono::nanoseconds thread_cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

using IfRemoved = certs::BundleReloader::IfRemoved;

template <class Key, class Component>
template <class Make>
std::shared_ptr<Component> ComponentCache::Cache<Key, Component>::get(const std::string& name, const Key& key,
                                                                      const Make& make) {
    for (auto [entry, end] = entries.equal_range(name); entry != end; ++entry) {
        const auto& [known_key, component] = entry->second;
        if (known_key == key && !component.expired()) return component.lock();
    }
    return add(name, key, make());
}

template <class Key, class Component>
std::shared_ptr<Component> ComponentCache::Cache<Key, Component>::add(const std::string& name, const Key& key,
                                                                      std::shared_ptr<Component> component) {
    if (entries.size() > size_after_sweep + size_after_sweep / 4) {
        std::erase_if(entries, [](const auto& entry) { return entry.second.second.expired(); });
        size_after_sweep = entries.size();
    }
    entries.emplace(name, std::pair(key, component));
    return component;
}

ComponentCache::ComponentCache(net::Loop& loop, issuer::Issuer::Mode mode, net::Callback on_change)
    : loop_(loop),
      mode_(mode),
      on_change_(std::move(on_change)),
      changed_(loop,
               [this] {
                   if (!pause_.running()) flush();
               }),
      pause_(loop, [this] { flush(); }),
      check_requests_(loop, [this] { attend_checks(); }),
      files_(loop),
      spools_(loop, note_change()) {}

void ComponentCache::schedule_report() {
    has_unreported_change_ = true;
    changed_.schedule();
}

/// Each report has every site looked at, so a pause follows it. While thousands of sites load, reports would
/// otherwise leave little time for loading.
void ComponentCache::flush() {
    constexpr int pause_for_each_unit_of_work = 8;
    constexpr Duration longest_pause{100};
    if (!std::exchange(has_unreported_change_, false)) return;
    const std::chrono::nanoseconds before = thread_cpu_time();
    attend_checks();
    on_change_();
    const Duration work = std::chrono::floor<Duration>(thread_cpu_time() - before);
    uv_update_time(loop_.uv());
    if (work > Duration(0)) pause_.start(std::min(pause_for_each_unit_of_work * work, longest_pause));
}

void ComponentCache::attend_checks() {
    const auto attend = [](const auto& cache) {
        for (const auto& entry : cache.entries) {
            if (const auto component = entry.second.second.lock()) component->attend();
        }
    };
    attend(endpoints_);
    attend(health_checkers_);
}

net::Callback ComponentCache::note_change() {
    return [this] { schedule_report(); };
}

Sites ComponentCache::sites(const config::Settings& settings, const Sites& running) {
    Sites sites = predecessors_of(settings.sites, running);
    for (size_t index = 0; index < sites.size(); ++index) {
        std::shared_ptr<SiteController>& site = sites[index];
        if (!site || !site->follows(settings.sites[index], settings.cluster))
            site = std::make_shared<SiteController>(*this, settings.sites[index], settings.cluster, site);
    }
    schedule_report();
    return sites;
}

std::shared_ptr<certs::CertificateReloader> ComponentCache::certificate(
    const config::Site& site, const certs::CertificateReloader* predecessor) {
    const auto make = [&] {
        auto reloader =
            std::make_shared<certs::CertificateReloader>(files_, site.label, site.certificate, note_change());
        if (predecessor != nullptr) reloader->succeed(*predecessor);
        return reloader;
    };
    // What one site learns from the cluster must not bind another, such as the one that it may replace.
    const bool is_shared = site.webhook_configs.empty() && site.certificate.is_in_files();
    return is_shared ? certificates_.get(site.label, site.certificate, make) : make();
}

std::shared_ptr<certs::BundleReloader> ComponentCache::client_trust(const std::string& path) {
    return std::make_shared<certs::BundleReloader>(files_, path, IfRemoved::withdraw, note_change());
}

std::shared_ptr<upstream::Endpoint> ComponentCache::endpoint(const config::Backend& backend) {
    const config::Backend address = upstream::Endpoint::address_of(backend);
    return endpoints_.get(address.text(), address, [&] {
        std::shared_ptr<certs::BundleReloader> trust;
        if (backend.url.scheme == config::Url::Scheme::https && !backend.insecure && !backend.passthrough)
            trust =
                std::make_shared<certs::BundleReloader>(files_, backend.ca, IfRemoved::keep, note_change());
        schedule_report();
        auto endpoint = std::make_shared<upstream::Endpoint>(loop_, listeners_, address, trust,
                                                             [this] { check_requests_.wake(); });
        if (mode_ == issuer::Issuer::Mode::dry_run) endpoint->never_repeat();
        return endpoint;
    });
}

std::shared_ptr<upstream::HealthChecker> ComponentCache::health_checker(const config::Site& site,
                                                                        const config::Backend& backend) {
    const auto make = [&] {
        return std::make_shared<upstream::HealthChecker>(loop_, backend, endpoint(backend), note_change(),
                                                         [this] { check_requests_.wake(); });
    };
    // What one site learns from the cluster must not bind another, such as the one that it may replace.
    return site.webhook_configs.empty() ? health_checkers_.get(site.label, backend, make)
                                        : health_checkers_.add({}, {}, make());
}

std::shared_ptr<upstream::HostWatch> ComponentCache::host_watch(const config::Url& url) {
    return host_watches_.get(
        url.host, {}, [&] { return std::make_shared<upstream::HostWatch>(loop_, url, note_change()); });
}

std::shared_ptr<kube::Watch> ComponentCache::watch(const config::Site& site, const config::KubeObject& object,
                                                   const config::Cluster& cluster) {
    const kube::Access access = site.certificate.issue ? kube::Access::write : kube::Access::read;
    return watches_.get(object.name, {object, cluster, access}, [&] {
        return std::make_shared<kube::Watch>(loop_, cluster, object, access, note_change());
    });
}

std::shared_ptr<certs::Exporter> ComponentCache::exporter(const config::Certificate& settings) {
    if (settings.export_folder.empty() || mode_ == issuer::Issuer::Mode::dry_run) return nullptr;
    return exporters_.get(settings.export_folder, settings.secret, [&] {
        return std::make_shared<certs::Exporter>(loop_, settings.export_folder, note_change());
    });
}

std::shared_ptr<spool::Queue> ComponentCache::queue(const config::Site& site, const config::Path& path) {
    return path.spool.empty() || mode_ == issuer::Issuer::Mode::dry_run ? nullptr : spools_.queue(site, path);
}

std::unique_ptr<issuer::Issuer> ComponentCache::issuer(const config::Site& site,
                                                       const config::Cluster& cluster) {
    const config::Certificate& settings = site.certificate;
    if (!settings.issue) return nullptr;
    if (!settings.secret)
        return std::make_unique<issuer::FolderIssuer>(files_, settings, mode_, note_change());
    std::vector<issuer::ClusterIssuer::SharedWatch> webhook_configs;
    webhook_configs.reserve(site.webhook_configs.size());
    for (const config::KubeObject& object : site.webhook_configs)
        webhook_configs.push_back(watch(site, object, cluster));
    return std::make_unique<issuer::ClusterIssuer>(loop_, settings, watch(site, *settings.secret, cluster),
                                                   webhook_configs, mode_, note_change());
}

}  // namespace hookgate::app
