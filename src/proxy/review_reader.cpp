#include "hookgate/proxy/review_reader.h"

#include <algorithm>

#include "hookgate/base/units.h"

namespace hookgate::proxy {
namespace {

/// Far above what Kubernetes allows for a name. A longer value ends the reading.
constexpr size_t longest_review_field = 4 * KiB;

/// A field's tag is its number and one, since 0 is no tag.
enum ReviewTag {
    object_tag = ReviewRequestReader::field_count + 1,
    conversion_tag,
    allowed_tag,
    result_tag,
    reply_uid_tag
};

JsonShape review_value(std::string_view key, int tag) {
    return {key, {}, longest_review_field, tag};
}

const JsonShape& review_request_shape() {
    using Reader = ReviewRequestReader;
    const auto field = [](std::string_view key, Reader::Field which) { return review_value(key, which + 1); };
    static const JsonShape shape{"",
                                 {{"request",
                                   {field("uid", Reader::uid),
                                    {"kind", {field("kind", Reader::kind)}},
                                    field("name", Reader::name),
                                    field("namespace", Reader::kube_namespace),
                                    field("operation", Reader::operation),
                                    {"userInfo", {field("username", Reader::user)}},
                                    {"object", {}, 0, object_tag},
                                    {"oldObject", {}, 0, object_tag},
                                    {"objects", {}, 0, conversion_tag}}}},
                                 longest_review_field};
    return shape;
}

const JsonShape& review_reply_shape() {
    static const JsonShape shape{"",
                                 {{"response",
                                   {review_value("uid", reply_uid_tag),
                                    review_value("allowed", allowed_tag),
                                    {"result", {review_value("status", result_tag)}}}}},
                                 longest_review_field};
    return shape;
}

}  // namespace

ReviewRequestReader::ReviewRequestReader()
    : filter_(review_request_shape(), [this](const JsonShape& shape, std::string json) {
          on_value(shape.tag, std::move(json));
          return 0;
      }) {}

void ReviewRequestReader::on_value(int tag, std::string json) {
    if (tag <= field_count) fields_[tag - 1] = unquoted(std::move(json)).value_or("");
    const auto has = [&](auto... wanted) { return (!fields_[wanted].empty() && ...); };
    // The name and the namespace may be left out. If the rest has come before an object, so would they have.
    const bool is_done = tag == object_tag       ? has(uid, kind, operation, user)
                         : tag == conversion_tag ? has(uid)
                                                 : has(uid, kind, operation, user, name, kube_namespace);
    if (is_done) filter_.stop();
}

ReviewReplyReader::ReviewReplyReader()
    : filter_(review_reply_shape(), [this](const JsonShape& shape, std::string json) {
          on_value(shape.tag, std::move(json));
          return 0;
      }) {}

void ReviewReplyReader::on_value(int tag, std::string json) {
    if (tag == reply_uid_tag) {
        has_uid_ = true;
    } else if (tag == result_tag) {
        verdict_ = unquoted(std::move(json)) == "Success" ? Verdict::allowed : Verdict::denied;
    } else {
        // An admission's own answer is final, and a long patch may follow it.
        verdict_ = json == "true"                      ? Verdict::allowed
                   : json == "false" || json == "null" ? Verdict::denied
                                                       : Verdict::unknown;
        filter_.stop();
    }
}

Verdict ReviewReplyReader::finish() {
    if (filter_.fault() == JsonFilter::Fault::stopped) return verdict_;
    if (filter_.finish().empty()) return Verdict::unknown;
    // To the API server, a response that does not allow is a denial.
    return verdict_ == Verdict::unknown && has_uid_ ? Verdict::denied : verdict_;
}

}  // namespace hookgate::proxy
