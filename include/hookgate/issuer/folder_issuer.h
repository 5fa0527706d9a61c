#pragma once

#include "hookgate/certs/file_watch.h"
#include "hookgate/config/settings.h"
#include "hookgate/issuer/issuer.h"

namespace hookgate::issuer {

/// Keeps the record and the certificate in `cert-dir`.
class FolderIssuer final : public Issuer {
public:
    FolderIssuer(certs::FileWatch& files, const config::Certificate& settings, Mode mode,
                 net::Callback on_change);

    void update(const std::vector<std::string>& /*hosts*/) override {}
    Activity activity() const override { return activity_; }
    std::vector<Problem> problems() const override;
    const Record* record() const override { return planner_.record(); }

private:
    void on_contents(const certs::Contents& contents);
    void reconcile();
    void set_activity(Activity activity);

    certs::FileWatch& files_;
    std::string folder_;
    std::vector<std::string> names_;
    Mode mode_;
    net::Callback on_change_;

    Planner planner_;
    Files observed_;
    Instant settled_at_;
    Activity activity_ = Activity::starting;
    std::optional<Problem> read_problem_;
    std::optional<Problem> clock_problem_;
    std::optional<Problem> write_problem_;

    net::Job job_;
    net::Timer next_look_;
    certs::FileWatch::Subscription subscription_;
};

}  // namespace hookgate::issuer
