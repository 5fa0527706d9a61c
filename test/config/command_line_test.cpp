#include "config/loading.h"
#include "hookgate/config/options.h"

using namespace hookgate;
using namespace hookgate::config;
using namespace hookgate::config::testing;

TEST_CASE("flags alone describe a site") {
    Settings expected;
    expected.sites = {{.label = "hook.svc",
                       .certificate = {.cert = "/tls/tls.crt",
                                       .key = "/tls/tls.key",
                                       .folder = "/tls",
                                       .names = {"hook.svc"}},
                       .backends = {{.url = {Url::Scheme::http, "app", 8080},
                                     .routes = {"/a", "/b"},
                                     .admission = true,
                                     .name = "app"}},
                       .paths = {{}}}};
    Settings settings = accepted(load_flags(
        "--cert-dir /tls --backend=http://app:8080 --admission --route /a --route /b --name Hook.svc"));
    settings.cluster.api.reset();
    CHECK(settings == expected);
}

TEST_CASE("commands and their own flags") {
    const Invocation status = accepted(parse("status --wait 30s --site A.example --json --config /a.toml"));
    CHECK(status.command == Command::status);
    CHECK(status.wait == 30s);
    CHECK(status.site == "a.example");
    CHECK(status.json);
    CHECK(status.file == "/a.toml");
    CHECK(status.flags.empty());

    CHECK(accepted(parse("--route /a check")).command == Command::check);
    CHECK(accepted(parse("--name check")).command == Command::serve);
    CHECK(accepted(parse("--version")).command == Command::version);
    CHECK(accepted(parse("--config a.toml")).file.starts_with('/'));
    check_refused(parse("check --wait 1s"), "--wait", "hookgate status");
    check_refused(parse("--json"), "--json", "--log-format json");
    check_refused(parse("status --wait 30"), "--wait", "unit");
}

TEST_CASE("a mistyped command line is told what was meant") {
    check_refused(parse(""), "", "--help");
    check_refused(parse("--cert_dir /tls"), "--cert_dir", "write --cert-dir");
    check_refused(parse("--bakend=http://a"), "--bakend", "write --backend");
    check_refused(parse("--health /h"), "--health", "write --health-path");
    check_refused(parse("-hold 3s"), "-hold", "write --hold");
    check_refused(parse("--prefix /a"), "--prefix", "no such flag");
    check_refused(parse("--frobnicate"), "--frobnicate", "--help");
    check_refused(parse("chek"), "", "hookgate check");
    check_refused(parse("a.toml"), "", "--config a.toml");
    check_refused(parse("--route /a /b"), "", "--route /a --route /b");
    check_refused(parse("--access-log false"), "", "--access-log=false");
    check_refused(load_flags("--hold 1s --hold 2s"), "--hold", "once");
}

TEST_CASE("a value that an unset variable left empty is refused") {
    check_refused(parse("--client-ca"), "--client-ca", "missing");
    check_refused(parse("--client-ca --access-log"), "--client-ca", "missing");
    check_refused(parse("--client-ca= check"), "--client-ca=", "missing");
    check_refused(load_flags("--client-ca  check"), "--client-ca", "empty");
}

TEST_CASE("check needs no backend and no route, and status no site") {
    CHECK(accepted(load_flags("check --cert /a.pem")).sites.at(0).backends.empty());
    CHECK(accepted(load_flags("check --cert /a.pem --backend http://app")).sites.at(0).backends.size() == 1);
    check_refused(load_flags("check"), "", "add --cert-dir");
    check_refused(load_flags("--cert /a.pem"), "", "add --backend");
    CHECK(accepted(load_flags("status")).probe_listen.port == 7080);
    CHECK(accepted(load_flags("status --probe-listen 9")).probe_listen.port == 9);
    CHECK(accepted(load("probe-listen = 9\nwebhook-config = 'crd/a'", "status")).probe_listen.port == 9);
}

TEST_CASE("the help names every flag, shows defaults and fits 100 columns") {
    const std::string help = accepted(parse("--help")).help;
    for (const Option& option : options()) {
        INFO(option.name);
        const bool listed = help.contains("\n  --" + std::string(option.name) + ' ');
        CHECK(listed == (option.scope != Scope::path));
    }
    CHECK(help.contains("[default: 404, 502, 503, 504]"));
    CHECK(accepted(parse("status -h")).help.contains("--wait"));
    CHECK(accepted(parse("help check")).help.starts_with("Usage: hookgate check"));

    for (const std::string line : {"-h", "check --help", "status --help"}) {
        const Invocation invocation = accepted(parse(line));
        CHECK(invocation.command == Command::help);
        for (std::string_view rest = invocation.help; !rest.empty();)
            CHECK(take_until(rest, '\n').size() <= 100);
    }
}
