# What `issue` writes: the same two objects. Leave this file out if something else issues the certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hookgate-issue
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hookgate-tls]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hookgate-issue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hookgate-issue}
subjects:
  - {kind: ServiceAccount, name: my-webhook}
---
# hookgate changes only `caBundle`, but RBAC cannot limit a patch to one field.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: my-webhook-hookgate-issue
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [my-webhook]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: my-webhook-hookgate-issue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: my-webhook-hookgate-issue}
subjects:
  - {kind: ServiceAccount, name: my-webhook}
