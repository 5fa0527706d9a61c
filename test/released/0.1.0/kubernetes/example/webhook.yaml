apiVersion: v1
kind: Service
metadata:
  name: my-webhook
spec:
  selector: {app: my-webhook}
  ports:
    - {name: https, port: 443, targetPort: 7443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: my-webhook
  annotations:
    cert-manager.io/inject-ca-from: my-webhook/my-webhook
webhooks:
  - name: my-webhook.example.com
    clientConfig:
      service: {name: my-webhook, namespace: my-webhook, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    # Namespaces opt in. The webhook's own must stay out, or its pods could not come back.
    namespaceSelector:
      matchLabels: {my-webhook: enabled}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
