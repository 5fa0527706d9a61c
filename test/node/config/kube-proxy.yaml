apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/node/kubeconfig.yaml}
mode: iptables
clusterCIDR: 198.19.0.0/16
oomScoreAdj: 0
# Zero leaves the kernel's connection tracking as it is.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
