"""The probe port, as docs/monitoring.md describes it."""

import calendar
import re
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import wire
from harness.pki import NAME, Authority
from harness.process import program
from harness.sites import SettingsFile


def test_readyz_has_one_line_for_each_unmet_condition(hookgate, certs, backend):
    certs.remove()
    backend.stop()
    proxy = hookgate.start()
    lines = proxy.wait_unready(certs.path, backend.url, "refused").splitlines()
    conditions = [re.fullmatch(r"([a-z-]+): .+: .+\. Fix: .+", line)[1] for line in lines]
    assert sorted(conditions) == ["backend", "certificate"]

    status = proxy.status()
    assert (status["state"], status["ready"], status["listening"]) == ("unready", False, False)
    assert status["reasons"] == status["sites"][0]["reasons"] == lines
    assert proxy.site()["certificate"]["served"] is None
    assert set(proxy.site()["backends"][0]["problem"]) == {"code", "where", "why", "fix"}
    assert [proxy.metric("unmet_condition", condition=condition) for condition in conditions] == [1, 1]
    assert proxy.metric("ready") == proxy.metric("listening") == proxy.metric("backend_up") == 0
    assert proxy.metric("site_state", site="default", state="closed") == 1
    assert proxy.probe("/livez").status == proxy.probe("/healthz").status == 200


def test_status_describes_a_ready_proxy(hookgate, certs, backend, ca):
    certs.swap_symlink(identity := ca.issue(names=[NAME], serial=1))
    proxy = hookgate.serve(name=NAME)
    answer = proxy.probe("/status")
    assert answer.get("Content-Type").startswith("application/json")
    status = answer.json()
    assert (status["state"], status["ready"], status["listening"]) == ("ready", True, True)
    [site] = status["sites"]
    assert (site["name"], site["state"], site["reasons"], site["warnings"]) == (NAME, "open", [], [])
    assert site["certificate"]["served"] == site["certificate"]["on_disk"] == {
        "subject": "CN=hook", "issuer": "CN=test root", "serial": "01", "fingerprint": identity.fingerprint,
        "key": "ECDSA P-256", "names": [NAME],
        "not_before": identity.cert.not_valid_before.isoformat() + "Z",
        "not_after": identity.cert.not_valid_after.isoformat() + "Z"}
    assert site["backends"] == [
        {"prefix": "/", "url": backend.url, "state": "up", "routes": ["/validate"], "problem": None}]
    expiry = calendar.timegm(identity.cert.not_valid_after.timetuple())
    assert proxy.metric("certificate_not_after_timestamp_seconds", site=NAME) == expiry


def sites_up_and_open(proxy, page):
    """From one answer: how many sites have a backend that is up, and how many are open."""
    answer = proxy.probe(page)
    if page == "/metrics":
        return [len(re.findall(rf"^hookgate_{sample}}} 1$", answer.text, re.MULTILINE))
                for sample in ["backend_up{.*", 'site_state{.*state="open"']]
    sites = answer.json()["sites"]
    return [sum(site["backends"][0]["state"] == "up" for site in sites),
            sum(site["state"] == "open" for site in sites)]


@pytest.mark.parametrize("page", ["/status", "/metrics"])
def test_a_page_is_never_ahead_of_the_gate(hookgate, certs, backend, ca, tmp_path, page):
    # With many sites, the gate follows their changes in batches.
    count = 100
    certs.swap_symlink(ca.issue(names=["*.hooks.test"]))
    backend.stop()
    proxy = hookgate.start(config=SettingsFile(tmp_path).write(site=[
        {"name": f"{number}.hooks.test", "cert_dir": certs.path, "backend": backend.url, "route": "/validate",
         "route_method": "OPTIONS"} for number in range(count)]))
    backend.start()

    def all_are_open():
        up, opened = sites_up_and_open(proxy, page)
        assert up == opened
        return opened == count

    proxy.wait_until(all_are_open)


def test_probe_port_only_reads(proxy):
    with wire.connect(proxy.probe_port) as connection:
        head = connection.call("HEAD", "/status", fields={"Connection": "close"})
        assert head.status == 200 and int(head.get("Content-Length")) > 0
        assert connection.read_to_end() == b""
    assert proxy.probe("/readyz?verbose").status == 200
    assert proxy.probe("/readyz", "POST").status == 405
    assert proxy.probe("/validate").status == 404


def test_probe_port_survives_callers_that_do_not_speak_http(proxy, ca):
    with wire.connect(proxy.probe_port), wire.connect(proxy.probe_port, preamble=b"GET /rea"):
        with pytest.raises(OSError):
            wire.connect(proxy.probe_port, ca.trust)
        assert proxy.ready()


def test_probe_paths_on_the_tls_port_belong_to_the_backend(proxy, backend):
    assert proxy.call("GET", "/metrics").body == b"no such route"


def test_calls_are_counted_and_timed(proxy, backend):
    backend.route("/teapot", wire.reply(418))
    connection = proxy.connect()
    for target in ("/validate", "/validate", "/teapot"):
        connection.call(target=target)
    proxy.wait_metric("call_duration_seconds_count", 3, site="default")
    assert proxy.metric("call_duration_seconds_bucket", le="+Inf") == 3
    assert re.findall(r'call_duration_seconds_bucket{.*le="(.*)"', proxy.probe("/metrics").text) == (
        "0.0005 0.001 0.0025 0.005 0.01 0.025 0.1 0.25 1 2.5 5 10 30 +Inf".split())
    assert proxy.metric("call_duration_seconds_sum") > 0
    assert [proxy.metric("calls_total", code=code) for code in (200, 418)] == [2, 1]
    assert proxy.metric("handshakes_total") == proxy.metric("connections") == 1


def test_callers_alerts_are_counted_and_explained_once(proxy):
    stranger = Authority("stranger")
    for _ in range(10):
        with pytest.raises(ssl.SSLCertVerificationError):
            proxy.connect(stranger.trust)
    proxy.wait_metric("handshake_failures_total", 10, cause="certificate_rejected")
    assert len(proxy.wait_log(" warning ", "test root")) == 1
    assert len(proxy.lines(" warning ", "caller")) == 1


def test_plain_http_on_the_tls_port_is_counted_as_such(proxy):
    with wire.connect(proxy.port, preamble=wire.request("GET")):
        proxy.wait_metric("handshake_failures_total", 1, cause="not_tls")


def assert_promtool_accepts(metrics):
    result = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_metrics_satisfy_promtool_and_are_all_documented(hookgate, certs, backend, ca):
    certs.remove()
    backend.route("/health", wire.reply(500, b'a "quoted" \\ \xff line'))
    proxy = hookgate.start(health_path="/health", name=NAME)
    proxy.wait_unready(certs.path, "quoted")
    waiting = proxy.probe("/metrics")
    assert waiting.get("Content-Type").startswith("text/plain")
    assert_promtool_accepts(waiting.body)

    certs.swap_symlink(ca.issue())
    backend.route("/health")
    proxy.wait_ready().call()
    serving = proxy.probe("/metrics")
    assert_promtool_accepts(serving.body)
    manual = (Path(__file__).parents[3] / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE (\w+)", waiting.text + serving.text, re.MULTILINE)
    assert names and [name for name in names if f"`{name}`" not in manual] == []
