#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hookgate/certs/bundle.h"
#include "hookgate/certs/file_watch.h"

namespace hookgate::certs {

/// Follows a file of trust anchors. A bad or partial replacement never displaces a good one.
/// It logs its own changes, and calls `on_change` (never from the constructor) after each.
class BundleReloader {
public:
    /// What a file means once it has been missing, or without a block, for a second.
    enum class IfRemoved { keep, withdraw };

    struct State {
        bool checked = false;  ///< The file has been read once.
        SharedBundle bundle;   ///< Null when there is none to use.
        /// Why the file on disk is not in use. Set whenever checked and null.
        std::optional<Problem> problem;
    };

    /// An empty `path` means the system's roots.
    BundleReloader(FileWatch& files, std::string path, IfRemoved if_removed, net::Callback on_change);

    const State& state() const;

private:
    /// Does the work, once for all reloaders of one file.
    class Follower;

    struct Listener : Link {
        Listener(net::Loop& loop, net::Callback on_change) : notice(loop, std::move(on_change)) {}
        net::EndOfTurn notice;
    };

    std::shared_ptr<Follower> follower_;
    Listener listener_;
};

}  // namespace hookgate::certs
