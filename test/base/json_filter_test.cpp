#include "hookgate/base/json_filter.h"

#include "support/catch.h"

using hookgate::JsonFilter;
using hookgate::JsonShape;

namespace {

struct Filtered {
    explicit Filtered(std::string_view json) {
        static const JsonShape shape{"", {{"a"}, {"list", {{"*", {{"b"}}}}}, {"apart", {}, 8}}, 64};
        JsonFilter filter(shape, [this](const JsonShape& /*shape*/, std::string text) {
            extracted.push_back(std::move(text));
            return extracted.size();
        });
        filter.read(json);
        kept = filter.finish();
        fault = filter.fault();
    }

    std::vector<std::string> extracted;
    std::string kept;
    JsonFilter::Fault fault;
};

}  // namespace

TEST_CASE("the JSON filter keeps only the members of its shape") {
    CHECK(Filtered(R"( {"x": 1, "a": -1.5e3, "y": {"a": "}\"\\"}} )").kept == R"({"a":-1.5e3})");
    CHECK(Filtered(R"({"list": [{"a": 1, "b": "\""}, {}, true]})").kept ==
          R"({"list":[{"b":"\""},{},true]})");
    CHECK(Filtered(R"({"\u0061": [1, {"a": 2}], "list": []})").kept == R"({"a":null,"list":[]})");
}

TEST_CASE("the JSON filter drops keys, strings and nesting of any size") {
    const std::string text(100'000, 'a');
    const std::string nested = std::string(100'000, '[') + std::string(100'000, ']');
    CHECK(Filtered("{\"" + text + "\":\"" + text + "\",\"x\":" + nested + ",\"a\":1}").kept == R"({"a":1})");
}

TEST_CASE("an extracted value leaves a number in its place, and has a limit of its own") {
    const Filtered filtered(R"({"apart": "123456", "a": 0, "apart": 7})");
    CHECK(filtered.kept == R"({"apart":1,"a":0,"apart":2})");
    CHECK(filtered.extracted == std::vector<std::string>{R"("123456")", "7"});
    CHECK(Filtered(R"({"apart": "1234567"})").fault == JsonFilter::Fault::too_large);
    CHECK(Filtered("{\"a\":" + std::string(64, '1') + "}").fault == JsonFilter::Fault::too_large);
}

TEST_CASE("the JSON filter does not mend broken JSON") {
    for (const char* const json :
         {"{", R"({"x"})", R"({"x":})", R"({"x":1,})", R"({"x":1 "a":2})", "{,}", "{]", R"({"list":[1,]})",
          R"({"x":[)", R"({"x":")", "{}{}", "{},", "<html>"}) {
        CAPTURE(json);
        CHECK(Filtered(json).fault == JsonFilter::Fault::malformed);
    }
    CHECK(Filtered(" \r\n").fault == JsonFilter::Fault::none);
}
