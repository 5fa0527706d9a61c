// Replicas that lag, race and crash, against a model of the API server. The planner and the keys are real.

#include <map>
#include <random>
#include <set>

#include "hookgate/certs/decode.h"
#include "hookgate/issuer/planner.h"
#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;
using issuer::Anchors;
using issuer::Planner;
using std::chrono::seconds;

namespace {

const std::string owner = "secret/ops/hook";
constexpr seconds lifetime = 10min;
/// Of any watch, the API servers' own included.
constexpr seconds longest_lag = 4s;
constexpr size_t bundle_count = 3;

struct Secret {
    Files files;
    Planner::Request request = Planner::Request::none;
};

/// Every state that an object has had. Its index is its resourceVersion.
template <class T>
struct History {
    std::vector<std::pair<seconds, T>> states = {{-longest_lag, T()}};

    size_t version() const { return states.size() - 1; }
    const T& at(size_t version) const { return states[version].second; }

    size_t version_at(seconds time) const {
        size_t found = version();
        while (found > 0 && states[found].first > time) --found;
        return found;
    }

    bool compare_and_swap(size_t expected, T state, seconds now) {
        if (expected != version()) return false;
        states.emplace_back(now, std::move(state));
        return true;
    }
};

struct Replica {
    Planner planner{owner, lifetime, true};
    seconds clock_error{};
    std::optional<std::array<size_t, 1 + bundle_count>> seen;  ///< The Secret's version, then each bundle's.
};

class Model {
public:
    Model(unsigned seed, size_t replicas, unsigned crash_percent)
        : random_(seed), replicas_(replicas), crash_percent_(crash_percent) {}

    /// Something happens in about one of `calm` steps.
    void run(seconds length, unsigned calm = 0) {
        for (const seconds end = now_ + length; now_ < end; now_ += now_ - last_write_ < 16s ? 1s : 45s) {
            if (calm > 0 && below(calm) == 0) disturb();
            for (size_t turns = replicas_.size(); turns > 0; --turns)
                take_turn(replicas_[below(replicas_.size())]);
            for (Replica& replica : replicas_) take_turn(replica);
            check_trust();
        }
    }

    const Secret& secret() const { return secret_.at(secret_.version()); }
    const Anchors& bundle(size_t index) const { return bundles_[index].at(bundles_[index].version()); }
    size_t signers() const { return signers_.size(); }

private:
    size_t below(size_t bound) { return random_() % bound; }
    Date date() const { return start_ + now_; }

    void disturb() {
        last_write_ = now_;
        if (below(8) == 0) {
            // Calls fail from here until it is mended, whatever the issuer does.
            History<Anchors>& wiped = bundles_[below(bundle_count)];
            wiped.compare_and_swap(wiped.version(), {}, now_);
            is_up_ = false;
            up_by_ = now_ + 60s;
            return;
        }
        Secret changed = secret();
        switch (below(5)) {
            case 0: changed.request = Planner::Request::certificate; break;
            case 1: changed.request = Planner::Request::authority; break;
            case 2: changed.files["tls.crt"] = changed.files["tls.key"] = ""; break;
            case 3: changed = {}; break;
            default:
                changed = {};
                for (Replica& replica : replicas_) crash(replica);
        }
        secret_.compare_and_swap(secret_.version(), changed, now_);
    }

    void crash(Replica& replica) { replica = {.clock_error = seconds(below(41)) - 20s}; }

    void look(Replica& replica) {
        auto seen = replica.seen.value_or(std::array<size_t, 1 + bundle_count>());
        const auto advance = [&](size_t& version, const auto& history) {
            const seconds lag(replica.seen ? below(longest_lag.count() + 1) : 0);
            version = std::max(version, history.version_at(now_ - lag));
        };
        advance(seen[0], secret_);
        for (size_t index = 0; index < bundle_count; ++index) advance(seen[1 + index], bundles_[index]);
        if (std::exchange(replica.seen, seen) == seen) return;

        std::vector<Anchors> bundles;
        for (size_t index = 0; index < bundle_count; ++index)
            bundles.push_back(bundles_[index].at(seen[1 + index]));
        const Secret& secret = secret_.at(seen[0]);
        replica.planner.observe({secret.files, {"hook.ops.svc"}, secret.request, bundles}, Instant(now_));
        REQUIRE_FALSE(replica.planner.problem());
    }

    /// It tries one write, to an object picked at random.
    void take_turn(Replica& replica) {
        look(replica);
        const auto seen = replica.seen.value();
        const Date today = date() + replica.clock_error;
        const size_t first = below(1 + bundle_count);
        for (size_t step = 0; step <= bundle_count; ++step) {
            const size_t object = (first + step) % (1 + bundle_count);
            bool wrote = false;
            if (object == 0) {
                const auto write = replica.planner.next_write(Instant(now_), today);
                if (!write) continue;
                wrote = secret_.compare_and_swap(seen[0], {write->files}, now_);
            } else {
                History<Anchors>& history = bundles_[object - 1];
                const Anchors wanted =
                    replica.planner.next_bundle(history.at(seen[object]), Instant(now_), today);
                if (wanted == history.at(seen[object])) continue;
                wrote = history.compare_and_swap(seen[object], wanted, now_);
            }
            last_write_ = now_;
            if (wrote && below(100) < crash_percent_) crash(replica);
            return;
        }
    }

    /// Each leaf that some replica may be serving must be in date, and trusted by each bundle as any API
    /// server may have it. A replica keeps its last leaf through a wipe, even if its memory of the record is
    /// gone.
    void check_trust() {
        size_t oldest = secret_.version_at(now_ - longest_lag);
        while (oldest > 0 && !leaf_at(oldest)) --oldest;
        bool is_trusted = leaf_at(oldest) != nullptr;
        for (size_t version = oldest; version <= secret_.version(); ++version) {
            X509* const leaf = leaf_at(version);
            if (leaf == nullptr) continue;
            signers_.insert(certs::issuer_text(leaf));
            is_trusted = is_trusted && certs::not_before(leaf) <= date() && date() < certs::not_after(leaf);
            for (const History<Anchors>& history : bundles_) {
                for (size_t state = history.version_at(now_ - longest_lag); state <= history.version();
                     ++state)
                    is_trusted = is_trusted && has_issuer(history.at(state), leaf);
            }
        }
        CAPTURE(now_.count());
        REQUIRE((is_trusted || (!is_up_ && now_ < up_by_)));
        is_up_ = is_up_ || is_trusted;
    }

    bool has_issuer(const Anchors& bundle, X509* leaf) const {
        return std::any_of(bundle.begin(), bundle.end(),
                           [&, issuer = certs::issuer_text(leaf)](const auto& anchor) {
                               return anchor.subject == issuer && anchor.is_valid(date());
                           });
    }

    X509* leaf_at(size_t version) {
        const Files& files = secret_.at(version).files;
        if (!files.contains("tls.crt") || files.at("tls.crt").empty()) return nullptr;
        tls::Ref<X509>& leaf = leaves_[version];
        if (!leaf) leaf = certs::decode_certificate(certs::blocks_as_go_reads(files.at("tls.crt")).at(0));
        return leaf.get();
    }

    std::minstd_rand random_;
    std::vector<Replica> replicas_;
    unsigned crash_percent_;
    Date start_ = today();
    seconds now_{};
    seconds last_write_{};
    History<Secret> secret_;
    std::array<History<Anchors>, bundle_count> bundles_;
    std::map<size_t, tls::Ref<X509>> leaves_;
    std::set<std::string> signers_;
    bool is_up_ = false;
    seconds up_by_ = 30s;
};

void require_healed(Model& model) {
    model.run(2 * lifetime);
    const Result<issuer::Record> record = issuer::parse_record(model.secret().files.at("issuer.json"), "");
    REQUIRE(model.secret().files == issuer::files_of(*record));
    REQUIRE(record->trusted().size() == 1);
    for (size_t index = 0; index < bundle_count; ++index)
        REQUIRE(issuer::pem_of(model.bundle(index)) == model.secret().files.at("ca.crt"));
}

}  // namespace

TEST_CASE("five replicas that start together end with one CA") {
    for (unsigned seed = 1; seed <= 10; ++seed) {
        CAPTURE(seed);
        Model model(seed, 5, 30);
        model.run(30s);
        REQUIRE(model.signers() == 1);
        for (size_t index = 0; index < bundle_count; ++index) REQUIRE(model.bundle(index).size() == 1);
    }
}

TEST_CASE(
    "a replica that crashes after every write renews, and changes CA on time, with no untrusted moment") {
    Model model(1, 1, 100);
    model.run(lifetime * issuer::lifetimes_of_authority);
    require_healed(model);
    CHECK(model.signers() == 2);
}

TEST_CASE("requests, wipes and crashes leave no untrusted moment, and a state that heals") {
    size_t signers = 0;
    for (unsigned seed = 1; seed <= 12; ++seed) {
        CAPTURE(seed);
        Model model(seed, 1 + seed % 3, seed % 2 == 0 ? 100 : 25);
        model.run(30s);
        model.run(lifetime, 12);
        require_healed(model);
        signers += model.signers();
    }
    CHECK(signers > 36);
}
