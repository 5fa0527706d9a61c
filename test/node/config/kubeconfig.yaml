# Every component, and the tests, act as the administrator. Only pods are limited by RBAC.
apiVersion: v1
kind: Config
current-context: node
contexts:
  - name: node
    context: {cluster: node, user: admin}
clusters:
  - name: node
    cluster: {server: "https://198.18.0.1:6443", certificate-authority: /run/node/ca.crt}
users:
  - name: admin
    user: {tokenFile: /run/node/token}
