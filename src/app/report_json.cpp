#include "hookgate/app/report_json.h"

#include "hookgate/base/text.h"

namespace hookgate::app {

std::string dump(const Json& json) {
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string dump_line(const Json& json) {
    return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json json_of(const std::optional<Problem>& problem) {
    if (!problem) return nullptr;
    return {{"code", problem->code}, {"where", problem->where}, {"why", problem->why}, {"fix", problem->fix}};
}

Json json_of(const certs::Summary& summary) {
    return {{"subject", summary.subject},
            {"issuer", summary.issuer},
            {"serial", summary.serial},
            {"fingerprint", summary.fingerprint},
            {"key", summary.key},
            {"names", summary.names},
            {"not_before", date_text(summary.not_before)},
            {"not_after", date_text(summary.not_after)}};
}

}  // namespace hookgate::app
