#include <map>

#include "config/loading.h"
#include "hookgate/base/file.h"
#include "hookgate/config/options.h"

using namespace hookgate;
using namespace hookgate::config;
using namespace hookgate::config::testing;

namespace {

std::string project_path(const std::string& name) {
    return HOOKGATE_SOURCE_DIR "/" + name;
}

std::string project_file(const std::string& name) {
    return accepted(read_file(project_path(name), MiB));
}

Settings example(const std::string& name) {
    return accepted(load_settings({.file = project_path("conf/" + name)}));
}

/// The second column of each table of options, by every name in the first.
std::map<std::string, std::string> documented_defaults(std::string_view page) {
    std::map<std::string, std::string> defaults;
    bool in_table = false;
    while (!page.empty()) {
        std::string_view row = take_until(page, '\n');
        in_table = row.starts_with("| Option |") || (in_table && row.starts_with('|'));
        if (!in_table) continue;
        row.remove_prefix(1);
        std::string_view names = take_until(row, '|');
        const std::string_view value = take_until(row, '|');
        for (take_until(names, '`'); !names.empty(); take_until(names, '`'))
            defaults.emplace(take_until(names, '`'), value);
    }
    return defaults;
}

}  // namespace

TEST_CASE("the example for one site loads, also with its commented-out keys") {
    CHECK(example("hookgate.toml").sites.at(0).certificate.cert == "/etc/hookgate/tls/tls.crt");

    const std::string text = project_file("conf/hookgate.toml");
    std::string enabled;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view line = take_until(rest, '\n');
        enabled.append(line.substr(line.starts_with('#') && !line.starts_with("# ") ? 1 : 0)).append("\n");
    }
    CHECK(accepted(load(enabled)).sites.at(0).allowed_clients == Strings{"kube-apiserver"});
}

TEST_CASE("the ingress example loads") {
    const Settings settings = example("ingress.toml");
    REQUIRE(settings.sites.size() == 3);
    CHECK(settings.sites[0].backends.at(0).prefix == "/github");
    CHECK(settings.sites[0].backends.at(0).hold == 8s);
    CHECK(contains(settings.proxy_protocol_from, *Ip::parse("10.0.0.7")));
}

TEST_CASE("the example of eleven paths takes at most 20 lines") {
    const std::string text = project_file("conf/paths.toml");
    CHECK(example("paths.toml").sites.at(0).paths.size() == 11);
    CHECK(std::count(text.begin(), text.end(), '\n') <= 20);
}

TEST_CASE("the page for nginx's users has settings that load") {
    const std::string page = project_file("docs/from-nginx.md");
    const size_t start = page.find('\n', page.find("```toml"));
    CHECK(accepted(load(page.substr(start, page.find("```", start) - start))).sites.at(0).backends.size() ==
          4);
}

TEST_CASE("the certbot example loads") {
    CHECK(example("certbot.toml").sites.at(0).certificate.cert.ends_with("/fullchain.pem"));
}

TEST_CASE("docs/settings.md has every option, with its default, and no other") {
    const auto documented = documented_defaults(project_file("docs/settings.md"));
    for (const auto& entry : documented) {
        INFO(entry.first);
        CHECK(find_option(entry.first) != nullptr);
    }
    for (const Option& option : options()) {
        if (option.scope == Scope::path) continue;
        INFO(option.name);
        const auto row = documented.find(std::string(option.name));
        REQUIRE(row != documented.end());
        // The page words this one default, which is a long path.
        if (option.name != "kube-credentials") CHECK(row->second.contains(option.default_text()));
    }
}
