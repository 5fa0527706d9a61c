#include "hookgate/certs/choice.h"
#include "hookgate/certs/clients.h"
#include "pki.h"
#include "support/catch.h"

namespace hookgate::test {
namespace {

using certs::Demands;
using Names = std::vector<std::string>;

certs::SharedPair with(const Issued& leaf, const std::string& rest = "") {
    return *pair_of(leaf.pem() + rest, leaf.key_file());
}

Demands trusting(const Issued& anchor) {
    return {.bundles = {bundle_of(anchor.pem())}};
}

Result<certs::SharedIdentity> verdict(const Issued& leaf, const std::string& rest,
                                      const Demands& demands = {}) {
    return validate(*with(leaf, rest), demands, today()).identity;
}

Names sent(const Result<certs::SharedIdentity>& identity) {
    REQUIRE(outcome(identity) == "ok");
    Names fingerprints;
    for (const auto& member : (*identity)->chain)
        fingerprints.push_back(certs::summarise(member.get()).fingerprint);
    return fingerprints;
}

bool says(const Result<certs::SharedIdentity>& identity, const std::string& words) {
    return !identity && identity.problem().text().contains(words);
}

TEST_CASE("a common name counts only on demand, and only where there is no other name") {
    const Chain chain;
    const auto named = [](const Issued& issuer, const std::string& name) {
        return make_leaf(&issuer, {.name = name, .extensions = {{"subjectAltName", ""}}});
    };
    const auto legacy = [](const Names& names) {
        return Demands{.names = names, .accepts_common_name = true};
    };

    const Issued wildcard = named(chain.root, "*.example.com");
    CHECK(says(verdict(wildcard, ""), "legacy-callers"));
    CHECK((*verdict(wildcard, "", legacy({"a.example.com"})))->summary.names == Names{"*.example.com"});
    CHECK(outcome(verdict(wildcard, "", legacy({"example.com"}))) == "name_not_covered");
    CHECK(outcome(verdict(named(chain.root, "192.0.2.1"), "", legacy({"192.0.2.1"}))) == "ok");
    CHECK(outcome(verdict(chain.leaf, "", legacy({"hook"}))) == "name_not_covered");

    const Issued bound =
        make_ca(nullptr, {.name = "bound", .extensions = {{"nameConstraints", "permitted;DNS:example.com"}}});
    CHECK(outcome(verdict(named(bound, "a.example.com"), bound.pem(), legacy({}))) == "ok");
    CHECK(outcome(verdict(named(bound, "a.example.org"), bound.pem(), legacy({}))) == "name_constraint");

    const Issued expired = make_leaf(&chain.root, {.until = -1s});
    const std::string both = expired.pem() + expired.key_file() + chain.root.pem() + chain.root.key_file();
    CHECK(outcome(validate(**pair_of(both, both), legacy({}), today()).identity) == "expired");
}

TEST_CASE("of several leaves, a refusal is about the one that has the name") {
    const Chain chain;
    const Issued expired =
        make_leaf(&chain.root, {.extensions = {{"subjectAltName", "DNS:a"}}, .until = -1s});
    const std::string both = chain.leaf.pem() + chain.leaf.key_file() + expired.pem() + expired.key_file();
    CHECK(outcome(validate(**pair_of(both, both), {.names = {"a"}}, today()).identity) == "expired");
}

TEST_CASE("a leaf is validated as Go validates it, with or without a bundle") {
    const Chain chain;
    for (const auto& [order, code] : std::vector<std::pair<Order, std::string>>{
             {{}, "ok"},
             {{.serial = 0}, "ok"},
             {{.extensions = {{"keyUsage", "critical,cRLSign"}}}, "ok"},
             {{.extensions = {{"extendedKeyUsage", "anyExtendedKeyUsage"}}}, "ok"},
             {{.extensions = {{"nsCertType", "client"}, {"1.2.3.4", "DER:0500"}}}, "ok"},
             {{.key = make_key("RSA1024")}, "ok"},
             {{.extensions = {{"subjectAltName", ""}}}, "no_san"},
             {{.extensions = {{"subjectAltName", "email:a@example.com"}}}, "no_san"},
             {{.extensions = {{"extendedKeyUsage", "clientAuth"}}}, "wrong_usage"},
             {{.extensions = {{"1.2.3.4", "critical,DER:0500"}}}, "critical_extension"},
             {{.extensions = {{"2.5.29.17", "DER:3003820161"}}}, "malformed"},
             {{.extensions = {{"subjectKeyIdentifier", "critical,hash"}}}, "malformed"},
             {{.serial = -1}, "malformed"},
             {{.until = -1s}, "expired"},
             {{.from = 1h}, "not_yet_valid"},
             {{.digest = "SHA1"}, "weak_signature"},
             {{.digest = "SHA224"}, "weak_signature"},
             {{.key = make_key("RSA768")}, "unsupported_key"},
             {{.key = make_key("P-224")}, "unsupported_key"},
             {{.key = make_key("secp256k1")}, "unsupported_key"},
             {{.key = make_key("ED448")}, "unsupported_key"},
         }) {
        const Issued leaf = make_leaf(&chain.middle, order);
        CHECK(outcome(verdict(leaf, chain.middle.pem())) == code);
        CHECK(outcome(verdict(leaf, chain.middle.pem(), trusting(chain.root))) == code);
    }
}

TEST_CASE("an issuer is validated as Go validates it, with or without a bundle") {
    const Issued root = make_ca(nullptr, {.name = "root"});
    for (auto [order, code] : std::vector<std::pair<Order, std::string>>{
             {{.extensions = {{"basicConstraints", "CA:true,pathlen:0"}}}, "ok"},
             {{.extensions = {{"nameConstraints", "critical,permitted;DNS:localhost"}}}, "ok"},
             {{.key = make_key("P-224")}, "ok"},
             {{.extensions = {{"nameConstraints", "permitted;DNS:example.com"}}}, "name_constraint"},
             {{.extensions = {{"nameConstraints", "excluded;DNS:localhost"}}}, "name_constraint"},
             {{.extensions = {{"basicConstraints", "CA:false"}}}, "issuer_not_ca"},
             {{.extensions = {{"basicConstraints", ""}}}, "issuer_not_ca"},
             {{.extensions = {{"keyUsage", "digitalSignature"}}}, "issuer_not_ca"},
             {{.extensions = {{"extendedKeyUsage", "clientAuth"}}}, "wrong_usage"},
             {{.until = -1s}, "expired"},
             {{.digest = "SHA1"}, "weak_signature"},
         }) {
        order.name = "middle";
        const Issued middle = make_ca(&root, order);
        const Issued leaf = make_leaf(&middle);
        CHECK(outcome(verdict(leaf, middle.pem())) == code);
        CHECK(outcome(verdict(leaf, middle.pem(), trusting(root))) == code);
    }

    const Issued narrow =
        make_ca(nullptr, {.name = "root", .extensions = {{"basicConstraints", "CA:true,pathlen:0"}}});
    const Issued middle = make_ca(&narrow, {.name = "middle"});
    CHECK(outcome(verdict(make_leaf(&middle), middle.pem(), trusting(narrow))) == "path_too_long");
}

TEST_CASE("names, addresses and wildcards are covered as Go covers them") {
    const Issued leaf =
        make_leaf(nullptr, {.extensions = {{"subjectAltName",
                                            "DNS:Hook.svc,DNS:*.example.com,DNS:w*.example.org,"
                                            "DNS:10.0.0.2,IP:10.0.0.1,IP:::1"}}});
    for (const char* const name : {"hook.svc", "a.example.com", "*.example.com", "10.0.0.1", "0:0::1"}) {
        CHECK(outcome(verdict(leaf, "", {{name}})) == "ok");
    }
    for (const char* const name :
         {"hook", "example.com", "a.b.example.com", "www.example.org", "*.svc", "10.0.0.2"}) {
        CHECK(outcome(verdict(leaf, "", {{"hook.svc", name}})) == "name_not_covered");
    }
    CHECK(says(verdict(leaf, "", {{"other"}}), "does not cover other; it covers Hook.svc, *.example.com"));
}

TEST_CASE("any member of a bundle is an anchor, whose own signature does not matter") {
    const Chain chain;
    CHECK(outcome(verdict(chain.leaf, "", trusting(chain.middle))) == "ok");
    CHECK(outcome(verdict(chain.leaf, "", trusting(chain.leaf))) == "ok");
    CHECK(
        says(verdict(chain.leaf, "", trusting(chain.root)), "ends at the issuer CN=middle, which is not in"));
    CHECK(says(verdict(chain.leaf, chain.middle.pem(), trusting(Chain().root)),
               "CA of that name is another one"));

    const Issued old_root = make_ca(nullptr, {.name = "root", .digest = "SHA1"});
    CHECK(outcome(verdict(make_leaf(&old_root), old_root.pem(), trusting(old_root))) == "ok");
    CHECK(outcome(verdict(make_leaf(nullptr, {.digest = "SHA1"}), "")) == "ok");

    const Issued lapsed = make_ca(nullptr, {.name = "root", .key = chain.root.key, .until = -1s});
    CHECK(says(verdict(chain.leaf, chain.middle.pem(), trusting(lapsed)), "CN=root in ca.crt expired on 2"));
    CHECK(outcome(verdict(chain.leaf, chain.middle.pem(),
                          {{}, {bundle_of(lapsed.pem() + chain.root.pem())}})) == "ok");
}

TEST_CASE("the chain that is sent keeps bridges, and drops whatever is useless or harmful") {
    const Chain chain;
    const Issued old_root = make_ca(nullptr, {.name = "old"});
    const Issued bridge = make_ca(&old_root, {.name = "root", .key = chain.root.key});
    const std::string junk =
        make_ca(&chain.root, {.name = "middle", .key = chain.middle.key, .until = -1s}).pem() +
        make_ca(&old_root, {.name = "middle", .key = chain.middle.key, .serial = -1}).pem() +
        Chain().middle.pem();
    const std::string rest = junk + chain.root.pem() + bridge.pem() + chain.middle.pem() + chain.middle.pem();
    const Names expected = {chain.middle.fingerprint(), bridge.fingerprint()};

    CHECK(sent(verdict(chain.leaf, rest)) == expected);
    CHECK(sent(verdict(chain.leaf, rest, trusting(chain.root))) == expected);
    const Demands both{.bundles = {bundle_of(chain.root.pem()), bundle_of(old_root.pem())}};
    CHECK(sent(verdict(chain.leaf, rest, both)) == expected);
    CHECK(outcome(verdict(chain.leaf, chain.middle.pem(), both)) == "untrusted");

    const std::string stale = make_ca(&old_root, {.name = "root", .key = chain.root.key, .until = -1s}).pem();
    CHECK(sent(verdict(chain.leaf, chain.middle.pem() + stale)) == Names{chain.middle.fingerprint()});
    CHECK(outcome(verdict(chain.leaf, chain.middle.pem() + stale, trusting(old_root))) == "expired");
}

TEST_CASE("a tangle of issuers is refused quickly") {
    std::vector<Issued> authorities(8);
    for (size_t i = 0; i < authorities.size(); ++i)
        authorities[i] = make_ca(nullptr, {.name = std::to_string(i)});
    std::string tangle;
    for (size_t i = 0; i < authorities.size(); ++i) {
        for (const Issued& issuer : authorities) {
            tangle += make_ca(&issuer, {.name = std::to_string(i), .key = authorities[i].key}).pem();
        }
    }
    CHECK(outcome(verdict(make_leaf(authorities.data()), tangle, trusting(Chain().root))) ==
          "too_many_objects");
}

TEST_CASE("a chain lasts as long as its shortest-lived member") {
    const Issued root = make_ca(nullptr, {.name = "root", .until = 1h});
    const Date end = certs::not_after(root.certificate.get());
    const auto pair = with(make_leaf(&root));
    const auto now = validate(*pair, trusting(root), today());
    CHECK((*now.identity)->summary.not_after == end);
    CHECK(now.until == end);
    CHECK(outcome(validate(*pair, trusting(root), end - 1s).identity) == "ok");
    CHECK(outcome(validate(*pair, trusting(root), end).identity) == "expired");
}

TEST_CASE("of two certificates for one key, the good one is served") {
    const Issued current = make_leaf(nullptr);
    const Issued future = make_leaf(nullptr, {.key = current.key, .from = 1h, .until = 48h});
    const auto pair = with(future, current.pem());
    CHECK((*validate(*pair, {}, today()).identity)->summary.fingerprint == current.fingerprint());
    CHECK((*validate(*pair, {}, today() + 2h).identity)->summary.fingerprint == future.fingerprint());
}

TEST_CASE("a certificate ends soon in the last fifth of its life, at most 14 days") {
    const Date start = today();
    const certs::Summary day{.terms = {{"", start, start + 25h}}};
    CHECK_FALSE(day.ends_soon(start + 19h));
    CHECK(day.ends_soon(start + 21h));
    const certs::Summary year{.terms = {{"", start, start + 365 * 24h}}};
    CHECK_FALSE(year.ends_soon(start + 350 * 24h));
    CHECK(year.ends_soon(start + 352 * 24h));
}

TEST_CASE("the files win when they are good, and otherwise the last pair while it is") {
    const Chain before;
    const Chain after;
    const auto last = with(before.leaf, before.middle.pem());
    const auto next = with(after.leaf, after.middle.pem());
    const auto chosen = [&](const Result<certs::SharedPair>& on_disk, const Demands& demands,
                            bool settled = true) {
        return certs::choose(on_disk, last, demands, today(), settled);
    };
    CHECK(chosen(next, {}, false).pair == next);
    CHECK(chosen(next, trusting(after.root)).pair == next);
    CHECK(chosen(next, trusting(before.root)).pair == last);
    CHECK(chosen(Problem{"file_missing"}, {}).pair == last);

    const certs::Choice neither = chosen(next, trusting(Chain().root));
    CHECK((!neither.pair && neither.refused && neither.lapsed));

    const auto shorter = with(make_leaf(&after.root));
    CHECK(chosen(shorter, {}, false).unsettled);
    CHECK(chosen(shorter, {}, false).pair == last);
    CHECK(chosen(shorter, {}).pair == shorter);

    const auto bare = with(make_leaf(&before.middle));
    CHECK(chosen(bare, {}).pair == last);
    CHECK(chosen(bare, trusting(before.middle)).pair == bare);
}

TEST_CASE("a caller is known by the name that was allowed") {
    const Chain chain;
    const auto trust = bundle_of(chain.root.pem());
    const auto caller = [&](const Order& order, const Names& allowed = {}, bool with_middle = true) {
        const auto pair = with(make_leaf(&chain.middle, order), chain.middle.pem());
        std::vector<X509*> offered(with_middle ? 1 : 0, pair->certificates.back().get());
        const auto name = certs::validate_client(pair->leaves.front().certificate, offered, *trust, allowed);
        return name ? *name : name.problem().code;
    };
    const Order named{.name = "api",
                      .extensions = {{"subjectAltName", "DNS:Api.svc,URI:spiffe://a/b,IP:::1"}}};
    for (const char* const name : {"api", "api.svc", "spiffe://a/b", "0::1"})
        CHECK(caller(named, {"x", name}) == name);
    CHECK(caller(named) == "Api.svc");
    CHECK(caller(named, {"API", "spiffe://a", "*.svc"}) == "client_not_allowed");
    CHECK(caller({.name = "a\r\nb", .extensions = {{"subjectAltName", ""}}}) == "a\r\nb");
    CHECK(caller({.extensions = {{"extendedKeyUsage", "clientAuth"}}}) == "localhost");

    CHECK(caller({}, {}, false) == "client_untrusted");
    CHECK(caller({.extensions = {{"extendedKeyUsage", "serverAuth"}}}) == "client_untrusted");
    CHECK(caller({.until = -1s}) == "client_untrusted");
    CHECK(caller({.digest = "SHA1"}) == "client_untrusted");
}

}  // namespace
}  // namespace hookgate::test
