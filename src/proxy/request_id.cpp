#include "hookgate/proxy/request_id.h"

#include "hookgate/base/text.h"

namespace hookgate::proxy {
namespace {

/// docs/monitoring.md says whose each is. Of several, the first in this list counts.
constexpr auto delivery_fields = std::to_array<std::string_view>(
    {"X-GitHub-Delivery", "X-Gitlab-Event-UUID", "X-Request-UUID", "X-Atlassian-Webhook-Identifier",
     "X-Shopify-Webhook-Id", "I-Twilio-Idempotency-Token", "Paypal-Transmission-Id", "Linear-Delivery",
     "Twitch-Eventsub-Message-Id", "Webhook-Id", "Svix-Id", "Ce-Id", "Idempotency-Key"});

}  // namespace

RequestId RequestIds::next() {
    const std::array halves = {scrambled(++count_), scrambled(count_ ^ salt_)};
    RequestId id;
    for (size_t index = 0; index < id.size(); ++index)
        id[index] = "0123456789abcdef"[halves[index / 16] >> (index % 16 * 4) & 15U];
    return id;
}

std::string_view delivery_id(const http::Head& request) {
    std::string_view id;
    const auto* best = delivery_fields.end();
    request.for_each([&](const http::Head::Field& field) {
        const auto* const found = std::find_if(delivery_fields.begin(), best, [&](std::string_view name) {
            return equals_ignoring_case(name, field.name);
        });
        if (std::exchange(best, found) != found) id = field.value;
    });
    return id;
}

}  // namespace hookgate::proxy
