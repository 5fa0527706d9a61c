# A patch: the kind and the name here do not limit what it applies to.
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
          args: [--config=/etc/hookgate/hookgate.toml, --cert-secret=hookgate-tls]
          ports:
            - {name: hookgate, containerPort: 7443}
            - {name: hookgate-probe, containerPort: 7080}
          # A native sidecar gets SIGTERM last, but this hook runs as soon as the pod starts to terminate.
          lifecycle:
            preStop:
              exec: {command: [/usr/bin/hookgate, drain]}
          # There is no startup probe, since the webhook would not start until it had passed.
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
          volumeMounts:
            - {name: hookgate, mountPath: /etc/hookgate, readOnly: true}
            - {name: hookgate-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: hookgate
          configMap: {name: hookgate}
        # hookgate has its own token, so the pod may set `automountServiceAccountToken: false`.
        - name: hookgate-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
