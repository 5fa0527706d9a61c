#include "hookgate/kube/object.h"

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "hookgate/base/text.h"
#include "hookgate/certs/blocks.h"
#include "hookgate/http/target.h"

namespace hookgate::kube {
namespace {

using Json = nlohmann::json;

/// Everything under any other key, such as a CRD's schemas, is skipped as it is read.
constexpr auto needed_keys = std::to_array<std::string_view>({"type",
                                                              "object",
                                                              "metadata",
                                                              "resourceVersion",
                                                              "code",
                                                              "message",
                                                              "webhooks",
                                                              "spec",
                                                              "conversion",
                                                              "strategy",
                                                              "webhook",
                                                              "clientConfig",
                                                              "caBundle",
                                                              "url",
                                                              "service",
                                                              "name",
                                                              "namespace",
                                                              "path",
                                                              "failurePolicy",
                                                              "admissionReviewVersions",
                                                              "conversionReviewVersions"});

Json parse_needed(std::string_view text) {
    const auto keep = [](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
        return event != Json::parse_event_t::key ||
               std::count(needed_keys.begin(), needed_keys.end(), parsed.get_ref<const std::string&>()) > 0;
    };
    return Json::parse(text, keep, false);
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

void find_bundle(Webhook& webhook, const std::string& encoded, const std::string& source,
                 const Webhooks& known) {
    webhook.has_ca_bundle = !encoded.empty();
    webhook.bundle_digest = std::hash<std::string>()(encoded);
    for (const Webhook& other : known) {
        if (other.bundle && other.bundle_digest == webhook.bundle_digest) webhook.bundle = other.bundle;
    }
    if (webhook.bundle) return;

    const std::string where = "the caBundle of " + source;
    const Result<certs::SharedBundle> bundle =
        encoded.empty() ? certs::system_bundle()
                        : certs::parse_bundle_as_go(certs::from_base64(encoded).value_or(""), where);
    if (bundle) {
        webhook.bundle = *bundle;
    } else if (!encoded.empty()) {
        webhook.bundle_problem = bundle.problem();
    } else {
        webhook.bundle_problem = {"bundle_unusable", where,
                                  "it is empty, which means the system's roots, and none are installed",
                                  "wait for the CA to be injected, or install ca-certificates"};
    }
}

/// The API server sends the first version that it knows.
std::string review_version(const Json& listed) {
    for (const Json& version : listed) {
        if (text(version) == "v1" || text(version) == "v1beta1") return text(version);
    }
    return "v1";
}

Webhooks webhooks_of(const Json& object, const std::string& source, Webhooks known) {
    std::vector<const Json*> entries;
    for (const Json& entry : at(object, "webhooks")) entries.push_back(&entry);
    const Json& conversion = at(object, "spec", "conversion", "webhook");
    if (text(at(object, "spec", "conversion", "strategy")) == "Webhook") entries.push_back(&conversion);

    Webhooks webhooks;
    for (const Json* entry : entries) {
        const Json* const config = &at(*entry, "clientConfig");
        Webhook webhook{
            .name = text(at(*entry, "name")),
            .review = entry == &conversion
                          ? "apiextensions.k8s.io/" + review_version(at(*entry, "conversionReviewVersions"))
                          : "admission.k8s.io/" + review_version(at(*entry, "admissionReviewVersions")),
            .optional = text(at(*entry, "failurePolicy")) == "Ignore"};
        if (const Json& service = at(*config, "service"); service.is_object()) {
            webhook.host = text(at(service, "name")) + "." + text(at(service, "namespace")) + ".svc";
            webhook.path = path_as_called(text(at(service, "path")));
        } else {
            const std::string url = text(at(*config, "url"));
            webhook.host = to_lower(http::host_of(http::authority_of(url)));
            webhook.path = path_as_called(percent_decoded(http::path_of(url)));
        }
        if (webhook.host.empty()) continue;
        find_bundle(webhook, text(at(*config, "caBundle")), source, known);
        known.push_back(webhook);
        webhooks.push_back(std::move(webhook));
    }
    return webhooks;
}

News not_understood() {
    return {.error_status = 500, .error = "its answer is not the JSON of the Kubernetes API"};
}

}  // namespace

News parse_object(std::string_view json, const std::string& source, const Webhooks& known) {
    const Json object = parse_needed(json);
    if (!at(object, "metadata").is_object()) return not_understood();
    return {.webhooks = webhooks_of(object, source, known),
            .resource_version = text(at(object, "metadata", "resourceVersion"))};
}

News parse_events(std::string_view lines, const std::string& source, const Webhooks& known) {
    News news;
    while (!lines.empty() && news.error_status == 0) {
        const std::string_view line = trim(take_until(lines, '\n'));
        if (line.empty()) continue;
        const Json event = parse_needed(line);
        const std::string type = text(at(event, "type"));
        const Json& object = at(event, "object");
        if (type == "ERROR" || !at(object, "metadata").is_object()) {
            const Json& code = at(object, "code");
            news.error_status =
                code.is_number_integer() && code > 0 ? code.get<int>() : not_understood().error_status;
            news.error = type == "ERROR" ? text(at(object, "message")) : not_understood().error;
            continue;
        }
        news.resource_version = text(at(object, "metadata", "resourceVersion"));
        if (type == "BOOKMARK") continue;
        news.deleted = type == "DELETED";
        if (!news.deleted) news.webhooks = webhooks_of(object, source, news.webhooks.value_or(known));
    }
    return news;
}

std::string status_message(std::string_view json) {
    return text(at(parse_needed(json), "message"));
}

}  // namespace hookgate::kube
