#include <charconv>

#include "hookgate/base/text.h"
#include "hookgate/downstream/http2.h"

namespace hookgate::downstream {

void Http2Head::add(std::string_view name, std::string_view value, const http::HeadLimits& limits) {
    // nghttp2 advertises a limit but does not enforce it. This counts as HTTP/1.1 would write the field.
    size_ += name.size() + value.size() + std::string_view(": \r\n").size();
    if (!excess_ && size_ > limits.size) excess_ = overload::Limit::head_size;
    if (excess_) return;

    if (name == ":method") {
        head_->method = value;
    } else if (name == ":path") {
        head_->target = value;
    } else if (name == ":authority") {
        head_->add("host", value);
    } else if (name == "cookie") {
        cookies_.append(cookies_.empty() ? "" : "; ").append(value);
    } else if (name == "host" && equals_ignoring_case(value, head_->value(http::Role::host))) {
        // It repeats :authority. One that differs is kept, and the request is then refused for having two.
    } else if (!name.starts_with(':')) {
        head_->add(name, value);
    }
    if (head_->size() > limits.fields) excess_ = overload::Limit::fields;
}

const http::Head& Http2Head::finish(bool has_body) {
    http::Head& head = *head_;
    if (!cookies_.empty()) head.add("cookie", cookies_);
    if (!has_body && head.method.starts_with('P') && !head.has(http::Role::content_length))
        head.add("content-length", "0");

    const std::string_view digits = head.value(http::Role::content_length);
    uint64_t length = 0;
    std::from_chars(digits.begin(), digits.end(), length);
    // A length of 0 ahead of DATA counts as unknown, or the request would look whole before its stream had
    // ended.
    if (!digits.empty() && (length > 0 || !has_body)) head.length = length;
    head.body = head.length ? http::Body::sized : has_body ? http::Body::unsized : http::Body::none;
    return head;
}

}  // namespace hookgate::downstream
