#pragma once

#include <string>
#include <string_view>

/// The dry-run reviews with which admission and conversion webhooks are checked.
namespace hookgate::upstream {

std::string new_review_uid();

/// A review as the API server would send it, which asks for nothing to be done. `api_version` also says
/// whether it is for admission or for conversion.
std::string dry_run_review(std::string_view api_version, std::string_view uid);

/// Whether `body` is a webhook's response to that review.
bool answers_review(std::string_view body, std::string_view uid);

}  // namespace hookgate::upstream
