#pragma once

#include <deque>
#include <functional>

#include "hookgate/downstream/server.h"
#include "peers.h"

namespace hookgate::fuzz {

/// One step of a script: `~`, a letter, and all up to the next `~`. A script begins as if with `~s`.
struct Step {
    char letter;
    std::string_view text;

    /// Takes a byte from the front of the text. Digits mean themselves, and `a` means 49.
    uint8_t take_number();
};

/// A worker's whole data path, between callers and a backend, on a loop that is turned by hand and a
/// clock that stands still. The steps that every script has:
///
///     ~sTEXT  say TEXT           ~1TEXT  a byte at a time    ~bN  say 2N KiB of filler
///     ~+      take the next step in the same turn of the loop as the last
///     ~C      callers stop or resume reading                 ~B   so does the backend
///     ~e      the caller half-closes                         ~x   it leaves
///     ~X      the backend closes its latest call's connection
///     ~kN     a check finds the backend up, without its route, lost, or down
///     ~tN     time passes        ~d  the next phase of stopping
///     ~l      a reload sets low limits                       ~f   a reload trusts the caller as a forwarder
class Scene {
public:
    Scene();

    /// Dials, and shakes hands.
    Caller& add_caller(bool speaks_http2);

    /// Then lets time run out, and checks that the proxy has let go of everything.
    void play(std::string_view script);

    /// The target's part: whose words the script holds, its further steps, and what an honest peer does.
    std::function<void(std::string_view)> say;
    std::function<void(Step)> on_step;
    std::function<bool()> on_turn = [] { return false; };

    Backend& backend;
    std::deque<Caller> callers;
    Caller* speaker = nullptr;  ///< The caller that steps act on.

private:
    void take(Step step);
    void settle();
    void publish();
    void report_check(unsigned finding);
    void wind_down();

    net::Loop& loop_;
    size_t descriptors_;
    proxy::Totals totals_;
    config::Settings settings_;
    std::shared_ptr<const config::Settings> published_settings_;
    std::shared_ptr<proxy::SiteStats> stats_ = std::make_shared<proxy::SiteStats>();
    upstream::EndpointView endpoint_;
    upstream::BackendView view_;
    gate::Gate::Phase phase_ = gate::Gate::Phase::running;
    std::optional<proxy::Context> context_;
    std::optional<downstream::Server> server_;
    size_t filler_left_ = 512 * KiB;
    bool callers_read_ = true;
    bool backend_reads_ = true;
};

}  // namespace hookgate::fuzz
