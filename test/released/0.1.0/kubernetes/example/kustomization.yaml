# A validating webhook behind hookgate. Needs cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: my-webhook

resources:
  - namespace.yaml
  - certificate.yaml
  - role.yaml
  - deployment.yaml
  - webhook.yaml

components:
  - ../sidecar

configMapGenerator:
  - name: hookgate
    files: [hookgate.toml]

images:
  - {name: hookgate, newName: registry.example.com/hookgate, newTag: latest}
  - {name: my-webhook, newName: registry.example.com/my-webhook, newTag: latest}
