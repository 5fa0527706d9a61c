#include "hookgate/config/values.h"

#include "config/loading.h"
#include "hookgate/config/addresses.h"

using namespace hookgate;
using namespace hookgate::config;
using namespace hookgate::config::testing;

namespace {

template <class Parse>
void check_all_refused(Parse parse_value, const Strings& texts) {
    for (const std::string& text : texts) {
        INFO(text);
        CHECK_FALSE(parse_value(text));
    }
}

Result<Duration> timeout(std::string_view text) {
    return parse_duration(text, 1ms);
}
Result<size_t> size(std::string_view text) {
    return parse_size(text, 1, 2048 * MiB);
}
Result<Url> url(std::string_view text) {
    return parse_backend_url(text, "/etc");
}

}  // namespace

TEST_CASE("a duration needs a unit, and stays in range") {
    CHECK(accepted(timeout("250ms")) == 250ms);
    CHECK(accepted(timeout("1.1s")) == 1100ms);
    CHECK(accepted(timeout("1h30m")) == 90min);
    CHECK(accepted(timeout("3 s")) == 3s);
    CHECK(accepted(parse_duration("0", 0s)) == 0s);
    check_all_refused(timeout, {"", "3", "s", "-1s", "3S", "3sec", "1m30", "1,5s", "1.2.3s", "1e3s", "0s",
                                "0.1ms", "25h", "18446744073709551617s", std::string(400, '9') + "h"});
}

TEST_CASE("a size is in bytes or binary units, and stays in range") {
    CHECK(accepted(size("1000")) == 1000);
    CHECK(accepted(size("64KiB")) == 64 * KiB);
    CHECK(accepted(size("1.5 MiB")) == 1536 * KiB);
    CHECK(accepted(size("1Gi")) == 1024 * MiB);
    check_all_refused(size,
                      {"", "0", "-1", "8MB", "8m", "1.024", "1,024", "1MiB1", "3GiB", "17179869185GiB"});
}

TEST_CASE("a file's path becomes absolute without following links") {
    CHECK(accepted(parse_file_path("./tls//a/", "/etc/..data/")) == "/etc/..data/tls/a");
    CHECK(accepted(parse_file_path("../tls", "/etc/link")) == "/etc/link/../tls");
    CHECK(accepted(parse_file_path("/", "/etc")) == "/");
    CHECK(accepted(parse_file_path("tls", "")) == accepted(parse_file_path(".", "")) + "/tls");
    check_refused(parse_file_path("~/tls", "/etc"), "", "shell");
}

TEST_CASE("listen addresses") {
    CHECK(accepted(parse_listen_address("7443")) == ListenAddress{.port = 7443});
    CHECK(accepted(parse_listen_address("localhost:7443")).text() == "127.0.0.1:7443");
    for (const std::string text : {":7443", "127.0.0.1:1", "[::1]:65535", "0.0.0.0:80"}) {
        CHECK(accepted(parse_listen_address(text)).text() == text);
    }
    check_all_refused(parse_listen_address,
                      {"", ":", ":0", "65536", ":https", "127.0.0.1", "::1:7443", "[::1]", "[]:1",
                       "[10.0.0.1]:1", "example.com:443", "https://localhost:7443"});
}

TEST_CASE("listen addresses overlap only where the kernel would refuse the second") {
    const auto overlap = [](std::string_view a, std::string_view b) {
        return accepted(parse_listen_address(a)).overlaps(accepted(parse_listen_address(b)));
    };
    CHECK(overlap(":1", "[::1]:1"));
    CHECK(overlap("127.0.0.1:1", "0.0.0.0:1"));
    CHECK_FALSE(overlap("0.0.0.0:1", "[::1]:1"));
    CHECK_FALSE(overlap("127.0.0.1:1", "127.0.0.2:1"));
    CHECK_FALSE(overlap(":1", ":2"));
}

TEST_CASE("backend URLs") {
    CHECK(accepted(url("HTTP://Hook_1.Example/")).text() == "http://hook_1.example:80");
    CHECK(accepted(url("https://[::1]")) == Url{Url::Scheme::https, "::1", 443});
    CHECK(accepted(url("http://[::1]:8080")).authority() == "[::1]:8080");
    CHECK(accepted(url("http://hook.svc.:1")).host == "hook.svc.");
    CHECK(accepted(url("unix:///run/a.sock")).text() == "unix:/run/a.sock");
    CHECK(accepted(url("unix:a.sock")).host == "/etc/a.sock");
    CHECK(accepted(url("unix:/" + std::string(106, 'a'))).authority() == "localhost");
    check_all_refused(
        url, {"127.0.0.1:8080", "ftp://a", "http://", "http://:80", "http://a:", "http://a:0", "http://a/b",
              "http://a#b", "http://::1:80", "http://[::1", "http://a b", "http://10.0.0.256",
              "unix:", "unix:@abstract", "unix://run/a.sock", "unix:/" + std::string(107, 'a')});
}

TEST_CASE("a refused URL's secret is not repeated") {
    for (const std::string text : {"http://user:secret@a", "http://a/?token=secret", "user:secret@a"}) {
        CHECK(!url(text).problem().text().contains("secret"));
    }
}

TEST_CASE("names are put in one form") {
    CHECK(accepted(parse_site_name("Hook.Example.COM.")) == "hook.example.com");
    CHECK(accepted(parse_site_name("*.Example.com")) == "*.example.com");
    CHECK(accepted(parse_site_name("FD00:0::1")) == "fd00::1");
    check_all_refused(parse_site_name, {"*", "*.", "a.*.com", "*.10.0.0.1", "a..b", "a..", ".", "a,b",
                                        "a:443", "https://a", std::string(64, 'a')});
    check_refused(parse_site_name("b\u00fccher.example"), "", "xn--");
}

TEST_CASE("what goes into a request line is only what may stand there") {
    CHECK(accepted(parse_route("/a/b%20c;v=1")) == "/a/b%20c;v=1");
    CHECK(accepted(parse_target("/health?full=1")) == "/health?full=1");
    CHECK(accepted(parse_prefix("/github/")) == "/github");
    CHECK(accepted(parse_method("PROPFIND")) == "PROPFIND");
    check_all_refused(parse_route, {"a", "/a b", "/a\r\n", "/a?b", "/a#b", "/a%2", "/a%zz", "/a/../b", "/a/.",
                                    "/\u00e9", "/{id}"});
    check_all_refused(parse_prefix, {"/", "//", "/a//b", "/a/*", "/a%2Fb", "a"});
    check_all_refused(parse_method, {"", "CONNECT", "get", "GET /", "GET\r"});
}

TEST_CASE("a cluster object's name is safe in a URL") {
    for (const std::string text : {"validating/a", "mutating/a-b", "crd/widgets.example.com"}) {
        CHECK(accepted(parse_webhook_config(text)).text() == text);
    }
    check_all_refused(parse_webhook_config,
                      {"a", "crd", "crd/", "secret/a", "crd/..", "crd/a/b", "crd/a?b", "crd/A", "crd/a%2f"});
}
