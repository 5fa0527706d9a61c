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
          # A patch replaces the whole list, so the first two repeat ../sidecar.yaml.
          args: [--config=/etc/hookgate/hookgate.toml, --cert-secret=hookgate-tls, --cert-export=/export]
          # The webhook starts only once this passes, and so finds its certificate.
          startupProbe:
            httpGet: {path: /startupz, port: 7080}
            periodSeconds: 1
            failureThreshold: 600
          volumeMounts:
            - {name: hookgate-export, mountPath: /export}
      volumes:
        # In memory, so that the key reaches no disk.
        - name: hookgate-export
          emptyDir: {medium: Memory}
