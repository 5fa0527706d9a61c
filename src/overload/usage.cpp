#include "hookgate/overload/usage.h"

#include <utility>

#include "hookgate/base/log.h"

namespace hookgate::overload {

void Usage::hit(Limit limit) {
    const auto index = std::to_underlying(limit);
    limit_hits[index].add();
    log::repeating(limit_names[index], "a limit was reached", {{"setting", limit_names[index]}});
}

void Usage::wake_managers() {
    const std::lock_guard lock(mutex_);
    for (net::Wakeup* const manager : managers_) manager->wake();
}

}  // namespace hookgate::overload
