apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-webhook
  labels:
    hookgate: sidecar
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: my-webhook}
  template:
    metadata:
      labels: {app: my-webhook}
    spec:
      serviceAccountName: my-webhook
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: my-webhook}
      containers:
        # Serves plain HTTP on 127.0.0.1:8080. It needs no certificate and no readiness probe.
        - name: webhook
          image: my-webhook
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: my-webhook
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: my-webhook}
