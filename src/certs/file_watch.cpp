#include "hookgate/certs/file_watch.h"

#include <sys/stat.h>

#include <algorithm>

#include "hookgate/base/file.h"
#include "hookgate/base/log.h"
#include "hookgate/base/text.h"

namespace hookgate::certs {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_file_size = 4 * MiB;
/// With more groups than this, they take turns to be read; the rest are read if their metadata changed.
constexpr size_t reads_per_second = 32;
/// Closing an inotify instance stalls for some 10 ms, which `hookgate check` is spared by ending sooner.
constexpr Duration watch_delay = 25ms;

size_t mix(size_t hash, size_t value) {
    constexpr size_t multiplier = 0x01000193;
    return (hash ^ value) * multiplier + 1;
}

size_t hash_metadata(const FileWatch::Paths& paths) {
    size_t hash = 0;
    for (const std::string& path : paths) {
        struct stat status{};
        stat(path.c_str(), &status);
        for (const size_t part : std::initializer_list<size_t>{
                 status.st_dev, status.st_ino, static_cast<size_t>(status.st_size),
                 static_cast<size_t>(status.st_ctim.tv_sec), static_cast<size_t>(status.st_ctim.tv_nsec)}) {
            hash = mix(hash, part);
        }
    }
    return hash;
}

uint64_t inode_of(const std::string& path) {
    struct stat status{};
    stat(path.c_str(), &status);
    return status.st_ino;
}

size_t hash_file(const Result<std::string>& file) {
    return std::hash<std::string>()(file ? *file : file.problem().why);
}

size_t hash_contents(const Contents& contents) {
    size_t hash = 0;
    for (const auto& file : contents.files) hash = mix(hash, hash_file(file));
    return hash;
}

Contents read_files(const FileWatch::Paths& paths) {
    Contents contents;
    for (const std::string& path : paths) contents.files.push_back(read_file(path, max_file_size));
    return contents;
}

/// Certificates begin and end on whole seconds. The margin allows for a timer that fires early.
Duration until_next_second() {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::ceil<Duration>(1s - now % 1s) + 2ms;
}

}  // namespace

/// One group's part in a scan.
struct FileWatch::Look {
    Group* group;  ///< Not for the job to touch.
    Paths paths;
    Depth depth;
    Marks marks;
    Heard heard;

    SharedContents contents;  ///< Set if they differ from what `marks` told of.
    FolderWatch::Spots spots;
    int watch_error = 0;

    void perform(const FolderWatch::Tracer& tracer) {
        if (depth == Depth::folders) trace(tracer);
        size_t metadata = hash_metadata(paths);
        if (depth == Depth::metadata && metadata == marks.metadata) return;
        // Files that changed unannounced may have been mounted over, and lie in other folders now.
        if (depth != Depth::folders && metadata != marks.metadata) trace(tracer);

        // Two opens can straddle a swap of the whole folder.
        Contents fresh;
        uint64_t inode = 0;
        for (int attempt = 0; attempt < 3; ++attempt) {
            marks.metadata = metadata;
            fresh = read_files(paths);
            inode = inode_of(paths.front());
            metadata = hash_metadata(paths);
            if (metadata == marks.metadata) break;
        }
        note_arrival(inode, hash_file(fresh.files.front()));
        fresh.swapped_in = marks.swapped_in;
        const size_t hash = hash_contents(fresh);
        if (std::exchange(marks.content, hash) != hash)
            contents = std::make_shared<Contents>(std::move(fresh));
    }

    /// A new inode means a rename, unless the file was found missing or events tell of none: then it may have
    /// been deleted, and be growing again.
    void note_arrival(uint64_t inode, size_t content) {
        if (std::exchange(marks.first_content, content) != content) marks.swapped_in = false;
        if (const uint64_t before = std::exchange(marks.inode, inode); before != inode)
            marks.swapped_in = heard == Heard::rename || (heard == Heard::nothing && before != 0);
    }

    void trace(const FolderWatch::Tracer& tracer) {
        depth = Depth::folders;
        for (const std::string& path : paths) watch_error = std::max(watch_error, tracer.trace(path, spots));
    }
};

FileWatch::Subscription::Subscription(FileWatch& files, Paths paths,
                                      std::function<void(SharedContents)> on_contents,
                                      net::Callback on_second)
    : on_contents_(std::move(on_contents)), on_second_(std::move(on_second)) {
    Group& group = files.groups_[std::move(paths)];
    group.subscribers.push_back(*this);
    group.has_newcomer = true;
    files.ask(group, Depth::folders);
}

FileWatch::FileWatch(net::Loop& loop)
    : loop_(loop),
      folders_(loop, [this](const FolderWatch::Events* events) { on_events(events); }),
      job_(loop),
      next_scan_(loop, [this] { scan(); }),
      watch_start_(loop, [this] { start_watching(); }),
      second_(loop, [this] { on_second(); }) {
    uv_update_time(loop.uv());
    watch_start_.start(watch_delay);
    second_.start(until_next_second());
}

void FileWatch::rescan() {
    for (auto& [paths, group] : groups_) ask(group, Depth::folders);
    next_scan_.schedule();
}

void FileWatch::start_watching() {
    if (const int error = folders_.open(); error != 0) return explain_polling(error);
    rescan();
}

void FileWatch::explain_polling(int error) {
    if (std::exchange(explained_polling_, true)) return;
    log::warning("cannot watch folders, so changes to files take up to a second to be seen",
                 {{"reason", error == ENOSPC   ? "no inotify watches are left"
                             : error == EMFILE ? "no inotify instances or descriptors are left"
                                               : errno_text(error)},
                  {"fix", error == ENOSPC ? "raise the sysctl fs.inotify.max_user_watches"
                                          : "raise the sysctl fs.inotify.max_user_instances"}});
}

void FileWatch::on_second() {
    second_.start(until_next_second());
    if (!folders_.is_open() && !watch_start_.running()) start_watching();
    const size_t turns = groups_.size() / reads_per_second + 1;
    size_t place = ++seconds_;
    for (auto& [paths, group] : groups_) {
        ask(group, place++ % turns == 0 ? Depth::content : Depth::metadata);
        group.subscribers.for_each([](Subscription& subscriber) {
            if (subscriber.on_second_) subscriber.on_second_();
        });
    }
}

void FileWatch::on_events(const FolderWatch::Events* events) {
    if (events == nullptr) return rescan();
    for (auto& [paths, group] : groups_) {
        for (const FolderWatch::Spot& spot : group.spots) {
            if (!events->changed.contains(spot)) continue;
            group.heard =
                std::max(group.heard, events->renamed_onto.contains(spot) ? Heard::rename : Heard::change);
            ask(group, Depth::folders);
        }
    }
}

void FileWatch::ask(Group& group, Depth depth) {
    group.due = std::max(group.due, depth);
    next_scan_.schedule();
}

void FileWatch::scan() {
    if (job_.running()) return;
    const bool some_left =
        std::erase_if(groups_, [](const auto& entry) { return entry.second.subscribers.empty(); }) > 0;
    if (std::exchange(spots_changed_, false) || some_left) {
        std::set<int> in_use;
        for (const auto& [paths, group] : groups_) {
            for (const FolderWatch::Spot& spot : group.spots) in_use.insert(spot.watch);
        }
        folders_.keep_only(in_use);
    }

    std::vector<Look> looks;
    for (auto& [paths, group] : groups_) {
        if (group.due == Depth::none || paths.empty()) continue;
        if (std::exchange(group.has_newcomer, false)) group.marks.content.reset();
        looks.push_back({&group, paths, std::exchange(group.due, Depth::none), group.marks,
                         std::exchange(group.heard, Heard::nothing)});
    }
    if (looks.empty()) return folders_.resume();

    folders_.pause();
    job_.start(
        [looks = std::move(looks), tracer = folders_.tracer()]() mutable {
            for (Look& look : looks) look.perform(tracer);
            return std::move(looks);
        },
        [this](std::vector<Look> done) { on_scanned(std::move(done)); });
}

void FileWatch::on_scanned(std::vector<Look> looks) {
    for (Look& look : looks) {
        Group& group = *look.group;
        group.marks = look.marks;
        if (look.watch_error != 0) explain_polling(look.watch_error);
        if (look.depth == Depth::folders && look.spots != group.spots) {
            folders_.remember(look.spots);
            group.spots = std::move(look.spots);
            spots_changed_ = true;
        }
        if (!look.contents) continue;
        group.subscribers.for_each([&](Subscription& subscriber) {
            if (std::exchange(subscriber.hash_, look.marks.content) != look.marks.content) {
                subscriber.on_contents_(look.contents);
            }
        });
    }
    next_scan_.schedule();
}

}  // namespace hookgate::certs
