#pragma once

#include <memory>
#include <random>

#include "hookgate/kube/object.h"
#include "hookgate/net/resolver.h"
#include "hookgate/upstream/fetch.h"

namespace hookgate::kube {

/// The path under which the API server lists objects of its kind.
std::string collection_of(const config::KubeObject& object);

/// Sends the API server one request at a time, about one object.
class Client {
public:
    using Request = upstream::Fetch::Request;
    using Reply = upstream::Fetch::Reply;

    Client(net::Loop& loop, config::Cluster cluster, config::KubeObject object, Access access);

    /// Replaces any request under way. The problem is with the credentials or the server's name.
    /// `on_done` is never called from here.
    void send(Request request, std::function<void(Result<Reply>)> on_done);
    void cancel();

    /// What to do about a reply that is no success. `verb` is what was tried, such as "read".
    Problem explain(const Reply& reply, std::string_view verb) const;

    /// How long to wait after one more failure. It doubles each time, until `reset_backoff`.
    Duration next_backoff(const Reply& reply = {});
    void reset_backoff() { failures_ = 0; }
    /// Between half and all of `duration`, so that replicas do not return together.
    Duration jittered(Duration duration);

    const config::Cluster& cluster() const { return cluster_; }
    const config::KubeObject& object() const { return object_; }
    Access access() const { return access_; }
    std::string object_path() const { return collection_of(object_) + "/" + object_.name; }
    std::string api_text() const { return api_.text(); }

private:
    struct Credentials {
        std::string token;
        size_t ca_digest = 0;
        std::shared_ptr<tls::ClientContext> tls;
    };

    static Result<Credentials> read_credentials(const std::string& folder, const std::string& host,
                                                Credentials last);
    void connect();
    void finish(Result<Reply> reply);

    net::Loop& loop_;
    config::Cluster cluster_;
    config::Url api_;
    config::KubeObject object_;
    Access access_;

    Credentials credentials_;
    Request request_;
    std::function<void(Result<Reply>)> on_done_;
    bool awaits_address_ = false;
    unsigned failures_ = 0;
    std::minstd_rand random_{std::random_device()()};

    net::Resolver resolver_;
    net::Job job_;
    net::Owned<upstream::Fetch> fetch_;
};

/// Zero if the text is no number.
uint64_t number_in(std::string_view text);

}  // namespace hookgate::kube
