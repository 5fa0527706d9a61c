#include "hookgate/kube/object.h"

#include "hookgate/kube/webhook_selector.h"
#include "support/catch.h"

using namespace hookgate;

TEST_CASE("hosts and paths come from Service and URL references") {
    const kube::News news = kube::parse_object(R"({"metadata": {}, "webhooks": [
        {"clientConfig": {"caBundle": "Cg==", "service": {"name": "hook", "namespace": "ops", "path": "/a b"}}},
        {"clientConfig": {"caBundle": "Cg==", "url": "https://[::1]:8443"}}]})",
                                               "validating/hook", {});
    const kube::Webhooks webhooks = news.webhooks.value();
    REQUIRE(webhooks.size() == 2);
    CHECK(webhooks[0].host + webhooks[0].path == "hook.ops.svc/a%20b");
    CHECK(webhooks[1].host + webhooks[1].path == "::1/");
    CHECK(webhooks[0].bundle_problem.value().code == "bundle_unusable");
}

TEST_CASE("a bookmark moves the version, and an error ends the events") {
    const kube::News news = kube::parse_events(
        R"({"type": "DELETED", "object": {"metadata": {"resourceVersion": "7"}}})"
        "\n"
        R"({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}})"
        "\n"
        R"({"type": "ERROR", "object": {"metadata": {}, "code": 410, "message": "too old"}})",
        "crd/a", {});
    CHECK(news.deleted);
    CHECK_FALSE(news.webhooks);
    CHECK(news.resource_version == "9");
    CHECK(news.error_status == 410);
    CHECK(kube::parse_events("<html>", "crd/a", {}).error_status == 500);
}

TEST_CASE("among several hosts, the one named is selected, or the one that was served before") {
    const kube::Webhook a{.host = "a.ops.svc", .path = "/a"};
    const kube::Webhook b{.host = "b.ops.svc", .path = "/b"};
    CHECK(*kube::WebhookSelector{}.select({a}, "") == kube::Webhooks{a});
    CHECK(*kube::WebhookSelector{.names = {b.host}}.select({a, b}, "") == kube::Webhooks{b});
    CHECK(*kube::WebhookSelector{.hosts_served = {a.host, b.host}}.select({b, a}, "") == kube::Webhooks{a});
    CHECK(*kube::WebhookSelector{.hosts_served = {a.host}, .covered = {b.host}}.select({b}, "") ==
          kube::Webhooks{b});
    CHECK(kube::WebhookSelector{.hosts_served = {a.host}}.select({b}, "").problem().code == "which_webhook");
    CHECK(kube::WebhookSelector{}.select({a, b}, "").problem().code == "which_webhook");
    CHECK(kube::WebhookSelector{}.select({}, "").problem().code == "no_webhook");
}
