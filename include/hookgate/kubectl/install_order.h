#pragma once

#include "hookgate/kubectl/webhook_entry.h"

/// A pod must not wait for what is installed only once the pod is ready.
namespace hookgate::kubectl {

/// Argo CD installs a wave only once the earlier ones are ready.
constexpr std::string_view sync_wave_annotation = "argocd.argoproj.io/sync-wave";

bool is_helm_hook(const Object& object);

/// Why the entry's object may come too late for the workload to wait for it. Empty if it does not.
std::string_view why_object_is_late(const WebhookEntry& entry, const Object& workload);

/// Whether the entry's caBundle seems to be left to a hook that runs after the installation, as with
/// kube-webhook-certgen. Helm 3 hides its hooks, so the sign is that nothing else would fill it.
bool is_bundle_late(const WebhookEntry& entry, const Manifest& manifest);

}  // namespace hookgate::kubectl
