apiVersion: v1
kind: Namespace
metadata:
  name: my-webhook
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
