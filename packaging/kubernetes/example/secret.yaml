# hookgate fills it. Because it is here, hookgate needs no right to create a Secret.
apiVersion: v1
kind: Secret
metadata:
  name: hookgate-tls
