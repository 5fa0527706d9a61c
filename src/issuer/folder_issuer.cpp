#include "hookgate/issuer/folder_issuer.h"

#include <unistd.h>

#include <array>

#include "hookgate/base/atomic_folder.h"
#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/config/addresses.h"

namespace hookgate::issuer {
namespace {

constexpr Duration folder_tick{1000};

/// How callers on this host, and on its network, would name it.
std::vector<std::string> names_of_this_host() {
    std::vector<std::string> names = {"localhost", "127.0.0.1", "::1"};
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    if (const Result<std::string> name = config::parse_host(host.data())) add_once(names, *name);
    return names;
}

certs::FileWatch::Paths stored_paths(const std::string& folder) {
    certs::FileWatch::Paths paths;
    for (const std::string& name : stored_files) paths.push_back(join({folder, name}, "/"));
    return paths;
}

/// Whether it wrote. It does not if another process has changed the files since they were `observed`.
Result<bool> compare_and_swap(const std::string& path, const Files& observed, const Files& files) {
    const Result<AtomicFolder> folder = AtomicFolder::lock(path, 0755);
    if (!folder) return folder.problem();
    const Result<Files> present = folder->read(stored_files);
    if (!present) return present.problem();
    if (*present != observed) return false;
    if (std::optional<Problem> problem = folder->replace(files, private_files, observed)) return *problem;
    return true;
}

}  // namespace

FolderIssuer::FolderIssuer(certs::FileWatch& files, const config::Certificate& settings, Mode mode,
                           net::Callback on_change)
    : files_(files),
      folder_(settings.folder),
      names_(settings.names.empty() ? names_of_this_host() : settings.names),
      mode_(mode),
      on_change_(std::move(on_change)),
      // Only a person empties a folder, and means to start again.
      planner_(folder_, settings.issue_lifetime, false),
      job_(files.loop()),
      next_look_(files.loop(), [this] { reconcile(); }),
      subscription_(files, stored_paths(folder_),
                    [this](const certs::SharedContents& contents) { on_contents(*contents); }) {}

std::vector<Problem> FolderIssuer::problems() const {
    for (const std::optional<Problem>& problem :
         {read_problem_, planner_.problem(), clock_problem_, write_problem_}) {
        if (problem) return {*problem};
    }
    return {};
}

void FolderIssuer::on_contents(const certs::Contents& contents) {
    observed_.clear();
    read_problem_.reset();
    for (size_t index = 0; index < stored_files.size(); ++index) {
        const Result<std::string>& file = contents.files[index];
        if (file) observed_[stored_files[index]] = *file;
        if (!file && file.problem().code != "file_missing") read_problem_ = file.problem();
    }
    planner_.observe({.files = observed_, .names = names_}, files_.loop().now());
    on_change_();
    // Someone may be half-way through removing or copying files.
    if (activity_ != Activity::starting) settled_at_ = files_.loop().now() + certs::writing_time;
    reconcile();
}

void FolderIssuer::reconcile() {
    next_look_.start(folder_tick);
    if (job_.running()) return;
    if (std::exchange(clock_problem_, planner_.clock_problem(today())) != clock_problem_) on_change_();
    std::optional<Planner::Write> write =
        read_problem_ ? std::nullopt : planner_.next_write(files_.loop().now(), today());
    if (!write && std::exchange(write_problem_, std::nullopt)) on_change_();
    set_activity(write && !write_problem_ ? Activity::writing : Activity::idle);
    if (!write || mode_ == Mode::dry_run) return;
    if (const Duration left = settled_at_ - files_.loop().now(); left > Duration(0))
        return next_look_.start(left);

    job_.start([folder = folder_, observed = observed_,
                files = std::move(write->files)] { return compare_and_swap(folder, observed, files); },
               [this, summary = std::move(write->summary)](const Result<bool>& wrote) {
                   write_problem_ = wrote ? std::nullopt : std::optional(wrote.problem());
                   if (wrote && *wrote) log::info("issuer wrote", {{"folder", folder_}, {"change", summary}});
                   if (wrote) files_.rescan();
                   if (!wrote) activity_ = Activity::idle;
                   next_look_.start(wrote ? certs::writing_time : folder_tick);
                   on_change_();
               });
}

void FolderIssuer::set_activity(Activity activity) {
    if (std::exchange(activity_, activity) != activity) on_change_();
}

}  // namespace hookgate::issuer
