apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: hookgate
          image: hookgate
          restartPolicy: Always  # This makes it a native sidecar.
          args: [--config=/etc/hookgate/hookgate.toml, --cert-dir=/etc/tls]
          ports:
            - {name: hookgate, containerPort: 7443}
            - {name: hookgate-probe, containerPort: 7080}
          # The webhook starts only once this passes, so /readyz here would wait for ever.
          startupProbe:
            httpGet: {path: /livez, port: 7080}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /livez, port: 7080}
          readinessProbe:
            httpGet: {path: /readyz, port: 7080}
            periodSeconds: 1
            failureThreshold: 1
          resources:
            requests: {cpu: 50m, memory: 30Mi}
            limits: {memory: 30Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # No subPath: such a mount is never updated.
          volumeMounts:
            - {name: hookgate, mountPath: /etc/hookgate, readOnly: true}
            - {name: hookgate-tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - name: hookgate
          configMap: {name: hookgate}
        # Optional, so that the pod starts without it and /readyz says what is missing.
        - name: hookgate-tls
          secret: {secretName: hookgate-tls, optional: true}
