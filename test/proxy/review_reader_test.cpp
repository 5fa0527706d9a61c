#include "hookgate/proxy/review_reader.h"

#include <nlohmann/json.hpp>
#include <random>

#include "support/catch.h"

using namespace hookgate::proxy;
using Json = nlohmann::ordered_json;
using Reader = ReviewRequestReader;

namespace {

class Generator {
public:
    size_t below(size_t bound) { return random_() % bound; }

    /// With the characters that a careless reader would trip over, and the names that it looks for.
    std::string text() {
        static const std::array<std::string, 14> parts = {
            "a", "\"", "\\", "{", "}", "]", ",", ":", "\n", "é", "😀", "allowed", "uid", "\"name\":"};
        std::string made;
        for (size_t left = 1 + below(5); left > 0; --left) made += parts[below(parts.size())];
        return made;
    }

    Json decoy(int depth = 3) {
        if (depth == 0 || below(4) == 0) return std::array<Json, 4>{text(), true, -1.5e7, nullptr}[below(4)];
        if (below(3) == 0) return Json::array({decoy(depth - 1), decoy(depth - 1)});
        return {{"name", decoy(depth - 1)},
                {"allowed", true},
                {text(), decoy(depth - 1)},
                {"request", {{"uid", "x"}}}};
    }

    /// Takes the members in any order, but for those in `first`.
    Json shuffled(const Json& object, const std::vector<std::string>& first = {}) {
        std::vector<std::string> keys;
        for (const auto& member : object.items()) keys.push_back(member.key());
        std::shuffle(keys.begin(), keys.end(), random_);
        Json result = Json::object();
        for (const auto& list : {first, keys}) {
            for (const std::string& key : list) {
                if (object.contains(key)) result[key] = object[key];
            }
        }
        return result;
    }

    template <class Sink>
    void feed(Sink& reader, const Json& json) {
        const std::string whole = json.dump(below(2) == 0 ? -1 : 1, ' ', below(2) == 0);
        for (std::string_view rest = whole; !rest.empty();) {
            const std::string_view piece = rest.substr(0, 1 + below(60));
            reader.read(piece);
            rest.remove_prefix(piece.size());
        }
    }

private:
    std::minstd_rand random_{15};  // NOLINT(cert-msc32-c, cert-msc51-cpp): a failure must repeat.
};

Verdict verdict_of(std::string_view reply) {
    ReviewReplyReader reader;
    reader.read(reply);
    return reader.finish();
}

}  // namespace

TEST_CASE("the review reader finds what a full JSON parser does") {
    Generator make;
    for (int round = 0; round < 500; ++round) {
        Json request = {
            {"uid", make.text()},
            {"kind", make.shuffled({{"group", make.text()}, {"kind", make.text()}})},
            {"requestKind", {{"kind", make.text()}}},
            {"operation", make.text()},
            {"userInfo",
             make.shuffled({{"username", make.text()}, {"uid", make.text()}, {"extra", make.decoy()}})},
            {"object", make.decoy()},
            {"oldObject", make.decoy()}};
        if (make.below(2) == 0) request["name"] = make.text();
        if (make.below(2) == 0) request["namespace"] = make.text();
        // The one order that it does not follow has the name after an object, and all the rest before.
        request = make.below(2) == 0 ? make.shuffled(request, {"name", "namespace"})
                                     : make.shuffled(request, {"object", "oldObject"});
        CAPTURE(request.dump());

        Reader reader;
        make.feed(reader, make.shuffled(
                              {{"kind", "AdmissionReview"}, {"request", request}, {"other", make.decoy()}}));
        REQUIRE(reader[Reader::uid] == request["uid"].get<std::string>());
        REQUIRE(reader[Reader::kind] == request["kind"]["kind"].get<std::string>());
        REQUIRE(reader[Reader::operation] == request["operation"].get<std::string>());
        REQUIRE(reader[Reader::user] == request["userInfo"]["username"].get<std::string>());
        REQUIRE(reader[Reader::name] == request.value("name", ""));
        REQUIRE(reader[Reader::kube_namespace] == request.value("namespace", ""));

        Json response = {{"uid", make.text()}, {"status", make.decoy()}, {"warnings", {make.text()}}};
        if (make.below(4) > 0) response["allowed"] = make.below(2) == 0;
        ReviewReplyReader reply;
        make.feed(
            reply,
            make.shuffled({{"request", request}, {"response", make.shuffled(response)}, {"allowed", true}}));
        REQUIRE(reply.finish() == (response.value("allowed", false) ? Verdict::allowed : Verdict::denied));
    }
}

TEST_CASE("the review reader stops before the first object") {
    const std::string head =
        R"({"kind":"AdmissionReview","request":{"uid":"1","kind":{"kind":"Node"},"operation":"CREATE",)"
        R"("userInfo":{"username":"admin","groups":["a"]},"object":)";
    for (const std::string& prefix :
         {head, std::string(R"({"request":{"uid":"1","desiredAPIVersion":"v1","objects":)")}) {
        Reader reader;
        reader.read(prefix);
        CHECK(reader.has_stopped());
        CHECK(reader[Reader::uid] == "1");
    }
}

TEST_CASE("a conversion has a verdict, and what is no review has none") {
    CHECK(verdict_of(R"({"response":{"uid":"1","convertedObjects":[{}],"result":{"status":"Success"}}})") ==
          Verdict::allowed);
    CHECK(verdict_of(R"({"response":{"uid":"1","result":{"status":"Failure"}}})") == Verdict::denied);
    for (const char* const reply :
         {"", "ok", "\x1f\x8b", "{}", "[]", R"({"response":null})", R"({"response":{"uid":"1")",
          R"({"response":{"uid":"1","allowed":"true"}})", R"({"request":{"uid":"1"}})"}) {
        CAPTURE(reply);
        CHECK(verdict_of(reply) == Verdict::unknown);
    }
}
