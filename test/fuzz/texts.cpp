#include <openssl/err.h>
#include <openssl/x509.h>

#include <set>

#include "../certs/pki.h"
#include "hookgate/base/text.h"
#include "hookgate/config/command_line.h"
#include "hookgate/kube/ca_bundles.h"
#include "hookgate/kube/object_reader.h"
#include "hookgate/kube/webhook_selector.h"
#include "hookgate/net/proxy_protocol.h"
#include "targets.h"

namespace hookgate::fuzz {
namespace {

void expect_helpful(const Problem& problem) {
    ensure(!problem.where.empty() && !problem.why.empty() && !problem.fix.empty(),
           "a problem to name the place, the cause and the fix");
    ensure(printable(problem.text()) == problem.text(), "a problem's text to be safe to print");
}

/// Fit to stand in a request line or a field.
bool is_one_word(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](unsigned char c) { return c > ' ' && c != '\x7f'; });
}

bool is_plain_text(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

std::string as_saved_on_windows(std::string_view text) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char c : text) saved += c == '\n' ? "\r\n" : std::string(1, c);
    return saved;
}

std::string take_file(std::string_view& input) {
    constexpr std::string_view separator = "\n~~\n";
    const std::string_view file = input.substr(0, input.find(separator));
    input.remove_prefix(std::min(input.size(), file.size() + separator.size()));
    return std::string(file);
}

void expect_sound_verdict(const certs::Pair& pair, const certs::Demands& demands) {
    // The certificate's own time, so that a kept input means the same on any day.
    const Date now = certs::not_before(pair.leaves.front().certificate) + std::chrono::hours(1);
    const certs::Verdict verdict = certs::validate(pair, demands, now);
    ensure(verdict.until > now, "a verdict to last");
    if (!verdict.identity) return expect_helpful(verdict.identity.problem());

    const certs::Identity& identity = **verdict.identity;
    ensure(X509_check_private_key(identity.leaf.get(), identity.key.get()) == 1, "a served key to match");
    ensure(certs::not_before(identity.leaf.get()) <= now && now <= certs::not_after(identity.leaf.get()),
           "a served certificate to be in date");
    ensure(X509_get_ext_by_NID(identity.leaf.get(), NID_subject_alt_name, -1) >= 0,
           "a served certificate to have a SAN");
}

void expect_usable(const config::Site& site) {
    ensure(!site.certificate.cert.empty() && !site.certificate.key.empty() && !site.backends.empty(),
           "a site to have a certificate and a backend");
    size_t longest = SIZE_MAX;
    for (const config::Backend& backend : site.backends) {
        ensure(backend.prefix.size() <= std::exchange(longest, backend.prefix.size()),
               "longest prefix first");
        ensure(!backend.routes.empty() || !backend.health_path.empty() || backend.no_route_check ||
                   !site.webhook_configs.empty(),
               "a backend to have something to check");
        ensure(is_one_word(backend.route_method + backend.health_path + join(backend.routes, "") +
                           backend.url.authority()),
               "settings to be unable to break a check's request");
    }
}

kube::Update read_in_pieces(kube::ObjectReader::Body body, std::string_view input, size_t piece) {
    kube::ObjectReader reader(body);
    for (size_t start = 0; start < input.size(); start += piece) reader.read(input.substr(start, piece));
    reader.end_document();
    return reader.take().value_or(kube::Update());
}

void expect_usable(const kube::Update& update) {
    if (!update.object) return;
    for (const kube::Webhook& endpoint : update.object->webhooks) {
        ensure(endpoint.path.starts_with('/') && is_one_word(endpoint.path),
               "the cluster to be unable to break a check's request");
        ensure((endpoint.bundle != nullptr) != endpoint.bundle_problem.has_value(),
               "a webhook to have a bundle or a reason for none");
    }
    const Result<kube::Webhooks> selected =
        kube::WebhookSelector().select(update.object->webhooks, "validating/hook");
    if (!selected) return expect_helpful(selected.problem());
    const auto has_the_one_host = [&](const kube::Webhook& each) {
        return each.host == selected->front().host;
    };
    ensure(!selected->empty() && std::all_of(selected->begin(), selected->end(), has_the_one_host),
           "selected to be one host's webhooks");
}

}  // namespace

/// The input is up to four files: certificate, key, passphrase and bundle.
void certificates(std::string_view input) {
    const std::string cert = take_file(input);
    const std::string separate_key = take_file(input);
    const std::string& key = separate_key.empty() ? cert : separate_key;
    const std::string passphrase = take_file(input);

    const Result<certs::SharedBundle> bundle = certs::parse_bundle(input, "ca.crt");
    const Result<certs::SharedPair> pair = test::pair_of(cert, key, passphrase);
    ensure(ERR_peek_error() == 0, "no OpenSSL error left behind for a connection to find");
    if (!bundle) expect_helpful(bundle.problem());
    if (!pair) return expect_helpful(pair.problem());

    expect_sound_verdict(**pair, {});
    if (bundle) expect_sound_verdict(**pair, {.names = {"hook.default.svc"}, .bundles = {*bundle}});
    if (is_plain_text(cert + key)) {
        ensure(
            static_cast<bool>(test::pair_of(as_saved_on_windows(cert), as_saved_on_windows(key), passphrase)),
            "a pair saved on Windows to load too");
    }
}

void settings(std::string_view input) {
    const config::Invocation invocation{.file = "/etc/hookgate/hookgate.toml"};
    const Result<config::Settings> loaded = config::load_settings(invocation, input);
    if (!loaded) return expect_helpful(loaded.problem());

    std::set<std::string> labels;
    for (const config::Site& site : loaded->sites) {
        ensure(labels.insert(site.label).second, "each site to have a label of its own");
        expect_usable(site);
    }
    ensure(!labels.empty(), "a site");
    if (is_plain_text(input)) {
        const Result<config::Settings> saved = config::load_settings(invocation, as_saved_on_windows(input));
        ensure(saved && *saved == *loaded, "a file saved on Windows to mean the same");
    }
}

void proxy_header(std::string_view input) {
    using Status = net::ProxyHeader::Status;
    const net::ProxyHeader whole = net::parse_proxy_header(input);
    ensure(whole.size <= input.size(), "a header to lie within its input");

    // A connection asks again with each piece that arrives. The copies let ASan see a read past the end.
    for (size_t size = 0; size <= std::min<size_t>(input.size(), 128); ++size) {
        const std::vector<char> arrived(input.begin(), input.begin() + size);
        const net::ProxyHeader early = net::parse_proxy_header({arrived.data(), size});
        if (whole.status == Status::complete) {
            ensure((early.status == Status::incomplete) == (size < whole.size),
                   "a header to end at its size");
        }
        ensure(early.status == Status::incomplete ||
                   (early.status == whole.status && early.size == whole.size && early.source == whole.source),
               "the same verdict however the bytes arrive");
    }
}

void cluster_json(std::string_view input) {
    using Body = kube::ObjectReader::Body;
    for (const Body body : {Body::object, Body::events}) {
        const kube::Update update = read_in_pieces(body, input, input.size());
        ensure(update == read_in_pieces(body, input, 1), "the same update however the bytes arrive");
        ensure(body == Body::events || update.object.has_value() == (update.error_status == 0),
               "an object or an error");
        expect_usable(kube::load_bundles(update, "validating/hook", {}));
    }
    ensure(kube::status_message(input).size() <= input.size(), "a message to come from the input");
}

}  // namespace hookgate::fuzz
