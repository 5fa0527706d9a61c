# Like MetalLB's frr-k8s: it fills its own Secret, on the host's network, with its probes on the TLS port.
apiVersion: v1
kind: Namespace
metadata: {name: host-network}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: host-network, namespace: host-network}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: host-network}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [host-network]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [host-network-cert]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: host-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: host-network}
subjects:
  - {kind: ServiceAccount, name: host-network, namespace: host-network}
---
apiVersion: v1
kind: Secret
metadata: {name: host-network-cert, namespace: host-network}
---
apiVersion: v1
kind: Service
metadata: {name: host-network, namespace: host-network}
spec:
  selector: {app: host-network}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: host-network, namespace: host-network}
spec:
  strategy: {type: Recreate}  # One node has no room for a second pod on the same port.
  selector:
    matchLabels: {app: host-network}
  template:
    metadata:
      labels: {app: host-network}
    spec:
      containers:
        - name: webhook
          image: localhost/stand-in:test
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [--source=fill, --key-delay=2s, "--listen=:19443"]
          ports:
            - {name: webhook, containerPort: 19443}
          livenessProbe:
            httpGet: {path: /healthz, port: webhook, scheme: HTTPS}
            initialDelaySeconds: 15
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /healthz, port: webhook, scheme: HTTPS}
            initialDelaySeconds: 5
            periodSeconds: 10
          volumeMounts:
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
      volumes:
        - name: cert
          secret: {secretName: host-network-cert}
      terminationGracePeriodSeconds: 10
      serviceAccountName: host-network
      hostNetwork: true
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: host-network}
webhooks:
  - name: host-network.example.com
    clientConfig:
      service: {name: host-network, namespace: host-network, path: /validate}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: host-network-users}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
