apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hookgate
spec:
  serviceName: hookgate
  strategy: null
  podManagementPolicy: Parallel
  template:
    spec:
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: hookgate
          volumeMounts:
            - {name: state, mountPath: /var/lib/hookgate}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}  # More than spool-max-size, which is 1GiB.
