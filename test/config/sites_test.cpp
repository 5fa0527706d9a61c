#include "config/loading.h"

using namespace hookgate;
using namespace hookgate::config;
using namespace hookgate::config::testing;

namespace {

/// Four lines, and then `more`.
std::string path(const std::string& prefix, const std::string& more = "") {
    return "[[path]]\nprefix = '" + prefix + "'\nbackend = 'http://app'\nhealth-path = '/up'\n" + more;
}

Result<Settings> with_backend(const std::string& flags) {
    return load_flags("--cert /a.pem --no-route-check --backend " + flags);
}

}  // namespace

TEST_CASE("a certificate is named in one way") {
    check_refused(load(one_site() + "key = 'a'"), "/etc/h.toml:4: key", "give either");
    check_refused(load_flags("--cert-dir /a --cert /b"), "--cert", "give either");
    check_refused(load(one_site(), "--key /a"), "--key", "no certificate");
    check_refused(load(""), "/etc/h.toml", "no certificate");
}

TEST_CASE("a backend needs something to check, and is told what to add") {
    for (const std::string option : {"--route", "--health-path", "--webhook-config", "--no-route-check"}) {
        check_refused(load_flags("--cert /a.pem --backend http://app"), "--backend", option);
    }
    check_refused(load("cert = 'a'\nbackend = 'http://app'\nroute = '/hook'\n" + path("/hook")),
                  "/etc/h.toml:2: backend", "nothing tells");
}

TEST_CASE("a route needs a harmless way to be checked, and is offered each") {
    const std::string flags = "--cert /a.pem --backend http://app --route /hook ";
    for (const std::string way :
         {"--health-path /up", "--admission", "--route-method HEAD", "--no-route-check"}) {
        check_refused(load_flags(flags), "--route", way.substr(0, way.find(' ')));
        check_refused(load_flags("check " + flags), "--route", "could run its hook");
        CHECK(load_flags(flags + way));
    }
}

TEST_CASE("webhook-config implies admission for the site's own backend alone") {
    const std::string site =
        "kube-api = 'https://api'\ncert = 'a'\nbackend = 'http://app'\nroute = '/validate'\nwebhook-config = "
        "'crd/a'\n";
    const std::string other = "[[path]]\nprefix = '/git'\nbackend = 'http://git'\nroute = '/git/push'\n";
    CHECK(accepted(load(site)).sites.at(0).backends.at(0).admission);
    check_refused(load(site + other), "/etc/h.toml:9: route", "could run its hook");
    CHECK(accepted(load(site + other + "admission = true\n")).sites.at(0).backends.at(0).admission);
}

TEST_CASE("legacy-callers is refused where the API server calls") {
    CHECK(with_backend("http://app --legacy-callers"));
    for (const std::string more : {"--admission", "--webhook-config crd/a --kube-api https://api"})
        check_refused(with_backend("http://app --legacy-callers " + more), "--legacy-callers", "API server");
}

TEST_CASE("a * in a route stands for a whole segment") {
    CHECK(with_backend("http://app --route /a/*/b/*"));
    check_refused(with_backend("http://app --route /hook*"), "--route", "whole segment");
}

TEST_CASE("trust in a backend is waived only on loopback, and set only for https") {
    for (const std::string host : {"127.0.0.2", "[::1]", "localhost"}) {
        CHECK(accepted(with_backend("https://" + host + " --backend-insecure"))
                  .sites.at(0)
                  .backends.at(0)
                  .insecure);
    }
    for (const std::string host : {"10.0.0.1", "localhost.example.com", "127.0.0.1.example.com"}) {
        check_refused(with_backend("https://" + host + " --backend-insecure"), "--backend-insecure",
                      "loopback");
    }
    check_refused(with_backend("https://localhost --backend-insecure --backend-ca /a"), "--backend-insecure",
                  "ignored");
    check_refused(with_backend("http://localhost --backend-insecure"), "--backend-insecure", "https");
    check_refused(with_backend("http://app --backend-ca /a"), "--backend-ca", "https");
    check_refused(with_backend("unix:/a --backend-name a"), "--backend-name", "https");
    CHECK(accepted(with_backend("https://App.svc.")).sites.at(0).backends.at(0).name == "app.svc");
}

TEST_CASE("hookgate is not its own backend") {
    check_refused(with_backend("https://localhost:7443"), "--backend", "own ports");
    check_refused(with_backend("http://[::1]:7080"), "--backend", "own ports");
    CHECK(with_backend("https://127.0.0.1:7443 --listen 10.0.0.1:7443"));
    CHECK(with_backend("https://10.0.0.2:7443"));
}

TEST_CASE("a restriction that could not work as written is refused") {
    check_refused(with_backend("http://app --allow-client a"), "--allow-client", "add --client-ca");
    check_refused(with_backend("http://app --only-routes"), "--only-routes", "add --route");
    check_refused(load(one_site() + "allow-from = []"), "/etc/h.toml:4: allow-from", "nobody or everybody");
    check_refused(load(one_site() + "route-missing-status = []"), "/etc/h.toml:4: route-missing-status",
                  "404");
}

TEST_CASE("each site has names and a label of its own") {
    const std::string unnamed = "[[site]]\n" + one_site();
    const Settings settings = accepted(load(unnamed + named_site("*.a.com") + named_site("B.a.com")));
    Strings labels;
    for (const Site& site : settings.sites) labels.push_back(site.label);
    CHECK(labels == Strings{"default", "*.a.com", "b.a.com"});

    check_refused(load(named_site("a") + unnamed), "/etc/h.toml:6", "no name");
    check_refused(load(named_site("a") + named_site("A.")), "/etc/h.toml:7: name", "at /etc/h.toml:1");
    check_refused(load(unnamed + named_site("default")), "/etc/h.toml:6: name", "already names");
}

TEST_CASE("500 sites load, in order") {
    std::string toml;
    for (int i = 0; i < 500; ++i) toml += named_site("site" + std::to_string(i));
    const Settings settings = accepted(load(toml));
    REQUIRE(settings.sites.size() == 500);
    CHECK(settings.sites.back().label == "site499");
}

TEST_CASE("a site's route goes to the longest prefix, on whole segments") {
    const std::string site =
        "cert = 'a'\nbackend = 'http://app'\nadmission = true\nroute = ['/a', '/ab', '/a/b/', '/a/bc']\n";
    const auto backends =
        accepted(load(site + path("/a/", "route = '/a'\n") + path("/a/b"))).sites.at(0).backends;
    Strings routes;
    for (const Backend& backend : backends) routes.push_back(backend.prefix + ": " + join(backend.routes));
    CHECK(routes == Strings{"/a/b: /a/b/", "/a: /a, /a/bc", ": /ab"});
}

TEST_CASE("a path with a check of its own inherits only how to hold and what means missing") {
    const std::string site = R"(
        cert = "a"
        backend = "https://localhost"
        backend-insecure = true
        no-route-check = true
        hold = "8s"
        route-method = "HEAD"
        route-missing-status = 410
    )";
    const auto backends = accepted(load(site + path("/aa") + path("/b", "hold = '1s'"))).sites.at(0).backends;
    CHECK(backends.at(0) == Backend{.prefix = "/aa",
                                    .url = {Url::Scheme::http, "app", 80},
                                    .health_path = "/up",
                                    .route_missing_statuses = {410},
                                    .hold = 8s,
                                    .name = "app"});
    CHECK(backends.at(1).hold == 1s);
}

TEST_CASE(
    "a path with no health-path inherits route-method, and admission only from a site with no backend") {
    const std::string path = "[[path]]\nprefix = '/a'\nbackend = 'http://other'\nroute = '/a/deploy'\n";
    const std::string site = "cert = 'a'\nbackend = 'http://app'\nroute = '/v'\n";
    CHECK(accepted(load(site + "route-method = 'HEAD'\n" + path)).sites.at(0).backends.at(0).route_method ==
          "HEAD");
    CHECK(accepted(load("cert = 'a'\nadmission = true\n" + path)).sites.at(0).backends.at(0).admission);
    check_refused(load(site + "admission = true\n" + path), "/etc/h.toml:8: route", "could run its hook");
}

TEST_CASE("patterns alone are no check") {
    check_refused(load("cert = 'a'\nbackend = 'http://app'\nroute = '/hooks/*'\nadmission = true\n"),
                  "/etc/h.toml:3: route", "cannot be asked for");
}

TEST_CASE("a site with paths needs no backend of its own") {
    const std::string site = "cert = 'a'\n";
    CHECK(accepted(load(site + "route = '/a/b'\n" + path("/a"))).sites.at(0).backends.at(0).routes ==
          Strings{"/a/b"});
    check_refused(load(site + "route = '/b'\n" + path("/a")), "/etc/h.toml:2: route", "no backend serves");
    check_refused(load(site + "backend-name = 'b'\n" + path("/a")), "/etc/h.toml:2: backend-name",
                  "do not inherit");
}

TEST_CASE("what a site with no backend sets is for its paths") {
    const std::string site = "cert = 'a'\nhealth-path = '/site'\nbackend-ca = 'ca'\nstrip-prefix = true\n";
    const auto backends = accepted(load(site + R"(path = [
        {prefix = "/aaa", backend = "https://app"},
        {prefix = "/bb", backend = "http://app", strip-prefix = false},
        {prefix = "/c", backend = "http://app", no-route-check = true},
    ])"))
                              .sites.at(0)
                              .backends;
    Strings found;
    for (const Backend& each : backends)
        found.push_back(each.health_path + " " + each.ca + (each.strip_prefix ? " strips" : ""));
    CHECK(found == Strings{"/site /etc/ca strips", "/site ", "  strips"});
    check_refused(load(one_site() + "strip-prefix = true"), "/etc/h.toml:4: strip-prefix", "no prefix");
}

TEST_CASE("a path's backends are each named once, and there is at least one") {
    const std::string site = "cert = 'a'\nno-route-check = true\n";
    CHECK(
        accepted(load(site + "backend = ['http://a', 'http://b', 'http://a']")).sites.at(0).backends.size() ==
        2);
    check_refused(load(site + "backend = []"), "/etc/h.toml:3: backend", "no backend");
}

TEST_CASE("a rate is calls for a time") {
    const auto rate = [](const std::string& text) { return with_backend("http://app --rate-limit " + text); };
    CHECK(accepted(rate("20/s")).sites.at(0).paths.at(0).rate_limit == RateLimit{20, 1s});
    CHECK(accepted(rate("5/90s")).sites.at(0).paths.at(0).rate_limit == RateLimit{5, 90s});
    for (const std::string wrong : {"20", "20/", "/s", "0/s", "20r/s", "20/ms", "1/25h"})
        check_refused(rate(wrong), "--rate-limit", "20/s");
}

TEST_CASE("a variable stands for its value, as text, and must be set") {
    setenv("HOOKGATE_TEST_NAME", "a'\"${B}", 1);  // NOLINT(concurrency-mt-unsafe)
    const auto ca = [](const std::string& text) { return load(one_site() + "ca = '" + text + "'"); };
    CHECK(accepted(ca("/${HOOKGATE_TEST_NAME}/$x/$${y}")).sites.at(0).certificate.ca == "/a'\"${B}/$x/${y}");
    setenv("HOOKGATE_TEST_NAME", "", 1);  // NOLINT(concurrency-mt-unsafe)
    check_refused(ca("/a/${HOOKGATE_TEST_NAME}"), "/etc/h.toml:4: ca", "is empty");
    check_refused(ca("${HOOKGATE_TEST_UNSET}"), "/etc/h.toml:4: ca", "HOOKGATE_TEST_UNSET");
    for (const std::string wrong : {"${", "${}", "${A", "${A:-b}"})
        check_refused(ca(wrong), "/etc/h.toml:4: ca", "${NAME}");
}

TEST_CASE("a path needs a prefix of its own, a backend, and routes that reach it") {
    check_refused(load(one_site() + "[[path]]\nbackend = 'http://app'"), "/etc/h.toml:4", "no prefix");
    check_refused(load(one_site() + "[[path]]\nprefix = '/a'"), "/etc/h.toml:4", "no backend");
    check_refused(load(one_site() + path("/a") + path("/a/")), "/etc/h.toml:9: prefix", "at /etc/h.toml:4");
    check_refused(load(one_site() + path("/a", "route = '/ab'")), "/etc/h.toml:8: route", "prefix included");
    check_refused(load(one_site() + path("/a", "route = '/a/b'\n") + path("/a/b")), "/etc/h.toml:8: route",
                  "longest");
}
