"""Go's client and a real API server, over HTTP/2, through rotation and drain."""

import os
import signal
from pathlib import Path

from harness.callers import KIB
from harness.go import build_peer
from harness.kube import DEFAULT, Webhook
from harness.process import Process


def test_go(hookgate, backend, certs, ca, own, tmp_path):
    binary = build_peer(tmp_path, Path(__file__).with_name("http2_client.go"))
    proxy = hookgate.serve(drain_delay="60s")
    first = proxy.served()
    its_input, stop_signal = os.pipe()
    client = own(Process([binary, f"https://127.0.0.1:{proxy.port}/validate"], tmp_path / "client.log",
                         {"SSL_CERT_FILE": str(ca.save(tmp_path / "ca.crt"))}, stdin=its_input))
    os.close(its_input)

    def advance():
        goal = client.log.count("\n") + 40
        client.wait_until(lambda: client.log.count("\n") > goal)

    with open(stop_signal, "w"):
        advance()
        certs.swap_symlink(renewed := ca.issue())
        proxy.wait_served(renewed)
        advance()
        assert renewed.fingerprint not in client.log, "the rotation ended a connection"
        proxy.signal(signal.SIGTERM)
        client.wait_until(lambda: renewed.fingerprint in client.log)
        advance()
    assert client.wait_exit() == 0
    assert set(client.log.splitlines()) == {f"HTTP/2.0 {first}", f"HTTP/2.0 {renewed.fingerprint}"}
    assert len(backend.calls) == client.log.count("\n")
    assert all(call.get("Content-Length") == str(len(call.body)) for call in backend.calls)
    assert proxy.stop() == 0


def test_kube_apiserver(kube, hookgate, backend, certs, ca):
    proxy = hookgate.serve(drain_delay="60s", hold="20s")
    with Webhook(kube, proxy.port, ca.pem, by_url=True) as webhook:
        large = {"metadata": {"name": "large", "labels": {"hook": webhook.name}},
                 "data": {"filler": "x" * 900 * KIB}}
        assert webhook.admitted(kube.request("POST", f"{DEFAULT}/configmaps?dryRun=All", large))
        with webhook.load() as load:
            load.advance()
            certs.swap_symlink(renewed := ca.issue())
            proxy.wait_served(renewed)
            load.advance()
            del backend.routes["/validate"]
            proxy.wait_metric("held_calls", 4)
            backend.route()
            load.advance()
            handshakes = proxy.metric("handshakes_total")
            proxy.signal(signal.SIGTERM)
            proxy.wait_until(lambda: proxy.metric("handshakes_total") > handshakes + 2)
            load.advance()
        assert load.failures == []
        # Over HTTP/1.1 Go would have written "Host".
        assert all(call.fields[0][0] == "host" for call in backend.calls)
        assert proxy.stop() == 0
