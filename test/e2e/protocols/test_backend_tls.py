"""TLS to the backend."""

import ssl
import threading
import time

import pytest

from harness.backend import Backend
from harness.files import replace_file
from harness.http2 import Http2
from harness.pki import DAY, Authority
from harness.proxy import run
from harness.waiting import PATIENCE
from harness.wire import reply, request


@pytest.fixture(scope="module")
def backend_ca():
    return Authority("backend root")


@pytest.fixture
def backend(own, backend_ca):
    return own(Backend(tls=backend_ca.issue().server_context())).start()


@pytest.fixture
def bundle(tmp_path, backend_ca):
    return backend_ca.save(tmp_path / "backend-ca.crt")


def test_an_untrusted_backend_shuts_the_gate_until_its_ca_arrives(hookgate, backend, backend_ca, tmp_path):
    bundle = tmp_path / "backend-ca.crt"
    proxy = hookgate.start(backend_ca=bundle)
    proxy.wait_unready("backend: ", bundle)
    replace_file(bundle, Authority("stranger").pem)
    proxy.wait_unready("not trusted", bundle, "backend root", "Fix: ")
    assert proxy.refuses() and backend.checks == []

    replace_file(bundle, backend_ca.pem)
    assert proxy.wait_ready().call(body=b"x" * 300_000).body == b"x" * 300_000
    assert backend.handshake_errors == []


def test_a_new_bundle_neither_cuts_a_check_short_nor_heeds_it(hookgate, backend, bundle):
    stalled, release = threading.Event(), threading.Event()

    def stall_the_first_handshake(*_):
        if not stalled.is_set():
            stalled.set()
            release.wait(PATIENCE)

    backend.tls.sni_callback = stall_the_first_handshake
    proxy = hookgate.start(backend_ca=bundle)
    proxy.wait_until(stalled.is_set)
    replace_file(bundle, Authority("stranger").pem)
    proxy.wait_unready("not trusted")
    release.set()
    proxy.wait_until(lambda: backend.open_connections == 0)
    assert backend.handshake_errors == []
    assert proxy.refuses() and not proxy.lines("port open")


def test_what_makes_a_backend_trusted(certs, backend, backend_ca, bundle, tmp_path):
    def verdict(identity, env=None, **options):
        backend.tls = identity.server_context()
        result = run("check", cert_dir=certs.path, backend=backend.url, route="/validate",
                     route_method="OPTIONS",
                     env=env, **options)
        assert ("not trusted" in result.stdout) == bool(result.returncode), result.stdout + result.stderr
        return result.returncode == 0

    named, middle = backend_ca.issue(["webhook.test"]), Authority("middle", backend_ca)
    assert not verdict(named, backend_ca=bundle)
    assert verdict(named, backend_ca=bundle, backend_name="webhook.test")
    assert not verdict(backend_ca.issue((), "webhook.test"), backend_ca=bundle, backend_name="webhook.test")
    assert not verdict(backend_ca.issue(starts=-2 * DAY, ends=-DAY), backend_ca=bundle)
    assert verdict(middle.issue(), backend_ca=middle.save(tmp_path / "middle.crt"))
    leaf = middle.issue()
    assert verdict(leaf, backend_ca=leaf.save(tmp_path / "leaf.crt"))
    assert verdict(named, backend_insecure=True)
    namesakes = [Authority("kubernetes") for _ in range(3)]
    two = replace_file(tmp_path / "two.crt", namesakes[0].pem + namesakes[1].pem)
    assert [verdict(each.issue(key_ids=False), backend_ca=two) for each in namesakes] == [True, True, False]
    system_roots = {"SSL_CERT_FILE": str(bundle), "SSL_CERT_DIR": str(tmp_path / "none")}
    assert verdict(leaf, system_roots)
    assert not verdict(Authority("stranger").issue(), system_roots)


def test_each_kind_of_distrust_has_its_facts_and_its_fix(certs, backend, backend_ca, bundle):
    expired, lapsed = backend_ca.issue(ends=-60), Authority("middle", backend_ca, ends=-60)
    for identity, facts, fix in [
        (backend_ca.issue(["a.test", "b.test"]), "covers only a.test, b.test", "set backend-name"),
        (backend_ca.issue(()), "no subject alternative name", "have it issued again"),
        (expired, f"it expired on {expired.cert.not_valid_after.isoformat()}Z", "have CN=backend root renew"),
        (lapsed.issue(), "the issuer CN=middle expired on", "have CN=backend root renew"),
        (Authority("stranger").issue(), "issued by CN=stranger", "point backend-ca"),
    ]:
        backend.tls = identity.server_context()
        report = run("check", cert_dir=certs.path, backend=backend.url, route="/validate",
                     route_method="OPTIONS",
                     backend_ca=bundle)
        assert facts in report.stdout and f"Fix: {fix}" in report.stdout


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def test_connections_are_pooled_and_resumed(hookgate, backend, bundle, version):
    backend.tls.maximum_version = version
    caller = hookgate.serve(backend_ca=bundle).connect()
    assert {caller.call().status for _ in range(20)} == {200}
    assert len({call.connection for call in backend.calls}) < 10

    backend.route("/last", lambda call, wire: reply(
        200, b"%d" % wire.socket.session_reused, {"Connection": "close"}))
    assert [caller.call(target="/last").body for _ in range(5)] == [b"1"] * 5


def test_withdrawn_trust_ends_pooled_connections_and_sessions(hookgate, backend, backend_ca, bundle):
    proxy = hookgate.serve(backend_ca=bundle, hold="0s")
    caller = proxy.connect()
    assert caller.call().status == 200

    replace_file(bundle, Authority("stranger").pem)
    proxy.wait_until(lambda: caller.call().status == 503)
    proxy.wait_unready("not trusted")
    proxy.wait_until(proxy.refuses)

    replace_file(bundle, backend_ca.pem)
    assert proxy.wait_ready().call().status == 200


def test_a_backend_that_turns_untrusted_gets_no_call_until_its_ca_follows(hookgate, backend, bundle):
    proxy = hookgate.serve(backend_ca=bundle, hold="60s")
    caller, successor = proxy.connect(), Authority("successor")
    backend.tls = successor.issue().server_context()
    caller.send(request(body=b"held"))
    proxy.wait_unready("not trusted", "successor")
    assert backend.calls == []

    replace_file(bundle, successor.pem)
    assert caller.read_reply().body == b"held"


def test_a_damaged_bundle_is_reported_and_the_earlier_one_stays(hookgate, backend_ca, bundle):
    proxy = hookgate.serve(backend_ca=bundle)
    replace_file(bundle, backend_ca.pem[:100])
    [warning] = proxy.wait_until(lambda: proxy.site()["warnings"])
    assert "incomplete" in warning and proxy.call().status == 200


def test_the_wrong_scheme_is_named(certs, backend, bundle, own):
    options = {"cert_dir": certs.path, "route": "/validate", "route_method": "OPTIONS"}
    assert "use https://" in run("check", backend=backend.url.replace("https", "http"), **options).stdout
    plain = own(Backend(idle_timeout=0.1)).start().url.replace("http", "https")
    assert "use http://" in run("check", backend=plain, backend_ca=bundle, **options).stdout


def test_handshakes_that_stall_do_not_wedge_the_pool(hookgate, backend, bundle):
    proxy, release, stalled = hookgate.serve(backend_ca=bundle), threading.Event(), []

    def stall_forty(*_):
        if len(stalled) < 40:
            stalled.append(True)
            release.wait(2 * PATIENCE)

    backend.tls.sni_callback = stall_forty
    caller = Http2(proxy)
    assert [stream.reply().status for stream in [caller.post() for _ in range(60)]] == [200] * 60
    release.set()


def test_a_backend_whose_handshakes_are_all_slow_is_reached_with_one_connection(hookgate, backend, bundle):
    backend.tls.sni_callback = lambda *_: time.sleep(1.2)
    assert hookgate.serve(backend_ca=bundle, max_backend_connections=1).call().status == 200
