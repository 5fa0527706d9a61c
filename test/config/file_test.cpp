#include <cstdlib>

#include "config/loading.h"

using namespace hookgate;
using namespace hookgate::config;
using namespace hookgate::config::testing;

TEST_CASE("every process option reaches its member") {
    const Settings expected{
        .listen = {.port = 443},
        .probe_listen = {Ip::parse("::1"), 81},
        .drain_delay = 0s,
        .drain_timeout = 2s,
        .give_up_after = 3min,
        .workers = std::nullopt,
        .log_format = log::Format::json,
        .access_log = true,
        .proxy_protocol_from = {*Network::parse("10.0.0.0/8")},
        .forwarded_from = {*Network::parse("::1"), *Network::parse("192.0.2.0/24")},
        .limits = {2 * KiB, 3, 4000, 5, 6, 7 * MiB, 8, 0},
        .timeouts = {1s, 2s, 3s, 4s},
        .cluster = {Url{Url::Scheme::https, "api", 6443}, "/etc/credentials"},
    };
    CHECK(accepted(load(R"(
        listen = 443
        probe-listen = "[::1]:81"
        drain-delay = 0
        drain-timeout = "2s"
        give-up-after = "3m"
        workers = "auto"
        log-format = "json"
        access-log = true
        proxy-protocol-from = "10.0.0.0/8"
        forwarded-from = ["::1", "192.0.2.0/24"]
        max-head-size = "2KiB"
        max-fields = 3
        max-body-size = 4_000
        max-streams = "5"
        max-connections = 6
        max-buffer-memory = "7MiB"
        max-backend-connections = 8
        max-backend-queue = 0
        head-timeout = "1s"
        body-timeout = "2s"
        idle-timeout = "3s"
        backend-timeout = "4s"
        kube-api = "https://api:6443"
        kube-credentials = "credentials"
    )",
                        "status")) == expected);
}

TEST_CASE("every site and backend option reaches its member") {
    const Backend backend{"",       {Url::Scheme::https, "app", 443},
                          {"/a"},   "/up",
                          true,     true,
                          "HEAD",   {404, 410},
                          0s,       "/etc/b.crt",
                          "app.svc"};
    const Site expected{"a.svc",
                        {.cert = "/etc/a.crt",
                         .key = "/a.key",
                         .passphrase_file = "/etc/pass",
                         .ca = "/etc/ca.crt",
                         .names = {"a.svc", "::1"}},
                        {backend},
                        {{.only_routes = true, .allowed_networks = {*Network::parse("10.0.0.1")}}},
                        "/etc/c.crt",
                        {"Kube Client"},
                        {*Network::parse("10.0.0.1")},
                        {{KubeObject::Kind::crd, "a.b"}}};
    CHECK(accepted(load(R"(
        kube-api = "https://api"
        cert = "a.crt"
        key = "/a.key"
        key-passphrase-file = "pass"
        ca = "ca.crt"
        name = ["a.svc", "::1", "A.svc."]
        only-routes = true
        client-ca = "c.crt"
        allow-client = "Kube Client"
        allow-from = "10.0.0.1"
        webhook-config = ["crd/a.b", "crd/a.b"]
        backend = "https://app"
        route = "/a"
        health-path = "/up"
        no-route-check = true
        admission = true
        route-method = "HEAD"
        route-missing-status = [404, 410]
        hold = "0s"
        backend-ca = "b.crt"
        backend-name = "app.svc"
    )"))
              .sites.at(0) == expected);
}

TEST_CASE("flags win over the file") {
    const Settings settings = accepted(
        load("access-log = true\nworkers = 2\n" + one_site(), "--access-log=false --route /b --cert /c.pem"));
    CHECK_FALSE(settings.access_log);
    CHECK(settings.workers == 2U);
    CHECK(settings.sites.at(0).backends.at(0).routes == Strings{"/b"});
    CHECK(settings.sites.at(0).certificate == Certificate{"/c.pem", "/c.pem"});

    CHECK(accepted(load("cert = 'a'\nkey = 'b'", "check --cert-dir /tls")).sites.at(0).certificate ==
          Certificate{"/tls/tls.crt", "/tls/tls.key", "/tls"});
    CHECK(accepted(load(named_site("a"), "--hold 9s")).sites.at(0).backends.at(0).hold == 9s);
    CHECK(accepted(load(named_site("a") + named_site("b"), "--listen 1")).listen.port == 1);
    check_refused(load(named_site("a") + named_site("b"), "--hold 9s"), "--hold", "has 2");
}

TEST_CASE("a wrong key gives the file, the line and the nearest right key") {
    check_refused(load("\n\ncert_dir = 'a'"), "/etc/h.toml:3: cert_dir", R"(write "cert-dir")");
    check_refused(load("routes = []\nbad = 1"), "/etc/h.toml:1: routes", R"(write "route")");
    check_refused(load("[[sites]]"), "/etc/h.toml:1: sites", R"(write "site")");
    check_refused(load("[[site]]\nMaxBodySize = 1"), "/etc/h.toml:2: MaxBodySize", "max-body-size");
    check_refused(load("frobnicate = 1"), "/etc/h.toml:1: frobnicate", "--help");
}

TEST_CASE("a wrong value gives the file, the line and the key") {
    check_refused(load("\nhold = 3"), "/etc/h.toml:2: hold", "unit");
    check_refused(load("hold = 1.5"), "/etc/h.toml:1: hold", "type");
    check_refused(load("client-ca = false"), "/etc/h.toml:1: client-ca", R"(client-ca = "FILE")");
    check_refused(load("client-ca = ''"), "/etc/h.toml:1: client-ca", "empty");
    check_refused(load("cert-dir = '/tls '"), "/etc/h.toml:1: cert-dir", "space");
    check_refused(load(R"(cert = "a\u0000b")"), "/etc/h.toml:1: cert", "control character");
    check_refused(load("access-log = 1"), "/etc/h.toml:1: access-log", "true or false");
    check_refused(load("cert = ['a']"), "/etc/h.toml:1: cert", "one value");
    check_refused(load("route = ['/a', ['/b']]"), "/etc/h.toml:1: route", "type");
    check_refused(load("workers = -1"), "/etc/h.toml:1: workers", R"(from 1 to 256, or "auto")");
    check_refused(load("head-timeout = '0s'"), "/etc/h.toml:1: head-timeout", "from 1ms");
    check_refused(load("kube-api = 'http://a'"), "/etc/h.toml:1: kube-api", "https://");
}

TEST_CASE("a key in the wrong place is told where to go") {
    check_refused(load("[[site]]\nlisten = 1"), "/etc/h.toml:2: listen", "top of the file");
    check_refused(load("[[path]]\nmax-fields = 1"), "/etc/h.toml:2: max-fields", "top of the file");
    check_refused(load("hold = '1s'\n[[site]]"), "/etc/h.toml:1: hold", "under each [[site]]");
    check_refused(load("[[site]]\n[[site.path]]\nname = 'a'"), "/etc/h.toml:3: name",
                  "above the site's first");
    check_refused(load("prefix = '/a'"), "/etc/h.toml:1: prefix", "[[site.path]]");
    check_refused(load("[[site]]\n[[path]]"), "/etc/h.toml:2", "write [[site.path]]");
    check_refused(load("[site]"), "/etc/h.toml:1: site", "[[site]]");
    check_refused(load("[[path]]\n[[path.path]]"), "/etc/h.toml:2: path", "cannot stand here");
    check_refused(load("[limits]\nmax-fields = 1"), "/etc/h.toml:1: limits", "remove the header");
}

TEST_CASE("a file as an editor saved it loads the same, or is told why not") {
    CHECK(accepted(load("\xef\xbb\xbf"
                        "cert-dir = 'tls'\r\nbackend = 'http://127.0.0.1:8080'\r\nhealth-path = '/up'")) ==
          accepted(load(one_site())));
    check_refused(load(std::string("\xff\xfe#\0\n\0", 6)), "/etc/h.toml:1", "UTF-16");
    check_refused(load("\ncert = \u201ca\u201d"), "/etc/h.toml:2", "curly quotes");
    check_refused(load("cert =\u00a0'a'"), "/etc/h.toml:1", "no-break");
    for (const char* text : {"[&", "\u00e9 = 1", "hold = 1\u0434", "hold = \u3042"})
        check_refused(load(text), "/etc/h.toml:1", "not valid TOML");
    check_refused(load("\nhold = 3s"), "/etc/h.toml:2", R"(key = "value")");
    check_refused(load("route = '/a'\nroute = '/b'"), "/etc/h.toml:2", "each key once");
    check_refused(load_flags("--config /"), "/", "folder");
}

TEST_CASE("deep nesting is refused before it can exhaust the stack") {
    std::string key;
    for (int i = 0; i < 100'000; ++i) key += "a.";
    check_refused(load("\n" + key + "a = 1"), "/etc/h.toml:2", "dots");
    check_refused(load("a = " + std::string(100'000, '[')), "/etc/h.toml:1", "depth");
}

TEST_CASE("the two ports must differ") {
    check_refused(load("listen = '127.0.0.1:7080'\n" + one_site()), "/etc/h.toml:1: listen", "port 7080");
    check_refused(load(one_site(), "--probe-listen 7443"), "--probe-listen", "port 7443");
}

TEST_CASE("webhook-config needs an API server, by default the pod's own") {
    const std::string toml = "webhook-config = 'validating/a'\ncert = 'a'\nbackend = 'http://app'";
    setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "6443", 1);
    CHECK(accepted(load(toml)).cluster.api == Url{Url::Scheme::https, "::1", 6443});
    CHECK(accepted(load(toml, "--kube-api https://api")).cluster.api == Url{Url::Scheme::https, "api", 443});
    unsetenv("KUBERNETES_SERVICE_HOST");
    unsetenv("KUBERNETES_SERVICE_PORT");
    check_refused(load(toml), "/etc/h.toml:1: webhook-config", "kube-api");
}
