# Adds hookgate to each Deployment that has the label `hookgate: sidecar`. It reads hookgate.toml from the
# ConfigMap `hookgate`, and the certificate from the Secret `hookgate-tls`. Needs Kubernetes 1.30 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - stop-order.yaml

patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: hookgate=sidecar}

# A patch would need the webhook container's name. This takes the first container, whatever it is called.
replacements:
  - source: {kind: StopOrder, fieldPath: preStop.sleep}
    targets:
      - select: {kind: Deployment, labelSelector: hookgate=sidecar}
        fieldPaths: [spec.template.spec.containers.0.lifecycle.preStop.sleep]
        options: {create: true}
