# The webhook must outlast hookgate's `drain-delay`, which is 5 s, and the calls that come at the end of it.
# This object is only the source of that value, and is not sent to the cluster.
apiVersion: hookgate.invalid/v1
kind: StopOrder
metadata:
  name: hookgate
  annotations:
    config.kubernetes.io/local-config: "true"
preStop:
  sleep:
    seconds: 7
