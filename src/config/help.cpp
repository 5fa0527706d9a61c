#include "hookgate/config/help.h"

#include <format>
#include <utility>

#include "hookgate/base/text.h"
#include "hookgate/config/options.h"

namespace hookgate::config {
namespace {

constexpr size_t page_width = 100;
constexpr size_t flag_width = 36;

constexpr auto serve_page = R"(hookgate: a reverse TLS proxy for webhook servers.
Its port accepts connections only while the certificate is good and the webhook is there.

Usage:
  hookgate [options]                serve
  hookgate check [options]          check the settings, the certificates and the backend
  hookgate status [options]         ask a running proxy whether it is ready
  hookgate drain [options]          tell a running proxy to drain and stop
  hookgate spool COMMAND [options]  list, show, retry or drop the deliveries in a spool

General:
  --config FILE                     Read options from a TOML file; flags win over it
  --version                         Show the versions of hookgate and its libraries
  -h, --help                        Show this help, or that of a command
{}{}{}{}
Each option is also a key in the file. "..." marks a flag that may be repeated; its key is an array.
Durations are written 250ms, 3s, 2m or 1h; sizes 64KiB or 8MiB; --switch=false turns a switch off.
A backend needs one of --health-path, --webhook-config and --no-route-check, or else --route with
--admission or --route-method. hookgate sends it no request that these do not allow.

Examples:
  # In front of one webhook
  hookgate --cert-dir /etc/tls --name hook.default.svc \
      --backend http://127.0.0.1:8080 --admission --route /validate

  # As a sidecar that learns names and routes from the cluster, and makes its own certificate
  hookgate --issue --cert-secret my-hook-tls --webhook-config validating/my-hook \
      --backend http://127.0.0.1:8080

  # Several sites, from a file that SIGHUP reloads
  hookgate --config /etc/hookgate/hookgate.toml

Exit codes: 0 fine, 1 not ready or failed, 2 wrong settings.
)";

constexpr auto check_page = R"(Usage: hookgate check [options]

Checks the settings and certificates once, and the backend if one is named.
A backend needs no certificate here, and --cert needs no key.
It takes every option that hookgate --help lists.

General:
  --config FILE                     Read options from a TOML file; flags win over it
  --json                            Report as JSON
{}{}{}
Examples:
  # Would callers accept this certificate?
  hookgate check --cert-dir /etc/tls --name hook.default.svc --ca /etc/tls/ca.crt

  # Is this server's certificate trusted, and if not, which CA is missing?
  hookgate check --backend https://consul.internal:8501 --backend-ca ca.crt

  # Before a reload
  hookgate check --config /etc/hookgate/hookgate.toml

Exit codes: 0 fine, 1 a condition is unmet, 2 wrong settings.
)";

constexpr auto status_page = R"(Usage: hookgate status [options]

Asks a running proxy whether it is ready and, if it is not, why.

Options:
{}  --config FILE                     Take probe-listen from this TOML file
  --wait DURATION                   Keep asking for this long until it is ready
  --site NAME                       Ask about this site alone
  --json                            Report as JSON

Examples:
  hookgate status --wait 30s
  hookgate status --config /etc/hookgate/hookgate.toml --site hooks.example.com

Exit codes: 0 ready, 1 not ready or not running, 2 wrong settings.
)";

constexpr auto drain_page = R"(Usage: hookgate drain [options]

Sends SIGTERM to the running proxy, and does not wait for it to stop.
As a native sidecar's preStop hook, it moves callers away while the webhook still runs.

Options:
{}  --config FILE                     Take probe-listen from this TOML file

Exit codes: 0 it was told, 1 it is not running or cannot be signalled, 2 wrong settings.
)";

constexpr auto spool_page = R"(Usage:
  hookgate spool list [--parked CAUSE]          list the deliveries, oldest first
  hookgate spool show NUMBER [--body]           show one, with its head and the start of its body
  hookgate spool retry NUMBER...                send parked deliveries again
  hookgate spool drop NUMBER...                 delete deliveries for good

These work whether or not hookgate is serving with the spool.

Options:
  --spool FOLDER                    The spool
  --config FILE                     Take the spool from this TOML file
  --parked CAUSE                    In place of numbers: all parked deliveries with this cause
  --body                            Write the whole body to stdout, and nothing else
  --site NAME                       Retry them on this site, if theirs has been renamed
  --json                            Report as JSON

Causes: refused, unanswered, interrupted, expired, unrouted, damaged, or all.
The receiver may already have acted on a delivery that is unanswered or interrupted.

Examples:
  hookgate spool list --config /etc/hookgate/hookgate.toml
  hookgate spool retry --spool /var/lib/hookgate/spool --parked expired

Exit codes: 0 done, 1 failed for some delivery or for the spool, 2 wrong settings.
)";

std::string describe(std::string_view name) {
    const Option& option = *find_option(name);
    std::vector<std::string> words;
    for (std::string_view rest = option.help; !rest.empty();) words.emplace_back(take_until(rest, ' '));
    if (const std::string value = option.default_text(); !value.empty())
        words.push_back("[default: " + value + "]");

    std::string text;
    std::string line = std::format("  --{} {}{}", name, option.placeholder, option.repeatable ? "..." : "");
    for (const std::string& word : words) {
        if (line.size() + 1 + word.size() > page_width) text += std::exchange(line, "") + '\n';
        line.resize(std::max(line.size() + 1, flag_width), ' ');
        line += word;
    }
    return text + line + '\n';
}

std::string group(std::string_view title, Scope scope) {
    std::string text = std::format("\n{}:\n", title);
    for (const Option& option : options()) {
        if (option.scope == scope) text += describe(option.name);
    }
    return text;
}

}  // namespace

std::string help_text(Command command) {
    if (command == Command::status) return std::format(status_page, describe("probe-listen"));
    if (command == Command::drain) return std::format(drain_page, describe("probe-listen"));
    if (command == Command::spool) return spool_page;
    const std::string site = group("Site", Scope::site);
    const std::string backend = group("Backend", Scope::backend);
    if (command == Command::check) {
        return std::format(check_page, site, backend,
                           "\nCluster:\n" + describe("kube-api") + describe("kube-credentials"));
    }
    return std::format(serve_page, site, backend, group("Process", Scope::process),
                       group("Limits and timeouts", Scope::limits));
}

}  // namespace hookgate::config
