#pragma once

#include <memory>
#include <optional>
#include <random>

#include "hookgate/kube/object_reader.h"
#include "hookgate/net/resolver.h"
#include "hookgate/upstream/fetch.h"

namespace hookgate::kube {

/// Follows one object in the cluster, by a get and a watch. Whatever goes wrong, what was last read stands.
class Watch {
public:
    struct State {
        std::shared_ptr<const Webhooks> webhooks;  ///< Null until the object has been read once.
        std::optional<Problem> problem;            ///< Why changes are not being followed.
        bool has_watched = false;                  ///< Some watch has brought the object.

        bool checked() const { return webhooks || problem; }
        bool watching() const { return webhooks && !problem; }
    };

    Watch(net::Loop& loop, const config::Url& api, std::string credentials, config::WebhookConfig object,
          net::Callback on_change);

    const State& state() const { return state_; }
    const config::WebhookConfig& object() const { return object_; }

private:
    struct Credentials {
        std::string token;
        size_t ca_digest = 0;
        std::shared_ptr<tls::ClientContext> tls;
    };

    static Result<Credentials> read_credentials(const std::string& folder, const std::string& host,
                                                Credentials last);

    void begin();
    void connect();
    void get();
    void on_got(const upstream::Fetch::Reply& reply);
    void watch();
    void take_events();
    void on_error_event(const News& news);
    void on_watch_end();
    void send(upstream::Fetch::Request request, std::function<void(upstream::Fetch::Reply)> on_done);
    void end_request();

    void load(News news, std::function<void(News)> on_loaded);
    void learn(News news);
    void retry_after_failure(const upstream::Fetch::Reply& reply);
    void retry(Problem problem, Duration at_least = {});
    void back_off(Duration at_least = {});
    void set_problem(std::optional<Problem> problem);
    Duration jittered(Duration duration);

    net::Loop& loop_;
    config::Url api_;
    std::string credentials_folder_;
    config::WebhookConfig object_;
    net::Callback on_change_;
    State state_;

    Credentials credentials_;
    std::string resource_version_;
    uint64_t version_got_ = 0;            ///< A server's cache may lag behind it.
    std::optional<ObjectReader> reader_;  ///< For the request under way.
    std::optional<upstream::Fetch::Reply> watch_end_;
    Instant watch_began_;
    unsigned failures_ = 0;
    bool needs_get_ = true;
    bool awaits_address_ = false;
    std::minstd_rand random_{std::random_device()()};

    net::Resolver resolver_;
    net::Timer next_try_;
    net::Job job_;
    net::Owned<upstream::Fetch> fetch_;
};

}  // namespace hookgate::kube
