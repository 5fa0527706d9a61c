# A long-lived CA of the webhook's own, so that renewing the certificate leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: my-webhook-ca
spec:
  isCA: true
  commonName: my-webhook CA
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  secretName: my-webhook-ca
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: my-webhook-ca
spec:
  ca: {secretName: my-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: my-webhook
spec:
  dnsNames: [my-webhook.my-webhook.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  secretName: hookgate-tls
  issuerRef: {name: my-webhook-ca}
