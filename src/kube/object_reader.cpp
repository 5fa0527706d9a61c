#include "hookgate/kube/object_reader.h"

#include <fmt/core.h>

#include "hookgate/base/text.h"

namespace hookgate::kube {
namespace {

/// Above what etcd can store, even once JSON has escaped it. It bounds time, not memory.
constexpr size_t largest_document = 16 * MiB;
constexpr size_t most_webhooks = 1000;
/// These two count only the fields that are kept, without the bundles.
constexpr size_t largest_fields = 16 * KiB;
constexpr size_t largest_webhooks = 512 * KiB;
/// Of an object's distinct bundles together, in base64. The public roots take about 300 KiB.
constexpr size_t largest_bundles = 512 * KiB;

constexpr std::string_view bundle_key = "caBundle";
constexpr std::string_view conversion_key = "webhook";

JsonShape webhook_shape(std::string_view key, std::string_view versions) {
    const JsonShape service{"service", {{"name"}, {"namespace"}, {"path"}}};
    const JsonShape client{"clientConfig", {{"url"}, service, {bundle_key, {}, largest_bundles}}};
    return {
        key, {{"name"}, {"failurePolicy"}, client, {versions, {{JsonShape::each_element}}}}, largest_fields};
}

/// The members that object.cpp looks at.
std::vector<JsonShape> object_members() {
    const JsonShape conversion{"conversion",
                               {{"strategy"}, webhook_shape(conversion_key, "conversionReviewVersions")}};
    return {{"metadata", {{"resourceVersion"}}},
            {"webhooks", {webhook_shape(JsonShape::each_element, "admissionReviewVersions")}},
            {"spec", {conversion}},
            {"code"},
            {"message"}};
}

const JsonShape& shape_of(ObjectReader::Body body) {
    static const JsonShape object{"", object_members(), largest_fields};
    static const JsonShape event{"", {{"type"}, {"object", object_members()}}, largest_fields};
    return body == ObjectReader::Body::object ? object : event;
}

News larger_than(size_t limit, std::string_view subject) {
    return News::refusal(fmt::format("{} larger than {}", subject, size_text(limit)));
}

News bundles_too_large() {
    return larger_than(largest_bundles, "its distinct caBundles are");
}

}  // namespace

ObjectReader::ObjectReader(Body body)
    : body_(body), filter_(shape_of(body), [this](const JsonShape& shape, std::string json) -> size_t {
          if (failed_) return 0;
          return shape.key == bundle_key ? add_bundle(std::move(json))
                                         : add_webhook(json, shape.key == conversion_key);
      }) {}

void ObjectReader::read(std::string_view bytes) {
    while (!bytes.empty() && !failed_) {
        const size_t line_end = body_ == Body::events ? bytes.find('\n') : std::string_view::npos;
        read_part(bytes.substr(0, line_end));
        if (line_end == std::string_view::npos) return;
        end_document();
        bytes.remove_prefix(line_end + 1);
    }
}

void ObjectReader::read_part(std::string_view bytes) {
    filter_.read(bytes.substr(0, largest_document - document_.size));
    check_filter();
    document_.size += bytes.size();
    if (document_.size > largest_document) add(larger_than(largest_document, "it is"));
}

void ObjectReader::end_document() {
    const std::string json = filter_.finish();
    check_filter();
    Document document = std::exchange(document_, {});
    if (failed_ || (json.empty() && body_ == Body::events)) return;
    News news = (body_ == Body::object ? parse_object : parse_event)(json, std::move(document.webhooks));
    news.bundles = std::move(document.bundles);
    add(std::move(news));
}

/// Returns its index.
size_t ObjectReader::add_webhook(std::string_view json, bool converts) {
    std::optional<Webhook> webhook = parse_webhook(json, converts);
    document_.webhooks_size += json.size();
    if (!webhook) {
        add(News::not_understood());
    } else if (document_.webhooks.size() == most_webhooks) {
        add(News::refusal(fmt::format("it has more than {} webhooks", most_webhooks)));
    } else if (document_.webhooks_size > largest_webhooks) {
        add(larger_than(largest_webhooks, "the names and addresses of its webhooks are"));
    } else {
        document_.webhooks.push_back(std::move(*webhook));
    }
    return document_.webhooks.size() - 1;
}

/// Returns its digest, or 0 if it is empty.
size_t ObjectReader::add_bundle(std::string json) {
    std::string encoded = unquoted(std::move(json)).value_or("");
    if (encoded.empty()) return 0;
    const size_t digest = std::hash<std::string>()(encoded) | 1;
    if (document_.bundles.contains(digest)) return digest;

    document_.bundles_size += encoded.size();
    if (document_.bundles_size > largest_bundles || document_.bundles.size() == most_webhooks) {
        add(bundles_too_large());
    } else {
        encoded.shrink_to_fit();
        document_.bundles.emplace(digest, std::move(encoded));
    }
    return digest;
}

void ObjectReader::check_filter() {
    if (filter_.fault() == JsonFilter::Fault::malformed) add(News::not_understood());
    if (filter_.fault() != JsonFilter::Fault::too_large) return;
    add(filter_.exceeded().key == bundle_key ? bundles_too_large()
                                             : larger_than(largest_fields, "a field that hookgate reads is"));
}

void ObjectReader::add(News later) {
    if (failed_) return;
    failed_ = later.error_status != 0;
    if (news_ && later.resource_version.empty()) later.resource_version = std::move(news_->resource_version);
    if (news_ && !later.webhooks) {
        later.webhooks = std::move(news_->webhooks);
        later.bundles = std::move(news_->bundles);
        later.deleted = later.deleted || news_->deleted;
    }
    news_ = std::move(later);
}

}  // namespace hookgate::kube
