"""passthrough: callers get the backend's own certificate, and only while it would satisfy them."""

import os
import signal

import pytest

from harness import wire
from harness.backend import Backend, Pause
from harness.load import Load
from harness.mock_api import MockApi, client_config, webhooks
from harness.pki import NAME, Authority
from harness.proxy import run
from harness.sites import SettingsFile
from harness.waiting import stays, wait_until


class KeyInMemory(Backend):
    """Serves `identity` to callers that send the site's name, and something else to the rest."""

    def __init__(self, identity):
        default = Authority("fallback").issue(names=["fallback.example"]).server_context()
        default.sni_callback = self._choose
        super().__init__(tls=default)
        self.present(identity)

    def present(self, identity):
        self._chosen = identity.server_context()

    def _choose(self, sock, name, context):
        if name == NAME:
            sock.context = self._chosen


@pytest.fixture
def identity(ca):
    return ca.issue()


@pytest.fixture
def webhook(own, identity):
    return own(KeyInMemory(identity))


@pytest.fixture
def options(webhook, ca, tmp_path):
    return {"passthrough": True, "cert_dir": None, "backend": webhook.url, "name": NAME,
            "ca": ca.save(tmp_path / "ca.crt")}


def test_the_port_waits_for_the_backend_its_certificate_and_routes(hookgate, webhook, options, ca, identity):
    proxy = hookgate.start(**options)
    proxy.wait_unready("connection refused")
    for wrong, words in [(Authority("other").issue(), "not trusted"),
                         (ca.issue(names=["a.example"]), "does not cover"),
                         (ca.issue(starts=-100, ends=-10), "expired")]:
        webhook.present(wrong)
        if words == "not trusted":
            webhook.start(routes=[])
        proxy.wait_unready(f"certificate: {webhook.url}", words)
    webhook.present(identity)
    proxy.wait_until(lambda: proxy.site()["certificate"]["served"])
    proxy.wait_unready("/validate gave 404")
    assert proxy.refuses() and proxy.lines("port open") == []

    webhook.route("/validate")
    assert proxy.wait_ready().served() == identity.fingerprint
    assert proxy.call(body=b"event").body == b"event" and webhook.calls[0].get("X-Real-IP") is None


def test_a_certificate_that_turns_bad_closes_the_port_but_no_connection(hookgate, webhook, options, ca):
    webhook.start()
    proxy = hookgate.serve(**options)
    kept = proxy.connect()
    webhook.present(Authority("other").issue())
    proxy.wait_unready("not trusted")
    proxy.wait_until(proxy.refuses)
    assert kept.call().status == 200
    webhook.present(renewed := ca.issue())
    assert proxy.wait_ready().served() == renewed.fingerprint


def test_a_bundle_and_a_certificate_that_change_together_close_nothing(hookgate, webhook, own, ca, tmp_path):
    api = own(MockApi(tmp_path)).start()
    webhook.start()
    proxy = hookgate.start(**api.options, passthrough=True, cert_dir=None, backend=webhook.url)
    watch = api.show(webhooks(client_config(ca.pem)))
    proxy.wait_ready()
    for version in "234":
        webhook.present(renewed := (new_ca := Authority("next")).issue())
        watch.event("MODIFIED", webhooks(client_config(new_ca.pem), version=version))
        proxy.wait_log("certificate loaded", renewed.fingerprint)
    assert proxy.lines("port closed") == []
    watch.event("MODIFIED", webhooks(client_config(ca.pem), version="5"))
    proxy.wait_unready("not trusted by the caBundle")


def test_large_bodies_pass_both_ways_and_many_callers_at_once(hookgate, webhook, options):
    webhook.start()
    proxy = hookgate.serve(**options, access_log=True)
    body = os.urandom(20_000_000)
    assert proxy.call(body=body).body == body
    assert proxy.wait_log("tunnel", "received=200", "sent=200")
    callers = [proxy.connect() for _ in range(300)]
    assert all(caller.call(body=b"event").body == b"event" for caller in callers)
    assert proxy.metric("tunnels_total") == 301


def test_a_new_connection_waits_through_a_restart_and_never_meets_a_missing_route(hookgate, webhook, options):
    webhook.start()
    proxy = hookgate.serve(**options, hold="15s")
    webhook.stop()
    proxy.wait_unready("connection refused")
    with Load.on(proxy, callers=2) as load:
        proxy.wait_metric("connections", 2)
        webhook.start(routes=[])
        proxy.wait_unready("/validate gave 404")
        webhook.route("/validate")
        load.advance()
    assert load.failures == []


def test_a_connection_is_reset_when_the_hold_ends(hookgate, webhook, options):
    webhook.start()
    proxy = hookgate.serve(**options, hold="1s")
    webhook.stop()
    with pytest.raises(OSError):
        proxy.connect()
    proxy.wait_metric("connections", 0)


def test_a_caller_that_closes_its_side_still_gets_the_reply(hookgate, webhook, options):
    webhook.start()
    webhook.route("/validate", pause := Pause())
    connection = hookgate.serve(**options).connect().send(wire.request(body=b"event"))
    connection.half_close()
    wait_until(lambda: webhook.calls)
    pause.release()
    assert connection.read_reply().body == b"event"


def test_the_limits_hold(hookgate, webhook, options):
    webhook.start()
    proxy = hookgate.serve(**options, allow_from="127.0.0.1", forwarded_from="127.0.0.9",
                           idle_timeout="300ms")
    with pytest.raises(OSError):
        proxy.connect(source="127.0.0.9")
    assert proxy.metric("handshake_failures_total", cause="source_denied") == 1
    assert proxy.connect().ends()

    proxy = hookgate.serve(**options, max_connections=16)
    idle = [proxy.connect() for _ in range(16)]
    assert all(each.call().status == 200 for each in idle) and proxy.call().status == 200


def test_a_reader_that_stalls_holds_back_the_backend(hookgate, webhook, options):
    sent = []

    def flood(call, connection):
        connection.send(wire.reply(200, None, {"Content-Length": str(2**40)}))
        while True:
            sent.append(connection.send(bytes(1 << 20)))

    webhook.start()
    webhook.route("/validate", flood)
    proxy = hookgate.serve(**options)
    proxy.connect().send(wire.request())
    wait_until(lambda: sent)
    assert stays(lambda: len(sent) < 40, 1)


def test_a_drain_leaves_open_connections_to_the_backend(hookgate, webhook, options):
    webhook.start()
    proxy = hookgate.serve(**options, drain_delay="0s")
    kept = proxy.connect()
    proxy.signal(signal.SIGTERM)
    proxy.wait_log("port closed")
    assert stays(lambda: kept.call().status == 200, 1)
    webhook.stop_gracefully()
    assert proxy.wait_exit() == 0


def test_a_reload_keeps_tunnels_and_the_mode(hookgate, webhook, options, certs, backend, tmp_path):
    webhook.start()
    settings = SettingsFile(tmp_path)
    settings.write(**options, no_route_check=True)
    proxy = hookgate.serve(config=settings.path)
    kept = proxy.connect()
    settings.reload(proxy, **options, no_route_check=True, hold="1s")
    settings.reload(proxy, result="refused", cert_dir=certs.path, backend=backend.url, no_route_check=True)
    assert kept.call().status == proxy.call().status == 200 and proxy.lines("port closed") == []


def test_check_validates_what_the_backend_presents(webhook, options):
    assert "connection refused" in run("check", **options).stdout
    webhook.start()
    assert run("check", **options).returncode == 0
    webhook.present(Authority("other").issue())
    result = run("check", **options)
    assert result.returncode == 1 and "ends at the issuer CN=other" in result.stdout


@pytest.mark.parametrize("change, complaint", [
    ({"backend": "http://127.0.0.1:1"}, "which serves TLS"), ({"cert_dir": "a"}, "backend's own certificate"),
    ({"client_ca": "a"}, "cannot read what callers send"),
    ({"backend_insecure": True}, "as its callers would")])
def test_options_that_it_cannot_keep(options, change, complaint):
    result = run("check", **{**options, **change})
    assert result.returncode == 2 and complaint in result.stderr
