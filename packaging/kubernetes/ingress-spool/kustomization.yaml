# The ingress with a spool, which keeps deliveries while their receiver is away. Each replica needs a volume
# of its own that outlasts its pod, so the Deployment becomes a StatefulSet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../ingress

patches:
  - path: statefulset.yaml
    target: {kind: Deployment, name: hookgate}
    options: {allowKindChange: true}

configMapGenerator:
  - name: hookgate
    behavior: replace
    files: [hookgate.toml]
