# For `webhook-config`: hookgate reads this one object, and changes nothing.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: my-webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: my-webhook-hookgate
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [my-webhook]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: my-webhook-hookgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: my-webhook-hookgate}
subjects:
  - {kind: ServiceAccount, name: my-webhook}
