#pragma once

#include "hookgate/base/units.h"
#include "hookgate/kubectl/certificate_plan.h"
#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

Node http_probe(const char* path, int port);

/// The probe, asked each second and never giving up.
Node endless_probe(Node probe);

/// For a pod that does not drain: calls fail until its successor is ready, and the sidecar delays that start.
/// This wins the time back.
void drop_readiness_delay(Target& target);

/// Gives the webhook a startup probe, or fits its own, for two ends:
/// - Probes of the webhook's own port must not kill it while it waits for its certificate.
/// - Its readiness must not be checked late. When hookgate turns ready, the kubelet restarts the period of
/// the
///   webhook's readiness probe, and skips the check if the initial delay is not over. It checks at once when
///   a startup probe passes.
void fit_startup_probe(Target& target);

/// Takes out a startup probe that an earlier run pointed at hookgate's `probe_port`.
void remove_delay_probe(Node& container, int probe_port);

/// Why a pod that lingers would make a rollout fail more calls, not fewer. Empty if it should drain.
std::string_view why_not_to_drain(const Object& workload, const CertificatePlan& certificate);

/// Makes the webhook outlast hookgate's drain, and gives the pod the time for that.
void order_stopping(Target& target, Duration drain_delay, Duration drain_timeout);

}  // namespace hookgate::kubectl
