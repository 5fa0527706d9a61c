"""A Secret that something else fills: `cert-secret` and `cert-export`."""

import time

from harness.example import HOST, SECRET, TLS_PORT, der, secret_data
from harness.pods import only
from harness.waiting import stays, wait_until

BACKEND_PORT = 8443
CHANGES = 20


def serve_own_tls(example):
    """The webhook takes its certificate from the exported folder. It listens where the test can reach it."""
    example.configure(backend=f"https://127.0.0.1:{BACKEND_PORT}", backend_insecure=True)
    with example.edit("kustomization.yaml", "Kustomization") as kustomization:
        kustomization["components"].append("../sidecar/export")
    with example.edit_workload() as workload:
        workload["spec"]["template"]["spec"]["containers"][0].update(
            args=[f"--listen=:{BACKEND_PORT}", "--cert-dir=/etc/tls"],
            volumeMounts=[{"name": "hookgate-export", "mountPath": "/etc/tls", "readOnly": True}])


def test_a_changed_secret_reaches_every_replica_and_backend(example, ca, figures):
    example.use_other_issuer(ca)
    example.set_replicas(3)
    serve_own_tls(example)
    example.install()
    replicas = example.replicas()
    with example.load() as load:
        for _ in range(CHANGES):
            proxies, backends = example.time_secret_change(ca.issue(names=[HOST]), [TLS_PORT, BACKEND_PORT])
            figures.add("A changed Secret is served by all 3 replicas", [proxies * 1000], "ms", 200)
            figures.add("Their backends serve it from the exported folder", [backends * 1000], "ms", 1000)
            load.advance(20)
    assert load.failures == []
    assert [replica.metric("certificate_loads_total") for replica in replicas] == [1 + CHANGES] * 3


def test_a_backend_that_needs_its_certificate_to_start_gets_it_from_the_issuer(example):
    serve_own_tls(example)
    example.install()
    assert {each.served(BACKEND_PORT) for each in example.replicas()} == {der(example.secret()["tls.crt"])}


def test_a_late_secret_opens_the_gate(example, ca, figures):
    example.use_other_issuer(ca)
    objects = example.render()
    example.node.apply([each for each in objects if each["kind"] != "Secret"])
    example.wait_running(2)
    wait_until(lambda: all("hookgate-tls" in pod.probe("/readyz").text for pod in example.pods()))
    assert example.replicas() == []

    start = time.monotonic()
    example.node.must("POST", SECRET.rpartition("/")[0], only(objects, "Secret"))
    example.wait_admitted()
    figures.add("From a late Secret to the first admission", [time.monotonic() - start], "s")


def test_a_bad_or_deleted_secret_never_displaces_a_good_certificate(example, ca):
    example.use_other_issuer(ca)
    example.install()
    replicas, good = example.replicas(), der(example.secret()["tls.crt"])
    with example.load(bursts=True) as load:
        example.node.must("PATCH", SECRET, {"data": secret_data(ca.issue(names=["other.example.com"]))})
        wait_until(lambda: all(replica.metric("certificate_refusals_total") for replica in replicas))
        load.advance()
        example.node.must("DELETE", SECRET)
        assert stays(lambda: {replica.served() for replica in replicas} == {good}, 2)

        renewed = ca.issue(names=[HOST])
        example.node.must("POST", SECRET.rpartition("/")[0],
                          {"metadata": {"name": "hookgate-tls"}, "data": secret_data(renewed)})
        wait_until(lambda: {replica.served() for replica in replicas} == {der(renewed.pem)})
        load.advance()
    assert load.failures == []
