#pragma once

#include "hookgate/kube/object.h"

namespace hookgate::kube {

/// Gives each webhook of `update` its bundle, or the reason for none. Returns a refusal instead if there are
/// too many certificates. `source` names the object in messages. Bundles that `known` has are not parsed
/// again. Slow: call it off the loop.
Update load_bundles(Update update, const std::string& source, const Webhooks& known,
                    Access access = Access::read);

}  // namespace hookgate::kube
