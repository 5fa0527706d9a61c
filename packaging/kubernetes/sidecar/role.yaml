# For `cert-secret`: hookgate reads this one Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hookgate
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hookgate-tls]
    verbs: [get, watch]
