#pragma once

#include "hookgate/kube/object.h"

namespace hookgate::kube {

/// Gives each webhook of `news` its bundle, or the reason for none. Returns a refusal instead if there are
/// too many certificates. `source` names the object in messages. Bundles that `known` has are not parsed
/// again. Slow: call it off the loop.
News load_bundles(News news, const std::string& source, const Webhooks& known);

}  // namespace hookgate::kube
