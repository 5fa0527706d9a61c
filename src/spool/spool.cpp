#include "hookgate/spool/spool.h"

#include <sys/stat.h>

#include <algorithm>
#include <format>

#include "hookgate/base/log.h"

namespace hookgate::spool {
namespace {

using namespace std::chrono_literals;

/// Also how long another process's change can go unnoticed.
constexpr Duration upkeep_interval = 200ms;
constexpr Duration quiet_before_emptying_log = 1s;
constexpr Duration longest_stall = 5s;
/// A spool that is full and draining fails every other write, and should not look well in between.
constexpr Duration failure_is_recent = 10s;

std::string identity_of_file(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return "";
    return std::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
}

std::string identity_of(const std::string& folder) {
    return identity_of_file(Database::path_in(folder)) + " " +
           identity_of_file(Database::damage_note_in(folder));
}

bool forbids_writing(const Problem& problem) {
    return problem.code == "spool_damaged" || problem.code == "spool_newer";
}

}  // namespace

Spool::Spool(std::string folder, Lineage lineage, std::function<void()> on_change)
    : folder_(std::move(folder)),
      lineage_(lineage),
      on_change_(std::move(on_change)),
      thread_([this] { run(); }) {
    pthread_setname_np(thread_.native_handle(), "spool");
}

// From other threads

void Spool::close() {
    {
        const std::lock_guard lock(mutex_);
        is_closing_ = true;
    }
    wakeup_.notify_one();
    if (thread_.joinable()) thread_.join();
}

Queue& Spool::queue(const std::string& site, const std::string& prefix) {
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] = queues_.try_emplace({site, prefix}, *this, flags_, site, prefix);
    has_new_queues_ = has_new_queues_ || is_new;
    if (is_new) wakeup_.notify_one();
    return place->second;
}

std::vector<const Queue*> Spool::queues() const {
    const std::lock_guard lock(mutex_);
    std::vector<const Queue*> all;
    all.reserve(queues_.size());
    for (const auto& [name, queue] : queues_) all.push_back(&queue);
    return all;
}

void Spool::set_routes(Routes routes) {
    {
        const std::lock_guard lock(mutex_);
        routes_ = std::move(routes);
    }
    reroute();
}

void Spool::reroute() {
    const std::lock_guard lock(mutex_);
    has_new_routes_ = is_rerouting_ = true;
    wakeup_.notify_one();
}

void Spool::post(Job job) {
    {
        const std::lock_guard lock(mutex_);
        if (is_closing_) return;
        jobs_.push_back(std::move(job));
    }
    wakeup_.notify_one();
}

void Spool::report(const Problem& problem) {
    const std::lock_guard lock(mutex_);
    write_problem_ = problem;
    last_failure_ = Clock::now();
}

Spool::Status Spool::status() const {
    const std::lock_guard lock(mutex_);
    return status_;
}

bool Spool::is_stalled() const {
    return busy_since_.load() < Clock::now() - longest_stall;
}

// The thread

void Spool::run() {
    // Waking this thread must not take the core from the worker that woke it.
    const sched_param no_priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
    Clock::time_point next_upkeep = Clock::now();
    for (bool is_last_round = false; !is_last_round;) {
        std::vector<Job> jobs;
        bool has_news = false;
        {
            std::unique_lock lock(mutex_);
            busy_since_ = Clock::time_point::max();
            wakeup_.wait_until(lock, next_upkeep, [&] {
                return !jobs_.empty() || has_new_queues_ || has_new_routes_ || is_closing_;
            });
            busy_since_ = Clock::now();
            jobs.swap(jobs_);
            has_news = has_new_queues_ || has_new_routes_;
            if (std::exchange(has_new_routes_, false)) upkeep_.set_routes(routes_);
            is_last_round = is_closing_;
        }

        const bool is_upkeep_due = has_news || is_last_round || Clock::now() >= next_upkeep;
        if (store_ && store_->has_moved())
            close_file({"spool_failing", Database::path_in(folder_),
                        "it or its lock file was moved or deleted while in use",
                        "put its folder back, or let hookgate start a new spool"});
        if (is_upkeep_due) {
            if (!store_ && !is_last_round) open_file();
            register_queues();
            std::move(unfinished_.begin(), unfinished_.end(), std::back_inserter(jobs));
            unfinished_.clear();
        }
        run_jobs(std::move(jobs));
        if (is_upkeep_due) next_upkeep = Clock::now() + (keep_up() ? 0ms : upkeep_interval);
        publish_status();
    }
    unfinished_.clear();
    store_.reset();
}

std::optional<Problem> Spool::attempt(const std::function<void()>& work) {
    if (!store_) return open_problem_;
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        forbids_writing(error.problem) ? close_file(error.problem) : report(error.problem);
        return error.problem;
    }
}

void Spool::open_file() {
    if (refused_file_ == identity_of(folder_)) return;
    try {
        store_.emplace(folder_, lineage_, flags_);
        recount_all();
        open_problem_.reset();
        refused_file_.clear();
    } catch (const Error& error) {
        close_file(error.problem);
    }
}

void Spool::close_file(const Problem& problem) {
    if (store_) store_->database().set_writes_on_close(false);
    store_.reset();
    for (const auto& [id, queue] : std::exchange(open_queues_, {})) {
        queue->id_ = 0;
        queue->update({});
    }
    parked_ = 0;
    if (forbids_writing(problem)) refused_file_ = identity_of(folder_);
    if (problem != open_problem_) log::error("the spool cannot be used", {{"reason", problem.text()}});
    open_problem_ = problem;
}

/// Gives each queue its id, and sets its flag, which a power cut may have left wrong.
void Spool::register_queues() {
    std::vector<Queue*> fresh;
    {
        const std::lock_guard lock(mutex_);
        has_new_queues_ = false;
        for (auto& [name, queue] : queues_) {
            if (queue.id() == 0) fresh.push_back(&queue);
        }
    }
    if (fresh.empty()) return;
    attempt([&] {
        QueuesById found;
        const std::set<int64_t> ids = store_->transact(Sync::no, [&] {
            for (Queue* const queue : fresh) found[store_->queue_id(queue->site, queue->prefix)] = queue;
        });
        for (const auto& [id, queue] : found) queue->id_ = id;
        open_queues_.merge(found);
        recount(ids);
        on_change_();
    });
}

void Spool::run_jobs(std::vector<Job> jobs) {
    if (jobs.empty()) return;
    const bool failed_together = commit(jobs).has_value();
    for (Job& job : jobs) {
        // What fails for one must not fail the others. On a full disk, the log's own space is all there is.
        std::optional<Problem> problem;
        if (failed_together) {
            attempt([&] { store_->database().restart_log(); });
            problem = commit({&job, 1});
        }
        if (job.done) {
            job.done(problem);
        } else if (problem && store_) {
            unfinished_.push_back(std::move(job));
        }
    }
}

std::optional<Problem> Spool::commit(std::span<const Job> jobs) {
    const bool syncs =
        std::any_of(jobs.begin(), jobs.end(), [](const Job& job) { return job.sync == Sync::yes; });
    std::set<int64_t> touched;
    std::optional<Problem> problem = attempt([&] {
        touched = store_->transact(syncs ? Sync::yes : Sync::no, [&] {
            for (const Job& job : jobs) job.work(*store_);
        });
    });
    if (problem) return problem;
    has_log_ = true;
    last_commit_ = Clock::now();
    // The jobs are committed, whatever comes of this.
    attempt([&] { recount(touched); });
    return std::nullopt;
}

/// Returns whether more is due at once.
bool Spool::keep_up() {
    std::optional<Upkeep::Step> step;
    attempt([&] {
        if (store_->database().has_changed_elsewhere()) {
            recount_all();
            reroute();  // A delivery that is retried may have been stored under earlier settings.
        }
        step = upkeep_.next_step(*store_, open_queues_);
        if (!step && has_log_ && Clock::now() - last_commit_ >= quiet_before_emptying_log)
            has_log_ = !store_->database().empty_log();
        if (upkeep_.is_rerouting() || !is_rerouting_) return;
        {
            const std::lock_guard lock(mutex_);
            is_rerouting_ = has_new_routes_;
        }
        recount_all();
    });
    if (!step || !store_) return false;
    const Job job{.work = [&](Store& /*store*/) { step->work(); }};
    const bool has_failed = commit({&job, 1}).has_value();
    if (has_failed) attempt([&] { store_->database().restart_log(); });
    if (!has_failed) step->commit();
    return !has_failed;
}

void Spool::recount(const std::set<int64_t>& ids) {
    for (const int64_t id : ids) {
        const auto found = open_queues_.find(id);
        if (found == open_queues_.end()) continue;
        const Store::Counts counts = store_->counts(id);
        parked_ += counts.parked - found->second->counts().parked;
        found->second->update(counts);
    }
    size_ = store_->database().size();
}

void Spool::recount_all() {
    std::set<int64_t> ids;
    for (const Store::QueueName& name : store_->queues()) {
        queue(name.site, name.prefix);
        ids.insert(name.id);
    }
    recount(ids);
    has_log_ = true;
    last_commit_ = Clock::now();
}

void Spool::publish_status() {
    {
        const std::lock_guard lock(mutex_);
        if (Clock::now() - last_failure_ > failure_is_recent) write_problem_.reset();
        const Status status{open_problem_ ? open_problem_ : write_problem_, parked_ > 0};
        if (status == status_) return;
        status_ = status;
    }
    on_change_();
}

}  // namespace hookgate::spool
