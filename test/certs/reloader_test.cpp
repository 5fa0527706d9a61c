#include "hookgate/certs/certificate_reloader.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "pki.h"
#include "support/folder.h"

namespace hookgate::test {
namespace {

namespace fs = std::filesystem;
using certs::BundleReloader;

/// A loop, a FileWatch and a scratch folder.
struct Bench : TemporaryFolder {
    void write(const fs::path& name, const std::string& bytes) const {
        fs::create_directories((top / name).parent_path());
        std::ofstream(top / name, std::ios::binary) << bytes;
    }

    void write_pair(const fs::path& folder, const Issued& leaf, const std::string& rest = "") const {
        write(folder / "tls.key", leaf.key_file());
        write(folder / "tls.crt", leaf.pem() + rest);
    }

    void relink(const fs::path& name, const fs::path& target) const {
        fs::create_symlink(target, top / "new-link");
        fs::rename(top / "new-link", top / name);
    }

    /// Turns the loop until `done()`, for ten seconds at most.
    bool until(const std::function<bool()>& done) {
        const auto deadline = std::chrono::steady_clock::now() + 10s;
        net::Timer check(loop, [&] {
            if (done() || std::chrono::steady_clock::now() > deadline) loop.stop();
        });
        check.repeat(1ms);
        loop.run();
        return done();
    }

    net::Loop loop;
    certs::FileWatch files{loop};
};

struct Site : Bench {
    config::Certificate settings(const fs::path& folder = "tls") const {
        return {.cert = top / folder / "tls.crt", .key = top / folder / "tls.key", .names = {"localhost"}};
    }

    void start(const config::Certificate& chosen) {
        reloader.emplace(files, "site", chosen, [this] {
            const std::string now = state().served ? state().served->summary.fingerprint : "";
            if (history.empty() || history.back() != now) history.push_back(now);
        });
        REQUIRE(until([&] { return state().checked; }));
    }

    const certs::CertificateReloader::State& state() const { return reloader->state(); }

    bool serves(const Issued& leaf) {
        const std::string wanted = leaf.fingerprint();
        return until([&] { return state().checked && history.back() == wanted && !state().problem; });
    }

    bool reports(const std::string& code) {
        return until([&] { return state().checked && state().problem && state().problem->code == code; });
    }

    using History = std::vector<std::string>;
    History history;  ///< The fingerprint of each thing served, or "" for nothing.
    std::optional<certs::CertificateReloader> reloader;
};

TEST_CASE_METHOD(Bench, "each way of changing a file raises an event at a traced spot") {
    certs::FolderWatch::Spots spots;
    bool hit = false;
    certs::FolderWatch watch(loop, [&](const certs::FolderWatch::Events* events) {
        for (const auto& spot : events->changed) hit = hit || spots.contains(spot);
    });
    REQUIRE(watch.open() == 0);
    const auto notices = [&](const std::function<void()>& change) {
        watch.resume();
        uv_run(loop.uv(), UV_RUN_NOWAIT);
        hit = false;
        spots.clear();
        REQUIRE(watch.tracer().trace(top / "a/b/file", spots) == 0);
        change();
        uv_run(loop.uv(), UV_RUN_NOWAIT);
        return hit;
    };
    CHECK(notices([&] { write("a/b/other", "the folders appear"); }));
    CHECK(notices([&] { write("a/b/file", "the file appears"); }));
    CHECK(notices([&] { write("a/b/file", "in place"); }));
    CHECK(notices([&] { fs::permissions(top / "a/b/file", fs::perms::owner_all); }));
    CHECK_FALSE(notices([&] { write("a/b/other", "a neighbour"); }));
    CHECK(notices([&] { fs::rename(top / "a/b/other", top / "a/b/file"); }));
    CHECK(notices([&] { relink("a/b/file", "../../data/file"); }));
    CHECK(notices([&] { relink("data", top / "first"); }));
    CHECK(notices([&] { write("first/file", "a dangling link's target"); }));
    CHECK(notices([&] { write("first/file", "behind two links"); }));
    CHECK(notices([&] { relink("data", "data"); }));
    CHECK(notices([&] { fs::rename(top / "a", top / "moved"); }));
}

TEST_CASE_METHOD(Bench, "only a file that was renamed into place is known to be whole") {
    certs::SharedContents seen;
    const certs::FileWatch::Subscription subscription(
        files, {top / "data/file", top / "other"},
        [&](certs::SharedContents contents) { seen = std::move(contents); });
    int version = 0;
    const auto swapped_in = [&](const std::function<void(const std::string&)>& change) {
        const std::string text = std::to_string(++version);
        change(text);
        REQUIRE(until([&] {
            return seen && std::any_of(seen->files.begin(), seen->files.end(),
                                       [&](const auto& file) { return file && *file == text; });
        }));
        return seen->swapped_in;
    };
    // The poll may get to a file before the event does, and an event may be left over from the step before.
    const auto tells = [&](bool expected, const auto& change) {
        for (int tries = 0; tries < 1000; ++tries) {
            if (swapped_in(change) == expected) return true;
        }
        return false;
    };
    const auto rename_onto = [&](const std::string& name) {
        return [this, name](const std::string& text) {
            write("draft", text);
            fs::rename(top / "draft", top / name);
        };
    };
    CHECK(tells(true, [&](const std::string& text) {
        write(text + "/file", text);
        relink("data", text);
    }));
    CHECK_FALSE(swapped_in([&](const std::string& text) { write("data/file", text); }));
    CHECK_FALSE(swapped_in(rename_onto("other")));
    CHECK(tells(true, rename_onto("data/file")));
    CHECK(tells(false, [&](const std::string& text) {
        fs::rename(top / "data/file", top / ("backup" + text));
        write("data/file", text);
    }));
}

TEST_CASE_METHOD(Site, "a Secret is followed from an absent folder through each swap") {
    start(settings());
    CHECK(reports("file_missing"));
    write("tls/..0/tls.crt", "");
    relink("tls/..data", "..0");
    relink("tls/tls.crt", "..data/tls.crt");
    relink("tls/tls.key", "..data/tls.key");
    CHECK(reports("file_empty"));

    for (int version = 1; version <= 3; ++version) {
        const Issued leaf = make_leaf(nullptr);
        const std::string folder = ".." + std::to_string(version);
        write_pair("tls/" + folder, leaf);
        relink("tls/..data", folder);
        fs::remove_all(top / ("tls/.." + std::to_string(version - 1)));
        REQUIRE(serves(leaf));
    }
    CHECK(state().loads == 3);
    CHECK(state().refusals == 0);
}

TEST_CASE_METHOD(Site, "a bad replacement never displaces a good one, and is counted once") {
    const Chain chain;
    write_pair("tls", chain.leaf, chain.middle.pem());
    start(settings());
    const Issued next = make_leaf(&chain.middle);

    write("tls/tls.key", next.key_file());
    CHECK(reports("key_mismatch"));
    write("tls/tls.crt", next.pem());
    CHECK(reports("chain_incomplete"));
    CHECK(state().on_disk->fingerprint == next.fingerprint());
    fs::remove(top / "tls/tls.crt");
    REQUIRE(mkfifo((top / "tls/tls.crt").c_str(), 0600) == 0);
    CHECK(reports("file_not_regular"));
    CHECK_FALSE(state().on_disk);

    files.rescan();
    reloader->demand({{.host = "localhost"}});
    CHECK(reports("file_not_regular"));
    CHECK(state().refusals == 3);

    fs::remove(top / "tls/tls.crt");
    write("tls/tls.crt", next.pem() + chain.middle.pem());
    CHECK(serves(next));
    CHECK(history == History{chain.leaf.fingerprint(), next.fingerprint()});
}

TEST_CASE_METHOD(Site, "the poll finds a write whose file stays open") {
    const Issued leaf = make_leaf(nullptr);
    write("tls/tls.crt", "");
    write("tls/tls.key", leaf.key_file());
    start(settings());
    const Instant watched = loop.now() + 100ms;
    until([&] { return loop.now() > watched; });
    std::ofstream open(top / "tls/tls.crt");
    open << leaf.pem() << std::flush;
    CHECK(serves(leaf));
}

TEST_CASE_METHOD(Site, "the clock starts a certificate and ends it") {
    const Issued current = make_leaf(nullptr);
    write_pair("tls", current);
    start(settings());
    const Issued brief = make_leaf(nullptr, {.from = 1s, .until = 3s});
    write_pair("tls", brief);
    CHECK(serves(brief));
    CHECK(today() >= certs::not_before(brief.certificate.get()));
    CHECK(reports("expired"));
    CHECK(today() >= certs::not_after(brief.certificate.get()));
    CHECK(history == History{current.fingerprint(), brief.fingerprint(), ""});
}

TEST_CASE_METHOD(Site, "what is served follows what callers trust") {
    const Chain before;
    const Chain after;
    const auto trust = [&](const std::string& pem) {
        reloader->demand({{.host = "localhost", .bundle = bundle_of(pem)}});
    };
    write_pair("tls", before.leaf, before.middle.pem());
    start(settings());
    trust(before.root.pem());
    CHECK_FALSE(state().checked);
    write_pair("tls", after.leaf, after.middle.pem());
    CHECK(reports("untrusted"));

    trust(Chain().root.pem());
    CHECK(until([&] { return !state().served; }));
    trust(before.root.pem());
    CHECK(until([&] { return state().served != nullptr; }));
    trust(before.root.pem() + after.root.pem());
    CHECK(serves(after.leaf));
    CHECK(history ==
          History{before.leaf.fingerprint(), "", before.leaf.fingerprint(), after.leaf.fingerprint()});
}

TEST_CASE_METHOD(Site, "a CA and its certificate are replaced together without a gap") {
    config::Certificate with_ca = settings();
    with_ca.ca = top / "tls/ca.crt";
    write_pair("tls", make_leaf(nullptr));
    start(with_ca);
    CHECK(state().problem->where == with_ca.ca);
    CHECK(state().on_disk);

    for (int round = 0; round < 3; ++round) {
        const Chain chain;
        write("tls/ca.crt", chain.root.pem());
        write_pair("tls", chain.leaf, chain.middle.pem());
        REQUIRE(serves(chain.leaf));
    }
    CHECK(history.size() == 4);
    write("tls/ca.crt", Chain().root.pem());
    CHECK(reports("untrusted"));
    CHECK_FALSE(state().served);
}

TEST_CASE_METHOD(Site, "a shorter chain and a smaller bundle are believed once they have settled") {
    const Chain chain;
    write_pair("tls", chain.leaf, chain.middle.pem());
    write("ca.crt", chain.root.pem() + chain.middle.pem());
    start(settings());
    const BundleReloader bundle(files, top / "ca.crt", BundleReloader::IfRemoved::keep, [] {});
    REQUIRE(until([&] { return bundle.state().checked; }));

    const Instant written = loop.now();
    const Issued direct = make_leaf(&chain.root);
    write_pair("tls", direct);
    write("ca.crt", chain.root.pem());
    CHECK(until([&] { return state().loads > 1 || bundle.state().bundle->size == 1; }));
    CHECK(loop.now() - written >= certs::settling_time);
    CHECK(serves(direct));
    CHECK(until([&] { return bundle.state().bundle->size == 1; }));
}

TEST_CASE_METHOD(Bench, "a bundle is shared, survives a cut, and is withdrawn only where that is asked") {
    const std::string pem = Chain().root.pem();
    write("ca.crt", pem);
    const BundleReloader kept(files, top / "ca.crt", BundleReloader::IfRemoved::keep, [] {});
    const BundleReloader withdrawn(files, top / "ca.crt", BundleReloader::IfRemoved::withdraw, [] {});
    REQUIRE(until([&] { return kept.state().bundle && withdrawn.state().bundle; }));
    const certs::SharedBundle first = kept.state().bundle;

    bool told = false;
    const BundleReloader latecomer(files, top / "ca.crt", BundleReloader::IfRemoved::keep,
                                   [&] { told = true; });
    CHECK_FALSE(told);
    CHECK(until([&] { return told; }));
    CHECK(latecomer.state().bundle == first);

    write("ca.crt", pem + pem.substr(0, 100));
    CHECK(until([&] { return withdrawn.state().problem.has_value(); }));
    CHECK(withdrawn.state().bundle);
    fs::remove(top / "ca.crt");
    CHECK(until([&] { return !withdrawn.state().bundle; }));
    CHECK(kept.state().bundle == first);

    write("ca.crt", pem);
    CHECK(until([&] { return withdrawn.state().bundle && !kept.state().problem; }));
    CHECK(kept.state().bundle == first);
}

}  // namespace
}  // namespace hookgate::test
