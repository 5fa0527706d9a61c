#pragma once

#include "hookgate/proxy/context.h"

namespace hookgate::proxy {

/// The backend of `path` that should get a call for `route`: the readiest and, of those, the one with the
/// fewest calls in flight from this worker. A call that `waits_at` one moves only to a readier one.
const std::shared_ptr<upstream::Backend>& choose_backend(const VirtualHost::Path& path,
                                                         upstream::Route::Id route,
                                                         const upstream::Backend* waits_at = nullptr);

}  // namespace hookgate::proxy
