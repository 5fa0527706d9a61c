#pragma once

#include <list>
#include <memory>

#include "hookgate/issuer/issuer.h"
#include "hookgate/issuer/rivals.h"
#include "hookgate/kube/patcher.h"

namespace hookgate::issuer {

/// Keeps the record and the certificate in `cert-secret`, and their CAs in the caBundle of the site's
/// webhooks.
class ClusterIssuer final : public Issuer {
public:
    using SharedWatch = std::shared_ptr<const kube::Watch>;

    ClusterIssuer(net::Loop& loop, const config::Certificate& settings, SharedWatch secret,
                  const std::vector<SharedWatch>& webhook_configs, Mode mode, net::Callback on_change);

    void update(const std::vector<std::string>& hosts) override;
    Activity activity() const override { return activity_; }
    std::vector<Problem> problems() const override;
    const Record* record() const override { return planner_.record(); }

private:
    /// An object that it writes to.
    struct Target {
        Target(net::Loop& loop, SharedWatch of, net::Callback on_change)
            : watch(std::move(of)), patcher(loop, *watch, std::move(on_change)) {}

        SharedWatch watch;
        kube::Watch::State seen;
        kube::Patcher patcher;
        std::optional<Problem> refusal;  ///< Why it is left alone.
        bool is_throttled = false;

        // Of a webhook configuration.
        std::map<size_t, std::shared_ptr<const Anchors>> bundles;  ///< Of our webhooks, by their index.
        RivalDetector rivals;
    };

    void on_patcher();
    bool observe_changes(const std::vector<std::string>& hosts);
    void observe();
    Planner::Observation observe_secret();
    void observe_bundles(Target& target) const;
    void look_for_rival(Target& target) const;
    bool has_own_ca(const Anchors& bundle) const;
    std::optional<Problem> secret_refusal(const kube::Object& secret) const;

    void reconcile();
    bool write_secret();
    bool write_bundles(Target& target);
    /// Whether a change that is due should be sent now.
    bool may_send(const Target& target) const { return mode_ == Mode::write && target.patcher.is_ready(); }

    net::Loop& loop_;
    std::vector<std::string> names_;
    std::vector<std::string> hosts_;
    Mode mode_;
    net::Callback on_change_;

    Planner planner_;
    Activity activity_ = Activity::starting;
    std::optional<Problem> bad_request_;
    std::optional<Problem> clock_problem_;
    Target secret_;
    std::list<Target> configs_;
    net::Timer tick_;
};

}  // namespace hookgate::issuer
