#pragma once

#include "hookgate/app/probes.h"
#include "hookgate/app/report.h"
#include "hookgate/app/workers.h"

namespace hookgate::app {

struct ProbeSubject {
    const State& state;
    const Workers& workers;
    const proxy::Totals& totals;
    const proxy::SiteNames& names;
};

/// What the probe port answers for a path.
ProbeServer::Page probe_page(std::string_view path, Paths paths, const ProbeSubject& subject);

}  // namespace hookgate::app
