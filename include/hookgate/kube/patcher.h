#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/kube/watch.h"

namespace hookgate::kube {

/// Changes the object that a watch follows. Each change applies only to the state that the watch last showed,
/// and the next waits until the watch shows another.
class Patcher {
public:
    /// The watch must outlive it. `on_change` says that it has become ready, or that its problem has changed.
    Patcher(net::Loop& loop, const Watch& watch, net::Callback on_change);

    /// Whether it would send a change now.
    bool is_ready() const;
    /// Whether a change has been sent, and is expected to show in the watch.
    bool is_pending() const;
    /// Whether changes have come so often that they are being slowed down.
    bool is_throttled() const;
    /// How many changes it has made.
    unsigned patches() const { return patches_; }
    /// Why the last change failed.
    const std::optional<Problem>& problem() const { return problem_; }
    /// For when the change that failed is not needed any more.
    void clear_problem() { problem_.reset(); }

    void create_empty_secret();
    /// Other keys stay. It also removes `renew_annotation`. `summary` is logged if the change is made.
    void set_data(const Files& files, std::string summary);
    /// Takes the index of each webhook to change, and its new bundle in PEM.
    void set_ca_bundles(const std::map<size_t, std::string>& bundles, std::string summary);

private:
    enum class State {
        ready,
        sending,
        awaiting_watch,  ///< Until it shows a new version, or for a second.
        backing_off,
    };

    void send(std::string_view type, std::string body, std::string_view verb, std::string summary);
    void on_reply(const Result<Client::Reply>& reply, std::string_view verb, const std::string& summary);
    std::string seen_version() const;

    net::Loop& loop_;
    const Watch& watch_;
    net::Callback on_change_;
    State state_ = State::ready;
    std::string patched_version_;
    unsigned patches_ = 0;
    std::optional<Problem> problem_;
    Instant
        allowance_from_;  ///< Each write moves it on, so that it passes the present if they come too often.

    Client client_;
    net::Timer wait_;
};

}  // namespace hookgate::kube
