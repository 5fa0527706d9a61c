# A native sidecar is stopped last, so it is the webhook that must outlast the pod's place in the Service.
# This object is only the source of that value, and is not sent to the cluster.
apiVersion: hookgate.invalid/v1
kind: StopOrder
metadata:
  name: hookgate
  annotations:
    config.kubernetes.io/local-config: "true"
preStop:
  sleep:
    seconds: 5
