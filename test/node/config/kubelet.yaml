# Periods and rates keep their defaults, so that times are those of an ordinary node.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509: {clientCAFile: /run/node/ca.crt}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# The pods have no DNS.
resolvConf: ""
# The default is under /usr, which is the host's.
volumePluginDir: /var/lib/kubelet/volume-plugins
# No image can be pulled again, and the host's full disk is no reason to evict a pod.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
