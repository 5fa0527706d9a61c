#include "hookgate/issuer/planner.h"

#include "hookgate/certs/validation.h"
#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;
using issuer::Planner;
using issuer::Role;
using std::chrono::days;

namespace {

/// One process with one folder, and a clock that the test moves.
struct Host {
    /// Writes until there is nothing more to write.
    const issuer::Record& settle(const std::vector<std::string>& names = {"hook.example"}) {
        for (int writes = 0;; ++writes) {
            REQUIRE(writes < 4);
            planner.observe({files, names}, now);
            now += issuer::propagation_time;
            const std::optional<Planner::Write> write = planner.next_write(now, date);
            if (!write) break;
            files = write->files;
        }
        REQUIRE(planner.record() != nullptr);
        return *planner.record();
    }

    std::string refusal() {
        planner.observe({files, {"hook.example"}}, now);
        CHECK_FALSE(planner.next_write(now, date + days(9000)));
        return planner.problem().value().code;
    }

    Planner planner{"/tls", days(90), false};
    Files files;
    Instant now;
    Date date = today();
};

}  // namespace

TEST_CASE("what is issued passes the validation that any certificate must") {
    Host host;
    const std::vector<std::string> names = {std::string(60, 'a') + ".example", "*.hooks.example", "10.0.0.1",
                                            "::1"};
    host.settle(names);
    const certs::OnDisk loaded = certs::load_pair({.cert = "c", .key = "k"}, certs::pair_in(host.files, ""));
    const certs::Demands demands{names, {*certs::parse_bundle_as_go(host.files.at("ca.crt"), "")}};
    CHECK(certs::validate(**loaded.pair, demands, host.date - 59min).identity);
    CHECK(certs::validate(**loaded.pair, demands, host.date + days(89)).identity);
}

TEST_CASE("a certificate is renewed with a third of its life left, and after a clock has been wrong") {
    Host host;
    const issuer::Record first = host.settle();
    host.date += days(59);
    CHECK(host.settle() == first);
    host.date += days(1);
    CHECK(host.settle().leaf.value().key != first.leaf.value().key);
    CHECK(host.settle().authorities == first.authorities);

    for (const days jump : {days(-30), days(9000)}) {
        host.date += jump;
        CHECK(host.settle().leaf.value().is_valid(host.date));
        CHECK(host.settle().find(Role::current)->is_valid(host.date));
    }
}

TEST_CASE("a clock that is behind costs no CA") {
    Host host;
    const issuer::Record first = host.settle();
    CHECK_FALSE(host.planner.clock_problem(host.date));
    host.date -= 2h;
    CHECK(host.settle() == first);
    CHECK(host.planner.clock_problem(host.date).value().code == "clock_behind");
}

TEST_CASE("a request for a new CA drops every key that was stored, and is not left for later") {
    Host host;
    host.settle();
    host.date += days(2401);
    const issuer::Anchors leaked = host.settle().trusted();
    REQUIRE(leaked.size() == 2);
    host.planner.observe({host.files, {"hook.example"}, Planner::Request::authority}, host.now);
    host.files = host.planner.next_write(host.now, host.date).value().files;
    for (int steps = 0; steps < 2; ++steps) {
        host.settle();
        host.now += issuer::overlap_time;
        host.date += issuer::overlap_time;
    }
    const issuer::Anchors trusted = host.settle().trusted();
    REQUIRE(trusted.size() == 1);
    CHECK_FALSE(issuer::contains(leaked, trusted.front()));
}

TEST_CASE("with no bundle to watch, ca.crt has the next CA for over a year before it signs") {
    Host host;
    const issuer::Credential first = *host.settle().find(Role::current);
    host.date += days(2401);
    const issuer::Credential second = host.settle().trusted().at(1);
    host.date += days(590);
    CHECK(*host.settle().find(Role::current) == first);
    host.date += days(10);
    CHECK(*host.settle().find(Role::current) == second);
    CHECK(host.files.at("ca.crt") == first.certificate + second.certificate);
    CHECK(!host.files.at("issuer.json").contains(first.key.substr(30, 60)));
    host.date += days(90);
    host.settle();
    CHECK(host.files.at("ca.crt") == second.certificate);
}

TEST_CASE("replicas that need different names agree on a certificate for both") {
    Host host;
    host.settle({"a.example"});
    const issuer::Record both = host.settle({"b.example"});
    CHECK(both.leaf.value().names == std::vector<std::string>{"b.example", "a.example"});
    CHECK(host.settle({"a.example"}) == both);
}

TEST_CASE("files that an editor has saved again are still its own") {
    Host host;
    const issuer::Record record = host.settle();
    for (auto& [name, text] : host.files) {
        for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos; at += 2) text.insert(at, "\r");
        text.insert(0, "\xEF\xBB\xBF");
    }
    CHECK(host.settle() == record);
}

TEST_CASE("files of another issuer, and a record that is newer or damaged, are left alone") {
    Host host;
    host.settle();
    const Files good = host.files;
    for (const char* const name : {"tls.crt", "tls.key", "ca.crt"}) {
        host.files = good;
        host.files[name] = "theirs";
        CHECK(host.refusal() == "other_issuer");
    }
    host.files = good;
    host.files.erase("issuer.json");
    CHECK(host.refusal() == "record_missing");

    host.files["issuer.json"] = R"({"version": 2, "anything": true})";
    CHECK(host.refusal() == "record_newer");
    const std::string& json = good.at("issuer.json");
    for (size_t size = 1; size < json.size() - 2; size += 37) {
        host.files["issuer.json"] = json.substr(0, size);
        CHECK(host.refusal() == "record_damaged");
    }
    for (const char* const wrong :
         {"[]", R"({"version": 1})", R"({"version": 1, "authorities": [{"role": "x"}]})"}) {
        host.files["issuer.json"] = wrong;
        CHECK(host.refusal() == "record_damaged");
    }
}

TEST_CASE("the next CA does not sign while some bundle lacks it, or cannot be followed") {
    const Date date = today();
    Instant now;
    Planner planner("secret/ops/hook", days(90), true);
    const issuer::Anchors theirs = {issuer::make_authority("someone else", date, days(1))};
    Planner::Observation seen{.names = {"hook.ops.svc"}, .bundles = {{theirs}}};
    planner.observe(seen, now);
    seen.files = planner.next_write(now, date).value().files;
    CHECK(seen.files.at("tls.crt").empty());

    const auto switches = [&] {
        planner.observe(seen, now);
        CHECK_FALSE(planner.next_write(now + issuer::propagation_time - 1ms, date));
        now += issuer::propagation_time;
        return planner.next_write(now, date).has_value();
    };
    CHECK_FALSE(switches());
    const issuer::Anchors both = planner.next_bundle(theirs, now, date);
    CHECK(issuer::contains(both, theirs.front()));
    seen.bundles = {both, theirs};
    CHECK_FALSE(switches());
    seen.bundles = {both, both};
    seen.bundles_are_current = false;
    CHECK_FALSE(switches());
    seen.bundles_are_current = true;
    CHECK(switches());
}
