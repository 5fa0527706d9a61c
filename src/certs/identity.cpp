#include "hookgate/certs/identity.h"

#include <algorithm>

#include "hookgate/base/text.h"

namespace hookgate::certs {

const Term* Summary::ending(Date now) const {
    constexpr std::chrono::seconds longest_notice = std::chrono::days(14);
    const Term* first = nullptr;
    for (const Term& term : terms) {
        const bool overdue =
            term.not_after - now < std::min((term.not_after - term.not_before) / 5, longest_notice);
        if (overdue && (first == nullptr || term.not_after < first->not_after)) first = &term;
    }
    return first;
}

std::optional<Problem> ending_problem(const Summary& summary, const std::string& where, Date now) {
    const Term* const ending = summary.ending(now);
    if (ending == nullptr) return std::nullopt;
    const bool is_leaf = ending->authority.empty();
    return Problem{
        "ends_soon", where,
        (is_leaf ? "it" : "the issuer " + ending->authority) + " expires at " + date_text(ending->not_after),
        is_leaf ? "renew it, and see why that has not happened"
                : "renew that CA, or have the certificate issued by its successor"};
}

}  // namespace hookgate::certs
