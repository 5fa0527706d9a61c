# A validating webhook behind hookgate. hookgate issues its certificate, so nothing else need be installed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: my-webhook

resources:
  - namespace.yaml
  - secret.yaml
  - role.yaml
  - issue-role.yaml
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
