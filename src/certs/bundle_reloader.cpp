#include "hookgate/certs/bundle_reloader.h"

#include <map>
#include <tuple>

#include "hookgate/base/log.h"

namespace hookgate::certs {
namespace {

using namespace std::chrono_literals;

constexpr Duration removal_time = 1s;
constexpr Duration system_retry_interval = 5s;

bool means_removal(const Problem& problem) {
    return problem.code == "file_missing" || problem.code == "file_empty" || problem.code == "unknown_format";
}

}  // namespace

class BundleReloader::Follower {
public:
    using Key = std::tuple<FileWatch*, std::string, IfRemoved>;

    static std::shared_ptr<Follower> of(const Key& key) {
        std::weak_ptr<Follower>& entry = all()[key];
        auto follower = entry.lock();
        if (!follower) entry = follower = std::make_shared<Follower>(key);
        return follower;
    }

    explicit Follower(Key key)
        : key_(std::move(key)), job_(files().loop()), timer_(files().loop(), [this] { on_time(); }) {
        if (path().empty()) {
            load_system_roots();
        } else {
            subscription_.emplace(files(), std::vector{path()},
                                  [this](const SharedContents& contents) { on_file(contents); });
        }
    }
    ~Follower() { all().erase(key_); }

    const State& state() const { return state_; }

    void add(Listener& listener) {
        listeners_.push_back(listener);
        if (state_.checked) listener.notice.schedule();
    }

private:
    static std::map<Key, std::weak_ptr<Follower>>& all() {
        thread_local std::map<Key, std::weak_ptr<Follower>> followers;
        return followers;
    }

    FileWatch& files() const { return *std::get<FileWatch*>(key_); }
    const std::string& path() const { return std::get<std::string>(key_); }
    bool withdraws(const Problem& problem) const {
        return std::get<IfRemoved>(key_) == IfRemoved::withdraw && means_removal(problem);
    }

    void load_system_roots() {
        job_.start(system_bundle, [this](const Result<SharedBundle>& roots) {
            if (!roots) timer_.start(system_retry_interval);
            adopt({roots});
        });
    }

    /// The file's meaning, and a hash of its bytes.
    struct Reading {
        Result<SharedBundle> bundle;
        size_t hash = 0;
        SharedBundle meanwhile;  ///< What to trust until the file has settled.
    };

    void on_file(const SharedContents& contents) {
        timer_.stop();
        job_.start(
            [contents, path = path(), in_use = state_.bundle, hash_in_use = hash_in_use_]() -> Reading {
                const Result<std::string>& file = contents->files.front();
                if (!file) return {file.problem()};
                const size_t hash = std::hash<std::string>()(*file);
                if (in_use && hash == hash_in_use) return {in_use, hash, in_use};
                const Result<SharedBundle> bundle = parse_bundle(*file, path);
                if (!bundle) return {bundle};
                return {bundle, hash, in_use && !contents->swapped_in ? joined(*bundle, in_use) : *bundle};
            },
            [this](Reading reading) { on_reading(std::move(reading)); });
    }

    /// A write in progress may have yet to reach an anchor in use. So what it adds is trusted at once, and
    /// what it lacks only leaves once the file has settled.
    void on_reading(Reading reading) {
        const Result<SharedBundle>& bundle = reading.bundle;
        if (!state_.bundle || (bundle && *bundle == reading.meanwhile)) return adopt(reading);
        if (bundle && reading.meanwhile != state_.bundle) adopt({reading.meanwhile});
        timer_.start(bundle ? settling_time : withdraws(bundle.problem()) ? removal_time : writing_time);
        waiting_ = std::move(reading);
    }

    void on_time() {
        if (path().empty()) return load_system_roots();
        adopt(*waiting_);
    }

    void adopt(const Reading& reading) {
        State next{.checked = true, .bundle = state_.bundle};
        if (reading.bundle) {
            next.bundle = *reading.bundle;
            hash_in_use_ = reading.hash;
        } else {
            next.problem = reading.bundle.problem();
            if (withdraws(*next.problem)) next.bundle.reset();
        }
        waiting_.reset();
        if (next.bundle == state_.bundle && next.problem == state_.problem) return;

        if (next.problem && state_.bundle) {
            log::warning(
                next.bundle ? "CA bundle refused; the earlier one stays in use" : "CA bundle withdrawn",
                {{"reason", next.problem->text()}});
        } else if (next.bundle != state_.bundle) {
            log::info("CA bundle loaded",
                      {{"source", next.bundle->source}, {"certificates", std::to_string(next.bundle->size)}});
        }
        state_ = std::move(next);
        listeners_.for_each([](Listener& listener) { listener.notice.schedule(); });
    }

    const Key key_;
    State state_;
    size_t hash_in_use_ = 0;
    std::optional<Reading> waiting_;
    List<Listener> listeners_;
    net::Job job_;
    net::Timer timer_;
    std::optional<FileWatch::Subscription> subscription_;
};

BundleReloader::BundleReloader(FileWatch& files, std::string path, IfRemoved if_removed,
                               net::Callback on_change)
    : follower_(Follower::of({&files, std::move(path), if_removed})),
      listener_(files.loop(), std::move(on_change)) {
    follower_->add(listener_);
}

const BundleReloader::State& BundleReloader::state() const {
    return follower_->state();
}

}  // namespace hookgate::certs
