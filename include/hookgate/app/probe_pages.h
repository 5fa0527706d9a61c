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

/// Whether the page shows the state of certificates and backends beside the gate's, so that they must agree.
bool shows_components(std::string_view path);

/// What the probe port answers for a path.
ProbeServer::Page probe_page(std::string_view path, Paths paths, const ProbeSubject& subject);

}  // namespace hookgate::app
