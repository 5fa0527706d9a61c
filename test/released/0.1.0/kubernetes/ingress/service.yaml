apiVersion: v1
kind: Service
metadata:
  name: hookgate
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # Keeps the caller's address, for allow-from and X-Forwarded-For.
  selector: {app: hookgate}
  ports:
    - {name: https, port: 443, targetPort: 7443}
