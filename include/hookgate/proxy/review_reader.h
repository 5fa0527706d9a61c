#pragma once

#include <array>
#include <string>
#include <string_view>

#include "hookgate/base/json_filter.h"

/// Reading admission and conversion reviews as they pass. Each reader stops as soon as it has what it needs,
/// keeps none of an object's content, and takes any bytes: what it cannot read is simply not known.
namespace hookgate::proxy {

/// Who asks for what. The API server writes all of this ahead of the objects, so those are never read.
class ReviewRequestReader {
public:
    enum Field { uid, kind, operation, kube_namespace, name, user, field_count };

    ReviewRequestReader();
    ReviewRequestReader(const ReviewRequestReader&) = delete;
    ReviewRequestReader& operator=(const ReviewRequestReader&) = delete;

    void read(std::string_view bytes) { filter_.read(bytes); }
    bool has_stopped() const { return filter_.fault() != JsonFilter::Fault::none; }

    /// Empty if it is not known.
    const std::string& operator[](Field field) const { return fields_[field]; }

private:
    void on_value(int tag, std::string json);

    JsonFilter filter_;
    std::array<std::string, field_count> fields_;
};

enum class Verdict {
    allowed,  ///< Or converted.
    denied,   ///< Or not converted.
    unknown,  ///< The reply is not a review in plain JSON.
    failed,   ///< There was no whole reply with a status of success.
};
inline constexpr std::array<std::string_view, 4> verdict_names = {"allowed", "denied", "unknown", "failed"};

/// What the webhook answers.
class ReviewReplyReader {
public:
    ReviewReplyReader();
    ReviewReplyReader(const ReviewReplyReader&) = delete;
    ReviewReplyReader& operator=(const ReviewReplyReader&) = delete;

    void read(std::string_view bytes) { filter_.read(bytes); }
    /// Call once, at the end of the reply.
    Verdict finish();

private:
    void on_value(int tag, std::string json);

    JsonFilter filter_;
    Verdict verdict_ = Verdict::unknown;
    bool has_uid_ = false;
};

}  // namespace hookgate::proxy
