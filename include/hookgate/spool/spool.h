#pragma once

#include <condition_variable>
#include <span>
#include <thread>

#include "hookgate/spool/upkeep.h"

namespace hookgate::spool {

/// One folder of deliveries, and the thread that does all of its reading and writing. The jobs that come
/// while one commit is being synced share the next. Any thread may use it.
class Spool {
public:
    struct Job {
        Sync sync = Sync::no;
        /// Runs in a transaction. If that fails it runs again, so it must leave what it is given unchanged.
        std::function<void(Store&)> work;
        /// Follows on the spool's thread, with no problem if the work was committed. A job without it is
        /// tried until it succeeds.
        std::function<void(const std::optional<Problem>&)> done;
    };

    struct Status {
        /// Why the file is not open or, if it is, why a write has lately failed.
        std::optional<Problem> problem;
        bool has_parked = false;

        bool operator==(const Status&) const = default;
    };

    /// `on_change` is called on the spool's thread, when the status changes or a queue gets its id.
    Spool(std::string folder, Lineage lineage, std::function<void()> on_change);
    ~Spool() { close(); }
    Spool(const Spool&) = delete;
    Spool& operator=(const Spool&) = delete;

    /// Finishes the jobs that were posted, and closes the file. Later jobs are dropped.
    void close();

    Queue& queue(const std::string& site, const std::string& prefix);
    /// Also those that the file has from earlier settings.
    std::vector<const Queue*> queues() const;
    /// Null while another process may have other settings.
    void set_routes(Routes routes);
    /// Some delivery may be in the wrong queue.
    void reroute();
    /// While it is, no delivery may start. Each queue hears when that is over.
    bool is_rerouting() const { return is_rerouting_; }

    void post(Job job);
    /// Puts a refusal, such as for spool-max-size, in the status.
    void report(const Problem& problem);

    const std::string& folder() const { return folder_; }
    Status status() const;
    uint64_t size() const { return size_; }
    /// Whether the disk has kept the thread waiting for so long that no more jobs should be posted.
    bool is_stalled() const;

private:
    using Clock = std::chrono::steady_clock;

    void run();
    /// Runs `work`, and deals with what it throws.
    std::optional<Problem> attempt(const std::function<void()>& work);
    void open_file();
    void close_file(const Problem& problem);
    void register_queues();
    void run_jobs(std::vector<Job> jobs);
    std::optional<Problem> commit(std::span<const Job> jobs);
    bool keep_up();
    void recount(const std::set<int64_t>& ids);
    void recount_all();
    void publish_status();

    const std::string folder_;
    const Lineage lineage_;
    const std::function<void()> on_change_;
    BacklogFlags flags_;
    std::atomic<uint64_t> size_ = 0;
    std::atomic<bool> is_rerouting_ = false;
    std::atomic<Clock::time_point> busy_since_ = Clock::time_point::max();

    // Under the mutex
    mutable std::mutex mutex_;
    std::condition_variable wakeup_;
    std::map<std::pair<std::string, std::string>, Queue> queues_;
    std::vector<Job> jobs_;
    Routes routes_;
    Status status_;
    std::optional<Problem> write_problem_;
    Clock::time_point last_failure_;
    bool has_new_queues_ = true;
    bool has_new_routes_ = false;
    bool is_closing_ = false;

    // The thread's own
    std::optional<Store> store_;
    QueuesById open_queues_;
    Upkeep upkeep_;
    std::vector<Job> unfinished_;  ///< Those that are tried until they succeed.
    std::optional<Problem> open_problem_;
    std::string refused_file_;  ///< The identity of a file that must not be opened again.
    Clock::time_point last_commit_;
    bool has_log_ = true;
    int64_t parked_ = 0;

    std::thread thread_;
};

}  // namespace hookgate::spool
