# Like Consul's injector: the port opens before the key is made, and the liveness probe allows 4 s.
apiVersion: v1
kind: Namespace
metadata: {name: key-in-memory}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: key-in-memory, namespace: key-in-memory}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: key-in-memory}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [key-in-memory]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: key-in-memory}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: key-in-memory}
subjects:
  - {kind: ServiceAccount, name: key-in-memory, namespace: key-in-memory}
---
apiVersion: v1
kind: Service
metadata: {name: key-in-memory, namespace: key-in-memory}
spec:
  selector: {app: key-in-memory}
  ports:
    - {name: https, port: 443, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: key-in-memory, namespace: key-in-memory}
spec:
  selector:
    matchLabels: {app: key-in-memory}
  template:
    metadata:
      labels: {app: key-in-memory}
    spec:
      containers:
        - name: webhook
          image: localhost/stand-in:test
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [--source=memory, "--listen=:8080", --key-delay=1s]
          livenessProbe:
            httpGet: {path: /healthz, port: 8080, scheme: HTTPS}
            initialDelaySeconds: 1
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          readinessProbe:
            httpGet: {path: /healthz, port: 8080, scheme: HTTPS}
            initialDelaySeconds: 2
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
      serviceAccountName: key-in-memory
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: key-in-memory}
webhooks:
  - name: key-in-memory.example.com
    clientConfig:
      service: {name: key-in-memory, namespace: key-in-memory, path: /validate}
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: key-in-memory-users}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
