
#include <format>
#include <random>

#include "hookgate/base/units.h"
#include "hookgate/kube/ca_bundles.h"
#include "hookgate/kube/object_reader.h"
#include "hookgate/kube/webhook_selector.h"
#include "support/catch.h"

using namespace hookgate;
using Body = kube::ObjectReader::Body;

namespace {

kube::Update read(
    Body body, std::string_view text, const std::function<size_t()>& piece = [] { return MiB; }) {
    kube::ObjectReader reader(body);
    while (!text.empty()) {
        const std::string_view bytes = text.substr(0, piece());
        reader.read(bytes);
        text.remove_prefix(bytes.size());
    }
    reader.end_document();
    return reader.take().value_or(kube::Update());
}

std::string webhook(std::string_view bundle, std::string_view path = "") {
    return std::format(R"({{"clientConfig": {{"url": "https://a/{}", "caBundle": "{}"}}}})", path, bundle);
}

std::string object_of(size_t count, const std::function<std::string(size_t)>& make) {
    std::string json = R"({"metadata": {"resourceVersion": "3"}, "webhooks": [)";
    for (size_t index = 0; index < count; ++index) json.append(index > 0 ? "," : "").append(make(index));
    return json + "]}";
}

std::string event(std::string_view type, std::string_view object) {
    return std::format("{{\"type\": \"{}\", \"object\": {}}}\n", type, object);
}

std::string object_with(std::string_view bundle) {
    return object_of(1, [&](size_t) { return webhook(bundle); });
}

}  // namespace

TEST_CASE("hosts and paths come from Service and URL references") {
    const kube::Update update = read(Body::object, R"({"metadata": {}, "webhooks": [
        {"clientConfig": {"caBundle": "Cg==", "service": {"name": "hook", "namespace": "ops", "path": "/a b"}}},
        {"clientConfig": {"caBundle": "Cg==", "url": "https://[::1]:8443"}}]})");
    const kube::Webhooks webhooks = kube::load_bundles(update, "validating/hook", {}).object.value().webhooks;
    REQUIRE(webhooks.size() == 2);
    CHECK(webhooks[0].host + webhooks[0].path == "hook.ops.svc/a%20b");
    CHECK(webhooks[1].host + webhooks[1].path == "::1/");
    CHECK(webhooks[0].bundle_problem.value().code == "bundle_unusable");
}

TEST_CASE("a bookmark moves the version, and an error ends the events") {
    const kube::Update update = read(
        Body::events, R"({"type": "DELETED", "object": {"metadata": {"resourceVersion": "7"}}})"
                      "\n"
                      R"({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}})"
                      "\n"
                      R"({"type": "ERROR", "object": {"metadata": {}, "code": 410, "message": "too old"}})");
    CHECK(update.deleted);
    CHECK_FALSE(update.object);
    CHECK(update.resource_version == "9");
    CHECK(update.error_status == 410);
    CHECK(read(Body::events, "<html>").error_status == 500);
}

TEST_CASE("of several events, the last state stands with its own bundles") {
    const std::string states = event("ADDED", object_with("AAAA")) + event("DELETED", object_with("BBBB")) +
                               event("ADDED", object_with("C\\/CC")) + "\r\n";
    const std::string bookmark = event("BOOKMARK", R"({"metadata": {"resourceVersion": "9"}})");
    const kube::Update update = read(Body::events, states + bookmark + "junk\n" + states);
    CHECK(update.bundles ==
          kube::EncodedBundles{{update.object.value().webhooks.at(0).bundle_digest, "C/CC"}});
    CHECK(update.resource_version == "9");
    CHECK_FALSE(update.deleted);
    CHECK(update.error_status == 500);
}

TEST_CASE("an object is read up to each limit, and refused past it") {
    const auto refusal = [](size_t count, const std::function<std::string(size_t)>& make) {
        const kube::Update update = read(Body::object, object_of(count, make));
        CHECK(update.too_large != update.object.has_value());
        return update.error;
    };
    const auto small = [](size_t) { return webhook(""); };
    CHECK(refusal(1000, small).empty());
    CHECK(refusal(1001, small) == "it has more than 1000 webhooks");

    const auto shared = [](size_t) { return webhook(std::string(500 * KiB, 'A')); };
    CHECK(refusal(8, shared).empty());
    CHECK(refusal(34, shared) == "it is larger than 16MiB");

    const auto distinct = [](size_t index) { return webhook(std::string(128 * KiB, "ABCDE"[index])); };
    CHECK(refusal(4, distinct).empty());
    CHECK(refusal(5, distinct) == "its distinct caBundles are larger than 512KiB");

    const auto long_path = [](size_t) { return webhook("", std::string(15 * KiB, 'a')); };
    CHECK(refusal(32, long_path).empty());
    CHECK(refusal(35, long_path) == "the names and addresses of its webhooks are larger than 512KiB");
    CHECK(refusal(1, [](size_t) { return webhook("", std::string(16 * KiB, 'a')); }) ==
          "a field that hookgate reads is larger than 16KiB");
}

TEST_CASE("any split of the input gives the same update") {
    const std::string crd =
        R"({"x\"\\": ["]\\", {"spec": "\"}"}, -1.5E+3], "metadata": {"n": null}, "\u0073pec": {
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": [{}, "v1beta1"],
        "clientConfig": {"caBundle": "Cg\u003d=", "service": {"name": "a", "namespace": "b", "port": 443}}}}}})";
    REQUIRE(read(Body::object, crd).object.value().webhooks.at(0).review == "apiextensions.k8s.io/v1beta1");
    const std::string events = event("ADDED", object_with("AAAA")) + event("DELETED", object_with("")) +
                               event("ERROR", R"({"code": 410, "message": "too \"old\""})");
    const std::string too_long =
        object_of(2, [](size_t n) { return webhook("", std::string(n * 16 * KiB, 'a')); });

    std::minstd_rand random(13);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a failure must repeat.
    constexpr std::string_view damage = "{}[]\",:\\\n 1a";
    for (const auto& [body, sound] :
         {std::pair(Body::object, crd), std::pair(Body::events, events), std::pair(Body::object, too_long)}) {
        for (size_t round = 0; round < 300; ++round) {
            std::string text = sound;
            for (size_t left = round % 3; left > 0; --left) {
                const size_t place = random() % text.size();
                text[place] = damage[random() % damage.size()];
            }
            CAPTURE(round, text);
            REQUIRE(read(body, text, [&] { return 1 + random() % (1 + round % 40); }) == read(body, text));
        }
    }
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
