"""The same webhook by itself, serving TLS from a mounted Secret: the figures to compare hookgate's with."""

import time

import pytest

from harness.example import HOST, TLS_PORT, der
from harness.waiting import stays

pytestmark = pytest.mark.comparison


@pytest.fixture
def bare(example, ca):
    example.use_other_issuer(ca)
    with example.edit_workload() as workload:
        del workload["metadata"]["labels"]
        spec = workload["spec"]["template"]["spec"]
        spec["volumes"] = [{"name": "tls", "secret": {"secretName": "hookgate-tls"}}]
        del spec["containers"][0]["livenessProbe"]
        spec["containers"][0].update(
            args=[f"--listen=:{TLS_PORT}", "--cert-dir=/etc/tls"],
            volumeMounts=[{"name": "tls", "mountPath": "/etc/tls"}],
            readinessProbe={"tcpSocket": {"port": TLS_PORT}, "periodSeconds": 1},
            lifecycle={"preStop": {"sleep": {"seconds": 5}}})
    return example


@pytest.mark.parametrize("run", range(5))
def test_the_first_admission(bare, figures, run):
    start = time.monotonic()
    bare.apply()
    bare.wait_admitted()
    figures.add("Without hookgate: from `kubectl apply` to the first admission",
                [time.monotonic() - start], "s")
    assert "initContainers" not in bare.pods()[0].pod["spec"]


def test_a_changed_secret(bare, ca, figures):
    bare.set_replicas(3)
    bare.install()
    # While a pod starts, the kubelet updates its mounts often. That is not the usual case.
    assert stays(lambda: len(bare.replicas()) == 3, 5)
    for _ in range(2):
        renewed = ca.issue(names=[HOST])
        figures.add("Without hookgate: a changed Secret is served by all 3 replicas",
                    bare.time_secret_change(renewed, [TLS_PORT], timeout=180), "s")
        assert [replica.served() for replica in bare.replicas()] == [der(renewed.pem)] * 3


def test_ten_rollouts(bare, figures):
    bare.set_timeout(2)
    bare.install()
    with bare.load() as load:
        for _ in range(10):
            bare.roll_out()
    figures.add("Without hookgate: an admission, across 10 rollouts", load.milliseconds, "ms")
    figures.add("Without hookgate: failed in those rollouts", [len(load.failures)], "admissions")
    assert len(load.pods) > 10
