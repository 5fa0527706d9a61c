# hookgate by itself, as the way in to webhook servers elsewhere in the cluster. Each site's certificate
# is a Secret of type kubernetes.io/tls, from cert-manager or `kubectl create secret tls`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hookgate

resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml

# The name carries a hash of the file, so a change replaces the pods one by one.
configMapGenerator:
  - name: hookgate
    files: [hookgate.toml]

images:
  - {name: hookgate, newName: registry.example.com/hookgate, newTag: latest}
