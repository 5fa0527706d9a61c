# Like the Flink operator: a Secret that comes later, a route that comes after the port, and no probes.
apiVersion: v1
kind: Namespace
metadata: {name: late-secret}
---
apiVersion: v1
kind: Service
metadata: {name: late-secret, namespace: late-secret}
spec:
  selector: {app: late-secret}
  ports:
    - {name: https, port: 443, targetPort: 9443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: late-secret, namespace: late-secret}
spec:
  selector:
    matchLabels: {app: late-secret}
  template:
    metadata:
      labels: {app: late-secret}
    spec:
      containers:
        - name: webhook
          image: localhost/stand-in:test
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [--source=mount, --routes-delay=1s]
          ports:
            - {name: webhook, containerPort: 9443}
          volumeMounts:
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
      volumes:
        - name: cert
          secret: {secretName: late-secret-cert}
      terminationGracePeriodSeconds: 10
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: late-secret}
webhooks:
  - name: late-secret.example.com
    clientConfig:
      service: {name: late-secret, namespace: late-secret, path: /validate}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: late-secret-users}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
