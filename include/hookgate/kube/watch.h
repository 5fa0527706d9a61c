#pragma once

#include <memory>
#include <optional>

#include "hookgate/kube/client.h"
#include "hookgate/kube/object_reader.h"

namespace hookgate::kube {

/// Follows one object in the cluster, by a get and a watch. Whatever goes wrong, what was last read stands.
class Watch {
public:
    struct State {
        std::shared_ptr<const Object> object;  ///< Null until it has been read once.
        std::optional<Problem> problem;        ///< Why changes are not being followed.
        bool has_watched = false;              ///< Some watch has brought the object.

        bool checked() const { return object || problem; }
        bool watching() const { return object && !problem; }
        bool absent() const { return problem && problem->code == "not_found"; }
        bool operator==(const State&) const = default;
    };

    Watch(net::Loop& loop, config::Cluster cluster, config::KubeObject object, Access access,
          net::Callback on_change);

    const State& state() const { return state_; }
    const config::KubeObject& object() const { return client_.object(); }
    const config::Cluster& cluster() const { return client_.cluster(); }

private:
    void begin();
    void get();
    void on_got(const Client::Reply& reply);
    void watch();
    void take_events();
    void on_error_event(const Update& update);
    void on_watch_end();
    void send(Client::Request request, std::function<void(Client::Reply)> on_done);
    void end_request();

    void load(Update update, std::function<void(Update)> on_loaded);
    void learn(Update update);
    void retry_after_failure(const Client::Reply& reply);
    void retry(Problem problem, const Client::Reply& reply = {});
    void set_problem(std::optional<Problem> problem);

    net::Loop& loop_;
    net::Callback on_change_;
    State state_;

    std::string resource_version_;
    uint64_t version_got_ = 0;            ///< A server's cache may lag behind it.
    std::optional<ObjectReader> reader_;  ///< For the request under way.
    std::optional<Client::Reply> watch_end_;
    Instant watch_began_;
    bool needs_get_ = true;

    Client client_;
    net::Timer next_try_;
    net::Job job_;
};

}  // namespace hookgate::kube
