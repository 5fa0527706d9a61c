# Like Kueue: it fills its own Secret and waits for the mount. Its probes have a port of their own.
apiVersion: v1
kind: Namespace
metadata: {name: self-filling}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: self-filling, namespace: self-filling}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: self-filling}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [self-filling]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [self-filling-cert]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: self-filling}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: self-filling}
subjects:
  - {kind: ServiceAccount, name: self-filling, namespace: self-filling}
---
apiVersion: v1
kind: Secret
metadata: {name: self-filling-cert, namespace: self-filling}
---
apiVersion: v1
kind: Service
metadata: {name: self-filling, namespace: self-filling}
spec:
  selector: {app: self-filling}
  ports:
    - {name: https, port: 443, targetPort: 9443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: self-filling, namespace: self-filling}
spec:
  selector:
    matchLabels: {app: self-filling}
  template:
    metadata:
      labels: {app: self-filling}
    spec:
      containers:
        - name: webhook
          image: localhost/stand-in:test
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [--source=fill, --key-delay=2s, "--health=:8081"]
          ports:
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            initialDelaySeconds: 15
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            initialDelaySeconds: 5
            periodSeconds: 10
          volumeMounts:
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
      volumes:
        - name: cert
          secret: {secretName: self-filling-cert}
      terminationGracePeriodSeconds: 10
      serviceAccountName: self-filling
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: self-filling}
webhooks:
  - name: self-filling.example.com
    clientConfig:
      service: {name: self-filling, namespace: self-filling, path: /validate}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: self-filling-users}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
