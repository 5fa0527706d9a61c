#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/certs/bundle_reloader.h"
#include "hookgate/certs/choice.h"
#include "hookgate/certs/file_watch.h"
#include "hookgate/certs/identity.h"
#include "hookgate/config/settings.h"

namespace hookgate::certs {

/// Follows one site's certificate and the clock, and decides what to serve.
/// It logs its own changes, and calls `on_change` (never from the constructor) after each.
class CertificateReloader {
public:
    struct State {
        bool checked = false;            ///< The files have been read once, and the last demand() is applied.
        SharedIdentity served;           ///< Null when nothing at hand is good.
        std::optional<Summary> on_disk;  ///< None when the files hold no readable certificate.
        /// Why the files on disk are not served. Set whenever checked and not served.
        std::optional<Problem> problem;
        std::vector<Problem>
            rejections;         ///< Why some of the cluster's webhooks will not accept what is served.
        uint64_t loads = 0;     ///< Certificates put into service.
        uint64_t refusals = 0;  ///< Replacements refused while a good one stayed in service.
    };

    CertificateReloader(FileWatch& files, std::string site, config::Certificate settings,
                        net::Callback on_change);

    /// Takes new contents. Those of files come by themselves, and those of a Secret from whoever watches it.
    void offer(SharedContents contents);

    /// Says which of the cluster's webhooks will verify the certificate, in place of any earlier ones.
    /// What is served stays so until they have been checked.
    void demand(Webhooks webhooks);

    /// Carries on from the reloader of a site's earlier settings: what that one serves stays in service for
    /// as long as it meets the new ones. Call it before the loop turns.
    void succeed(const CertificateReloader& predecessor);

    const State& state() const { return state_; }
    bool is_evaluating() const { return job_.running(); }
    /// Null unless `ca` is set.
    const BundleReloader* trust() const { return ca_ ? &*ca_ : nullptr; }

private:
    void on_ca();
    void on_second();
    void evaluate();
    void conclude(const Choice& choice);
    void serve(const Choice& choice);
    void report(const Choice& choice);
    void warn_if_ending();
    /// Whether `moment` is less than `patience` ago. If so, evaluates again once it is not.
    bool wait_out(Instant moment, Duration patience);

    FileWatch& files_;
    const std::string site_;
    const config::Certificate settings_;
    Webhooks webhooks_;
    net::Callback on_change_;
    State state_;

    SharedContents unread_;  ///< Held only until they are decoded.
    std::shared_ptr<const OnDisk> on_disk_;
    SharedPair last_served_;  ///< Outlasts its service, since trust may return.
    Instant files_changed_;
    bool swapped_in_ = false;
    Instant ca_changed_;
    Date validated_at_;
    Date validated_until_ = Date::max();
    bool refusal_counted_ = false;
    std::optional<Term> warned_of_;

    net::Job job_;
    net::Timer patience_;
    std::optional<BundleReloader> ca_;
    FileWatch::Subscription subscription_;
};

}  // namespace hookgate::certs
