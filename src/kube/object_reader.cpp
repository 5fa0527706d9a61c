#include "hookgate/kube/object_reader.h"

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/certs/blocks.h"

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
/// Kubernetes' own limits for a Secret, and for the name of a field manager.
constexpr size_t largest_data = 1 * MiB;
constexpr size_t longest_manager = 128;

enum Tag {
    bundle_tag = 1,
    webhook_tag,
    conversion_tag,
    value_tag,
    manager_tag,
    owned_tag,
    managed_fields_tag
};

JsonShape webhook_shape(std::string_view key, std::string_view versions, Tag tag) {
    const JsonShape service{"service", {{"name"}, {"namespace"}, {"path"}, {"port"}}};
    const JsonShape client{"clientConfig", {{"url"}, service, {"caBundle", {}, largest_bundles, bundle_tag}}};
    return {key,
            {{"name"}, {"failurePolicy"}, client, {versions, {{JsonShape::each_element}}}},
            largest_fields,
            tag};
}

JsonShape managed_fields_shape() {
    const JsonShape client{"f:clientConfig", {{"f:caBundle", {}, largest_fields, owned_tag}}};
    const JsonShape fields{"fieldsV1",
                           {{"f:webhooks", {{JsonShape::each_member, {client}}}},
                            {"f:spec", {{"f:conversion", {{"f:webhook", {client}}}}}},
                            {"f:data", {{"f:tls.crt", {}, largest_fields, owned_tag}}}}};
    const JsonShape manager{"manager", {}, largest_fields, manager_tag};
    return {"managedFields",
            {{JsonShape::each_element, {manager, fields}, largest_webhooks, managed_fields_tag}}};
}

/// The members that object.cpp looks at.
std::vector<JsonShape> object_members() {
    JsonShape annotations{"annotations", {{renew_annotation}}};
    for (const Claim& claim : claims) annotations.members.push_back({claim.annotation});
    const JsonShape conversion{
        "conversion", {{"strategy"}, webhook_shape("webhook", "conversionReviewVersions", conversion_tag)}};
    return {{"metadata", {{"resourceVersion"}, annotations, managed_fields_shape()}},
            {"webhooks", {webhook_shape(JsonShape::each_element, "admissionReviewVersions", webhook_tag)}},
            {"spec", {conversion}},
            {"data", {{JsonShape::each_member, {}, 2 * largest_data, value_tag}}},
            {"type"},
            {"code"},
            {"message"}};
}

const JsonShape& shape_of(ObjectReader::Body body) {
    static const JsonShape object{"", object_members(), largest_fields};
    static const JsonShape event{"", {{"type"}, {"object", object_members()}}, largest_fields};
    return body == ObjectReader::Body::object ? object : event;
}

Update larger_than(size_t limit, std::string_view subject) {
    return Update::refusal(std::format("{} larger than {}", subject, size_text(limit)));
}

Update bundles_too_large() {
    return larger_than(largest_bundles, "its distinct caBundles are");
}

}  // namespace

ObjectReader::ObjectReader(Body body)
    : body_(body), filter_(shape_of(body), [this](const JsonShape& shape, std::string json) {
          return failed_ ? 0 : extract(shape, std::move(json));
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
    Update update = (body_ == Body::object ? parse_object : parse_event)(json, std::move(document.extracted));
    update.bundles = std::move(document.bundles);
    add(std::move(update));
}

size_t ObjectReader::extract(const JsonShape& shape, std::string json) {
    switch (shape.tag) {
        case bundle_tag: return add_bundle(std::move(json));
        case value_tag: return add_value(std::move(json));
        case manager_tag: document_.manager = unquoted(std::move(json)).value_or(""); return 0;
        case owned_tag: document_.owns_certificates = true; return 0;
        case managed_fields_tag:
            if (std::exchange(document_.owns_certificates, false))
                add_once(document_.extracted.managers, document_.manager.substr(0, longest_manager));
            return 0;
        default: return add_webhook(json, shape.tag == conversion_tag);
    }
}

/// Returns its index.
size_t ObjectReader::add_value(std::string json) {
    std::optional<std::string> value = certs::from_base64(unquoted(std::move(json)).value_or(""));
    std::vector<std::string>& values = document_.extracted.values;
    if (!value) {
        add(Update::not_understood());
    } else if (document_.values_size += value->size(); document_.values_size > largest_data) {
        add(larger_than(largest_data, "its data is"));
    } else {
        values.push_back(std::move(*value));
    }
    return values.size() - 1;
}

/// Returns its index.
size_t ObjectReader::add_webhook(std::string_view json, bool converts) {
    std::optional<Webhook> webhook = parse_webhook(json, converts);
    document_.webhooks_size += json.size();
    if (!webhook) {
        add(Update::not_understood());
    } else if (document_.extracted.webhooks.size() == most_webhooks) {
        add(Update::refusal(std::format("it has more than {} webhooks", most_webhooks)));
    } else if (document_.webhooks_size > largest_webhooks) {
        add(larger_than(largest_webhooks, "the names and addresses of its webhooks are"));
    } else {
        document_.extracted.webhooks.push_back(std::move(*webhook));
    }
    return document_.extracted.webhooks.size() - 1;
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
    if (filter_.fault() == JsonFilter::Fault::malformed) add(Update::not_understood());
    if (filter_.fault() != JsonFilter::Fault::too_large) return;
    const JsonShape& shape = filter_.exceeded();
    add(shape.tag == bundle_tag ? bundles_too_large()
                                : larger_than(shape.limit, "a field that hookgate reads is"));
}

void ObjectReader::add(Update later) {
    if (failed_) return;
    failed_ = later.error_status != 0;
    if (update_ && later.resource_version.empty())
        later.resource_version = std::move(update_->resource_version);
    if (update_ && !later.object) {
        later.object = std::move(update_->object);
        later.bundles = std::move(update_->bundles);
        later.deleted = later.deleted || update_->deleted;
    }
    update_ = std::move(later);
}

}  // namespace hookgate::kube
