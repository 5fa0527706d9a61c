#pragma once

#include <string>

#include "hookgate/config/settings.h"
#include "hookgate/upstream/fetch.h"

namespace hookgate::app {

/// Gets a page from the probe port of a running proxy, and waits for the answer.
Result<upstream::Fetch::Reply> ask_proxy(const config::ListenAddress& listen, std::string path);

}  // namespace hookgate::app
