apiVersion: apps/v1
kind: Deployment
metadata:
  name: hookgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: hookgate}
  template:
    metadata:
      labels: {app: hookgate}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40  # More than drain-delay and drain-timeout together.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hookgate
          image: hookgate
          args: [--config=/etc/hookgate/hookgate.toml]
          ports:
            - {name: https, containerPort: 7443}
            - {name: probe, containerPort: 7080}
          livenessProbe:
            httpGet: {path: /livez, port: 7080}
          # The port is open while any site can serve. /readyz would let one site take down the others.
          readinessProbe:
            tcpSocket: {port: 7443}
            periodSeconds: 1
          resources:
            requests: {cpu: 50m, memory: 30Mi}
            limits: {memory: 30Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/hookgate, readOnly: true}
            - {name: ci, mountPath: /etc/tls/ci, readOnly: true}
            - {name: billing, mountPath: /etc/tls/billing, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: hookgate}
        - name: ci
          secret: {secretName: ci-tls, optional: true}
        - name: billing
          secret: {secretName: billing-tls, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hookgate
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: hookgate}
