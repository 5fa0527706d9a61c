#include "hookgate/upstream/review.h"

#include <format>
#include <random>

namespace hookgate::upstream {
namespace {

/// No cluster has this kind, so a framework that decodes objects by type answers before any handler runs.
/// Handlers that read the JSON themselves find the members that most of them take for granted.
constexpr auto admission =
    R"({{"kind":"AdmissionReview","apiVersion":"{0}","request":{{"uid":"{1}",)"
    R"("kind":{2},"resource":{3},"requestKind":{2},"requestResource":{3},)"
    R"("name":"hookgate-check","namespace":"default","operation":"CREATE",)"
    R"("userInfo":{{"username":"hookgate","groups":["system:unauthenticated"]}},)"
    R"("object":{{"kind":"Check","apiVersion":"hookgate.invalid/v1",)"
    R"("metadata":{{"name":"hookgate-check","namespace":"default","labels":{{}},"annotations":{{}}}},)"
    R"("spec":{{"containers":[]}}}},"oldObject":null,"dryRun":true,)"
    R"("options":{{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1","dryRun":["All"]}}}}}})";
constexpr auto kind = R"({"group":"hookgate.invalid","version":"v1","kind":"Check"})";
constexpr auto resource = R"({"group":"hookgate.invalid","version":"v1","resource":"checks"})";

/// Conversion has no dry run, so it is given nothing to convert.
constexpr auto conversion = R"({{"kind":"ConversionReview","apiVersion":"{}","request":{{"uid":"{}",)"
                            R"("desiredAPIVersion":"hookgate.invalid/v1","objects":[]}}}})";

}  // namespace

std::string new_review_uid() {
    std::random_device random;
    const auto group = [&] { return random() & 0xFFFFU; };
    return std::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:04x}{:08x}", random(), group(), group() >> 4U,
                       group() >> 4U, group(), random());
}

std::string dry_run_review(std::string_view api_version, std::string_view uid) {
    return api_version.starts_with("apiextensions.")
               ? std::format(conversion, api_version, uid)
               : std::format(admission, api_version, uid, kind, resource);
}

bool answers_review(std::string_view body, std::string_view uid) {
    return body.find(uid, body.find(R"("response")")) != std::string_view::npos;
}

}  // namespace hookgate::upstream
