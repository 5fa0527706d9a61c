# For a webhook that serves TLS itself: hookgate copies the Secret into the volume `hookgate-export`.
# List this component after the sidecar's, and mount that volume in the webhook's container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: export.yaml
    target: {group: apps, labelSelector: hookgate=sidecar}
