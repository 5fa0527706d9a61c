"""What the end-to-end and cluster tests share. The fixtures are in ../conftest.py.

pki        authorities and certificates
chains     good and bad chains, on which to compare verifiers
openssl    formats and faults that only the openssl command will write
keystores  key files that Java and Rust libraries write
go         a TLS client and server in Go
files      the ways in which certificate files are placed and replaced
proxy      runs the binary; probes, metrics and logs
wire       HTTP/1 messages on a socket, byte for byte
http2      HTTP/2 callers, strict and raw
callers    calls made step by step, over either protocol
stalls     callers that stop part of the way through
backend    a recording, scriptable webhook, in this process or in its own
receivers  real webhook servers, which count the runs of their hooks
load       callers that verify and never retry
crowd      thousands of callers in Go, and their backend
memory     a container's memory limit, and samples of what is used
hosts      network namespaces in which to start programs
link       two hosts joined by a delayed link
sites      several sites, and a settings file to reload
haproxy    HAProxy as a load balancer
kube       kube-apiserver and etcd
mock_api   an API server that does what the test says
sandbox    namespaces and cgroups in which a node changes nothing on the host
node       a real kubelet, containerd, kube-proxy and control plane
images     container images, made with no engine
example    the shipped example on that node, and its replicas
admissions admissions through that node's API server
pod_recorder  the status, logs and peak memory of each pod that there was
figures    measured figures, against their targets
pods       the shipped manifests with no kubelet
service    a relay that stands in for kube-proxy
process    other programs that a test starts
isolation  namespaces and privileges
ports      ports that nothing else will take
waiting    waiting for a condition
"""
