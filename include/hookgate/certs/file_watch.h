#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/result.h"
#include "hookgate/certs/folder_watch.h"
#include "hookgate/net/events.h"

namespace hookgate::certs {

/// The bytes of some files, as they stood together at one moment.
struct Contents {
    std::vector<Result<std::string>> files;
    /// The first was put in place by a rename, of itself, a link or a folder, so it is not half written.
    bool swapped_in = false;
};
using SharedContents = std::shared_ptr<const Contents>;

/// Files that belong together are written within this time, so a fault is news only once it is this old.
constexpr Duration writing_time{250};
/// A file written in place that lacks something may be a write that has paused. It is believed after this.
constexpr Duration settling_time{2000};

/// Finds changes to files by their content. It watches their folders, and polls each second too.
/// One serves the whole process, and must outlive its subscribers.
class FileWatch {
public:
    using Paths = std::vector<std::string>;

    /// Hands over the files' contents soon after it is made, and then whenever they differ.
    class Subscription : public Link {
    public:
        /// `on_second` is called just after each second of the wall clock begins, even if there are no paths.
        /// Neither callback may make or destroy a subscription.
        Subscription(FileWatch& files, Paths paths, std::function<void(SharedContents)> on_contents,
                     net::Callback on_second = {});

    private:
        friend FileWatch;

        std::function<void(SharedContents)> on_contents_;
        net::Callback on_second_;
        std::optional<size_t> hash_;
    };

    explicit FileWatch(net::Loop& loop);

    /// Looks at every file now.
    void rescan();

    net::Loop& loop() const { return loop_; }

private:
    /// How closely to look. Each includes the ones before.
    enum class Depth { none, metadata, content, folders };

    /// What events have told of a group since its last look. Each includes the ones before.
    enum class Heard { nothing, change, rename };

    /// What is known of a group's files.
    struct Marks {
        size_t metadata = 0;
        std::optional<size_t> content;
        // Of the first file.
        uint64_t inode = 0;
        size_t first_content = 0;
        bool swapped_in = false;
    };

    /// The subscribers to one list of paths.
    struct Group {
        List<Subscription> subscribers;
        Marks marks;
        FolderWatch::Spots spots;
        Depth due = Depth::none;
        bool has_newcomer = false;
        Heard heard = Heard::nothing;
    };

    struct Look;

    void on_second();
    void on_events(const FolderWatch::Events* events);
    void ask(Group& group, Depth depth);
    void scan();
    void on_scanned(std::vector<Look> looks);
    void start_watching();
    void explain_polling(int error);

    net::Loop& loop_;
    std::map<Paths, Group> groups_;  ///< Only scan() erases, so a running job's groups stay.
    size_t seconds_ = 0;
    bool spots_changed_ = false;
    bool explained_polling_ = false;
    FolderWatch folders_;
    net::Job job_;
    net::EndOfTurn next_scan_;
    net::Timer watch_start_;
    net::Timer second_;
};

}  // namespace hookgate::certs
