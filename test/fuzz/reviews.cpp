// The readers of admission reviews, beside a full JSON parser.

#include <nlohmann/json.hpp>
#include <set>

#include "hookgate/base/result.h"
#include "hookgate/proxy/review_reader.h"
#include "targets.h"

namespace hookgate::fuzz {
namespace {

using proxy::ReviewRequestReader;
using proxy::Verdict;
using ReviewJson = nlohmann::json;

/// Nothing for what parsers disagree about: a repeated key, a byte order mark, or a NUL taken for the end.
std::optional<ReviewJson> parse_unambiguous(std::string_view input) {
    std::vector<std::set<std::string>> keys;
    bool repeats = false;
    const auto note = [&](int /*depth*/, ReviewJson::parse_event_t event, const ReviewJson& value) {
        if (event == ReviewJson::parse_event_t::object_start) keys.emplace_back();
        if (event == ReviewJson::parse_event_t::object_end) keys.pop_back();
        if (event == ReviewJson::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
            repeats = true;
        return true;
    };
    ReviewJson json = ReviewJson::parse(input, note, false);
    if (json.is_discarded() || repeats || input.front() == '\xEF' || input.contains('\0'))
        return std::nullopt;
    return json;
}

const ReviewJson* member_at(const ReviewJson& json, const char* path) {
    const ReviewJson::json_pointer pointer(path);
    return json.contains(pointer) ? &json.at(pointer) : nullptr;
}

Verdict verdict_in(const ReviewJson& json) {
    if (const ReviewJson* const allowed = member_at(json, "/response/allowed")) {
        if (!allowed->is_boolean() && !allowed->is_null()) return Verdict::unknown;
        return *allowed == true ? Verdict::allowed : Verdict::denied;
    }
    if (const ReviewJson* const status = member_at(json, "/response/result/status"))
        return *status == "Success" ? Verdict::allowed : Verdict::denied;
    return member_at(json, "/response/uid") != nullptr ? Verdict::denied : Verdict::unknown;
}

}  // namespace

void reviews(std::string_view input) {
    ReviewRequestReader whole;
    ReviewRequestReader piecemeal;
    proxy::ReviewReplyReader whole_reply;
    proxy::ReviewReplyReader piecemeal_reply;
    whole.read(input);
    whole_reply.read(input);
    for (const char& byte : input) {
        piecemeal.read({&byte, 1});
        piecemeal_reply.read({&byte, 1});
    }
    const Verdict verdict = whole_reply.finish();
    ensure(verdict == piecemeal_reply.finish(), "the same verdict however the bytes arrive");

    const std::optional<ReviewJson> json = parse_unambiguous(input);
    ensure(!json || verdict == verdict_in(*json), "the verdict that a full parser finds");
    const std::array paths = {"/request/uid",       "/request/kind/kind", "/request/operation",
                              "/request/namespace", "/request/name",      "/request/userInfo/username"};
    for (size_t index = 0; index < paths.size(); ++index) {
        const auto field = static_cast<ReviewRequestReader::Field>(index);
        ensure(whole[field] == piecemeal[field], "the same fields however the bytes arrive");
        if (!json || (whole[field].empty() && whole.has_stopped())) continue;
        const ReviewJson* const value = member_at(*json, paths.at(index));
        ensure(whole[field] == (value != nullptr && value->is_string() ? value->get<std::string>() : ""),
               "the fields that a full parser finds");
    }
}

}  // namespace hookgate::fuzz
