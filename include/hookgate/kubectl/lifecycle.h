#pragma once

#include "hookgate/base/units.h"
#include "hookgate/kubectl/certificate_plan.h"
#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// The probe, asked each second and never giving up.
Node endless_probe(Node probe);

/// For a pod that does not drain: calls fail until its successor is ready, and the sidecar delays that start.
/// This wins the time back.
void drop_readiness_delay(Target& target);

/// Keeps probes of the webhook's own port from killing it while it waits for its certificate.
void guard_liveness(Target& target);

/// Why a pod that lingers would make a rollout fail more calls, not fewer. Empty if it should drain.
std::string_view why_not_to_drain(const Object& workload, const CertificatePlan& certificate);

/// Makes the webhook outlast hookgate's drain, and gives the pod the time for that.
void order_stopping(Target& target, Duration drain_delay, Duration drain_timeout);

}  // namespace hookgate::kubectl
