#include "hookgate/kube/object.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"

namespace hookgate::kube {
namespace {

using Json = nlohmann::json;

Json parse_json(std::string_view text) {
    return Json::parse(text, nullptr, false);
}

/// Null wherever the JSON has another shape.
template <class... Keys>
const Json& at(const Json& json, const char* key, Keys... deeper) {
    static const Json nothing;
    const auto found = json.find(key);
    const Json& member = found == json.end() ? nothing : *found;
    if constexpr (sizeof...(deeper) > 0) return at(member, deeper...);
    return member;
}

std::string text(const Json& json) {
    return json.is_string() ? json.get<std::string>() : "";
}

/// As the API server writes a path into its request: cleaned, so without a slash at the end, and escaped.
std::string path_as_called(std::string_view path) {
    std::string clean;
    while (!path.empty()) {
        const std::string_view segment = take_until(path, '/');
        if (segment == "..") {
            clean.resize(clean.empty() ? 0 : clean.rfind('/'));
        } else if (!segment.empty() && segment != ".") {
            clean.append("/").append(segment);
        }
    }
    return clean.empty() ? "/" : percent_encoded(clean, "!\"#%'()*<>?[\\]^`{|}");
}

std::string percent_decoded(std::string_view encoded) {
    std::string decoded(take_until(encoded, '%'));
    while (!encoded.empty()) {
        const std::string_view digits = encoded.substr(0, 2);
        unsigned char byte = 0;
        std::from_chars(digits.begin(), digits.end(), byte, 16);
        encoded.remove_prefix(digits.size());
        decoded.append(1, static_cast<char>(byte)).append(take_until(encoded, '%'));
    }
    return decoded;
}

/// The API server sends the first version that it knows.
std::string review_version(const Json& listed) {
    for (const Json& version : listed) {
        if (text(version) == "v1" || text(version) == "v1beta1") return text(version);
    }
    return "v1";
}

Webhooks webhooks_of(const Json& object, Webhooks extracted) {
    Webhooks webhooks;
    webhooks.reserve(extracted.size());
    const auto add = [&](const Json& index) {
        if (!index.is_number_unsigned() || index >= extracted.size()) return;
        Webhook& webhook = extracted[index.get<size_t>()];
        webhook.index = index.get<size_t>();
        if (!webhook.host.empty()) webhooks.push_back(std::move(webhook));
    };
    if (const Json& listed = at(object, "webhooks"); listed.is_array())
        std::for_each(listed.begin(), listed.end(), add);
    const Json& conversion = at(object, "spec", "conversion");
    if (text(at(conversion, "strategy")) == "Webhook") add(at(conversion, "webhook"));
    return webhooks;
}

Object object_of(const Json& json, Extracted extracted) {
    Object object{.resource_version = text(at(json, "metadata", "resourceVersion")),
                  .webhooks = webhooks_of(json, std::move(extracted.webhooks)),
                  .type = text(at(json, "type")),
                  .managers = std::move(extracted.managers)};
    for (const auto& [key, index] : at(json, "data").items()) {
        if (index.is_number_unsigned() && index < extracted.values.size())
            object.data[key] = std::move(extracted.values[index.get<size_t>()]);
    }
    for (const auto& [key, value] : at(json, "metadata", "annotations").items())
        object.annotations[key] = text(value);
    return object;
}

}  // namespace

Update Update::not_understood() {
    return {.error_status = 500, .error = "its answer is not the JSON of the Kubernetes API"};
}

Update Update::refusal(std::string why) {
    return {.error_status = 500, .error = std::move(why), .too_large = true};
}

std::optional<Webhook> parse_webhook(std::string_view json, bool converts) {
    const Json entry = parse_json(json);
    if (entry.is_discarded()) return std::nullopt;
    const Json& config = at(entry, "clientConfig");
    const Json& digest = at(config, "caBundle");
    Webhook webhook{
        .name = text(at(entry, "name")),
        .review = converts ? "apiextensions.k8s.io/" + review_version(at(entry, "conversionReviewVersions"))
                           : "admission.k8s.io/" + review_version(at(entry, "admissionReviewVersions")),
        .optional = text(at(entry, "failurePolicy")) == "Ignore",
        .bundle_digest = digest.is_number_unsigned() ? digest.get<size_t>() : 0};
    webhook.has_ca_bundle = webhook.bundle_digest != 0;
    if (const Json& service = at(config, "service"); service.is_object()) {
        ServicePort& port =
            webhook.service.emplace(ServicePort{text(at(service, "namespace")), text(at(service, "name"))});
        if (const Json& number = at(service, "port"); number.is_number_unsigned())
            port.port = number.get<uint16_t>();
        webhook.host = port.host();
        webhook.path = path_as_called(text(at(service, "path")));
    } else {
        const std::string url = text(at(config, "url"));
        webhook.host = to_lower(http::host_of(http::authority_of(url)));
        webhook.path = path_as_called(percent_decoded(http::path_of(url)));
    }
    return webhook;
}

Update parse_object(std::string_view json, Extracted extracted) {
    const Json object = parse_json(json);
    if (!at(object, "metadata").is_object()) return Update::not_understood();
    return {.object = object_of(object, std::move(extracted)),
            .resource_version = text(at(object, "metadata", "resourceVersion"))};
}

Update parse_event(std::string_view json, Extracted extracted) {
    const Json event = parse_json(json);
    const std::string type = text(at(event, "type"));
    const Json& object = at(event, "object");
    if (type == "ERROR" || !at(object, "metadata").is_object()) {
        Update update = Update::not_understood();
        if (const Json& code = at(object, "code"); code.is_number_integer() && code > 0 && code < 1000)
            update.error_status = code.get<int>();
        if (type == "ERROR") update.error = text(at(object, "message"));
        return update;
    }
    Update update{.resource_version = text(at(object, "metadata", "resourceVersion")),
                  .deleted = type == "DELETED"};
    if (type != "BOOKMARK" && !update.deleted) update.object = object_of(object, std::move(extracted));
    return update;
}

std::string status_message(std::string_view json) {
    return text(at(parse_json(json), "message"));
}

}  // namespace hookgate::kube
