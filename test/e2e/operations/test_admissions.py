"""What each admission did, in the log and the metrics."""

import gzip
import json
import time

import pytest

from harness import wire
from harness.backend import Pause
from harness.sites import SettingsFile


def review(filler="", **changes):
    """In the API server's order."""
    request = {"uid": "705ab4f5", "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
               "name": "shop", "namespace": "prod", "operation": "UPDATE",
               "userInfo": {"username": "system:serviceaccount:ci:deployer", "groups": ["a-group"]},
               "object": {"data": {"password": "hunter2"}, "filler": filler}, **changes}
    return json.dumps({"kind": "AdmissionReview", "request": request}).encode()


def answer(allowed, **more):
    return json.dumps({"kind": "AdmissionReview", **more, "response": {
        "uid": "705ab4f5", "allowed": allowed, "status": {"message": "password hunter2 is weak"}}}).encode()


@pytest.fixture
def proxy(hookgate):
    return hookgate.serve(admission=True, access_log=True, log_format="json")


def last_call(proxy, count=1):
    proxy.wait_until(lambda: len(proxy.lines('"message":"call"')) == count)
    return json.loads(proxy.lines('"message":"call"')[-1])


def test_a_denial_is_logged_with_who_asked_and_none_of_the_object(proxy, backend):
    backend.route("/validate", lambda call, _: wire.reply(200, answer(False)))
    body = review("x" * 3_000_000)
    assert proxy.call(target="/validate?timeout=10s", body=body).body == answer(False)
    assert backend.calls[0].body == body

    line = last_call(proxy)
    assert {key: line[key] for key in ["uid", "kind", "operation", "namespace", "name", "user",
                                       "verdict"]} == {
        "uid": "705ab4f5", "kind": "Deployment", "operation": "UPDATE", "namespace": "prod", "name": "shop",
        "user": "system:serviceaccount:ci:deployer", "verdict": "denied"}
    assert "ms" in line and "hunter2" not in proxy.log and "a-group" not in proxy.log
    assert proxy.metric("admissions_total", route="/validate", verdict="denied") == 1
    assert proxy.metric("admission_duration_seconds_count", route="/validate") == 1
    assert proxy.metric("admission_timeouts_total") == 0


def test_every_reply_has_a_verdict_and_passes_unchanged(proxy, backend):
    echoed = answer(True, request={"object": {"allowed": False, "filler": "x" * 500_000}})
    for count, (status, body, verdict) in enumerate([
            (200, answer(True), "allowed"), (200, echoed, "allowed"), (200, b"<html>", "unknown"),
            (200, gzip.compress(answer(True)), "unknown"), (500, answer(True), "failed")], 1):
        backend.route("/validate", lambda call, _: wire.reply(status, body))
        assert proxy.call(body=b'{"request": [[[' + b"\xff" * count).body == body
        assert last_call(proxy, count)["verdict"] == verdict
    assert [proxy.metric("admissions_total", verdict=each) for each in ["allowed", "unknown",
                                                                        "failed"]] == [2, 2, 1]


def test_a_reply_that_never_ends_has_failed_whatever_it_began_to_say(proxy, backend):
    def stall(call, connection):
        connection.send(wire.reply(200, None, wire.CHUNKED) + wire.chunk(answer(True)))

    backend.route("/validate", stall)
    connection = proxy.connect().send(wire.request(body=b"{}"))
    assert connection.read_head().status == 200 and connection.read_chunk()
    connection.reset()
    assert last_call(proxy, 1)["verdict"] == "failed"


def test_text_from_a_review_stays_text(proxy, hookgate):
    name = 'a" verdict=allowed\n\x1b[2J'
    proxy.call(body=review(name=name))
    assert last_call(proxy)["name"] == 'a" verdict=allowed\\x0a\\x1b[2J'


def test_callers_cannot_add_labels(proxy):
    for number in range(20):
        proxy.call(target=f"/made-up/{number}", body=review(kind={"kind": f"Kind{number}"}))
    proxy.wait_metric("admissions_total", 20, route="other", verdict="failed")
    assert "made-up" not in (text := proxy.probe("/metrics").text) and "Kind1" not in text


def test_calls_that_outlast_their_timeout_are_counted(proxy, backend):
    backend.route("/validate", pause := Pause())
    patient, leaving = (proxy.connect().send(wire.request(target="/validate?timeout=1s", body=review()))
                        for _ in range(2))
    proxy.connect().send(wire.request(target="/validate?timeout=30s", body=review())).reset()
    time.sleep(1)  # The timeout itself.
    leaving.reset()
    proxy.wait_metric("admission_timeouts_total", 1, route="/validate")
    pause.release()
    assert patient.read_reply().status == 200
    proxy.wait_metric("admission_timeouts_total", 2, route="/validate")


def test_counts_outlast_a_reload_and_other_sites_have_none(hookgate, backend, certs, tmp_path):
    site = {"cert_dir": certs.path, "backend": backend.url, "route": "/validate", "route_method": "OPTIONS"}
    settings = SettingsFile(tmp_path)
    settings.write(**site, admission=True)
    proxy = hookgate.serve(config=settings.path, access_log=True)
    proxy.call(body=review())
    settings.reload(proxy, **site, admission=True, hold="1s")
    assert proxy.metric("admissions_total", verdict="allowed") == 1

    settings.reload(proxy, **site)
    proxy.call(body=review())
    proxy.wait_until(lambda: len(proxy.lines("info call")) == 2)
    assert "uid=" not in proxy.lines("info call")[-1] and "route=" not in proxy.probe("/metrics").text
