"""Several sites on one port."""

import hashlib
import hmac
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.pki import Authority
from harness.proxy import run
from harness.sites import SettingsFile, Site
from harness.waiting import PATIENCE


@pytest.fixture
def sites(tmp_path, ca, own):
    return [Site(f"{label}.example.com", tmp_path, ca, own) for label in "abc"]


@pytest.fixture
def start(tmp_path, hookgate, sites):
    return lambda: hookgate.start(config=SettingsFile(tmp_path).write(site=[site.options for site in sites]))


def fails_handshake(proxy, name):
    """To a caller that would accept any certificate."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    try:
        proxy.served(trusting, name=name)
    except ssl.SSLError:
        return True
    return False


def test_the_name_chooses_certificate_and_backend(start, sites, ca):
    first, second, wild = sites
    first.certs.swap_symlink(identity := ca.issue(names=[first.name, "127.0.0.1"]))
    first.identity = identity
    wild.options["name"] = "*.example.com"
    wild.certs.swap_symlink(identity := ca.issue(names=["*.example.com"]))
    wild.identity = identity
    proxy = start().wait_ready()

    for name, site in [(first.name, first), (second.name, second), ("B.Example.COM", second),
                       (wild.name, wild), ("127.0.0.1", first)]:
        connection = proxy.connect(name=name)
        assert connection.fingerprint == site.identity.fingerprint
        assert connection.call(body=name.encode(), host=name).status == 200
        assert site.backend.calls[-1].text == name
    assert [proxy.metric("calls_total", site=site.options["name"]) for site in sites] == [2, 2, 1]

    for unknown in ["example.com", "x.a.example.com", "a.example.org"]:
        assert fails_handshake(proxy, unknown)
    proxy.wait_metric("handshake_failures_total", 3, cause="unknown_name")


def test_a_single_site_serves_any_name(hookgate):
    proxy = hookgate.serve(name=wire.HOST)
    assert proxy.connect(name="localhost").call(host="other.example.com").status == 200


def test_the_port_is_open_while_any_site_can_serve(start, sites):
    first, second, third = sites
    first.certs.remove()
    second.backend.stop()
    third.backend.stop()
    third.options["hold"] = "0s"
    proxy = start()
    proxy.wait_unready(f"{first.name}: certificate", f"{second.name}: backend", f"{third.name}: backend")
    assert proxy.refuses()

    third.backend.start()
    proxy.wait_until(lambda: proxy.probe(f"/readyz/{third.name}").status == 200)
    proxy.wait_served(third.identity, name=third.name)
    assert all(fails_handshake(proxy, name) for name in [first.name, second.name, "127.0.0.1"])
    proxy.wait_metric("handshake_failures_total", 2, site=first.name, cause="site_unready")
    assert first.name not in proxy.wait_unready(second.backend.url, path=f"/readyz/{second.name}")
    assert third.name not in proxy.wait_unready(first.name, second.name)
    assert proxy.probe("/readyz/nobody.example.com").status == 404
    assert [proxy.metric("site_state", site=site.name, state="open") for site in sites] == [0, 0, 1]
    codes = [run("status", probe_listen=proxy.probe_address, site=site.name).returncode for site in sites]
    assert codes == [1, 1, 0]

    third.backend.stop()
    proxy.wait_until(proxy.refuses)


def test_a_host_of_another_site_gets_421(start, sites):
    first, second, _ = sites
    proxy = start().wait_ready()
    connection = proxy.connect(name=first.name)
    for host in [second.name, second.name.upper(), f"{second.name}:443", f"{second.name}."]:
        assert connection.call(host=host).status == 421
    assert connection.call(target=f"https://{second.name}/validate", host=second.name).status == 421
    assert connection.call(target=f"https://{second.name}/validate", host=first.name).status == 400
    assert first.backend.calls == second.backend.calls == []
    assert proxy.connect(name=first.name).call(host="nobodys.example.com").status == 200


def test_with_no_sni_the_host_chooses_among_the_sites_that_one_certificate_covers(start, sites, ca, tmp_path):
    first, second, third = sites
    clients = Authority("clients")
    first.options["client_ca"] = third.options["client_ca"] = clients.save(tmp_path / "clients.crt")
    second.options["allow_from"] = "127.0.0.5"
    first.certs.swap_symlink(ca.issue(names=["127.0.0.1", first.name]))
    proxy = start().wait_ready()

    def dial(source="127.0.0.5"):
        return proxy.connect(ca.client_context(clients.issue()), name="127.0.0.1", source=source)

    assert second.call(dial()).status == 421
    first.certs.swap_symlink(ca.issue(names=["127.0.0.1", "*.example.com"]))
    proxy.wait_metric("certificate_loads_total", 2, site=first.name)
    connection = dial()
    assert [site.call(connection).status for site in sites] == [200, 200, 421]
    assert second.call(dial("127.0.0.6")).status == 403
    identities = [[call.get("X-Client-Identity") for call in site.backend.calls] for site in sites]
    assert identities == [["hook.default.svc"], [None], []]
    proxy.wait_metric("calls_total", 1, site=second.name, code=200)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_resumes_only_on_its_own_site(start, sites, ca, version):
    first, second, _ = sites
    shared = ca.issue(names=[first.name, second.name])
    first.certs.swap_symlink(shared)
    second.certs.swap_symlink(shared)
    proxy = start().wait_ready()
    context = ca.client_context()
    context.maximum_version = version

    def resumes_on(site):
        earlier = proxy.connect(context, name=first.name)
        assert first.call(earlier).status == 200
        later = proxy.connect(context, name=site.name, session=earlier.socket.session)
        assert site.call(later).status == 200
        return later.socket.session_reused

    assert resumes_on(first)
    assert not resumes_on(second)


def test_each_site_has_its_own_client_trust(start, sites, ca, tmp_path):
    issuers = [Authority("clients of a"), Authority("clients of b")]
    for site, issuer in zip(sites, issuers):
        site.options["client_ca"] = issuer.save(tmp_path / f"{site.name}.crt")
    proxy = start().wait_ready()
    context = ca.client_context(issuers[0].issue())

    assert sites[0].call(proxy.connect(context, name=sites[0].name)).status == 200
    with pytest.raises((OSError, EOFError)):
        sites[1].call(proxy.connect(context, name=sites[1].name))
    assert [site.call(proxy.connect(name=sites[2].name)).status for site in sites] == [421, 421, 200]
    assert sites[1].backend.calls == []


def test_breaking_one_site_fails_no_call_on_the_others(start, sites, ca, own, tmp_path):
    broken, *others = sites
    trust = ca.save(tmp_path / "ca.crt")
    broken.options.update(hold="200ms", ca=trust)
    proxy = start().wait_ready()
    loads = [own(site.load(proxy)) for site in sites]

    def settle(status):
        proxy.wait_until(lambda: proxy.probe(f"/readyz/{broken.name}").status == status)
        proxy.wait_until(lambda: fails_handshake(proxy, broken.name) == (status == 503))
        for load in loads:
            load.advance()

    broken.certs.swap_symlink({"tls.crt": b"garbage", "tls.key": b""})
    proxy.wait_metric("certificate_differs_on_disk", 1, site=broken.name)
    settle(200)
    Authority("stranger").save(trust)
    settle(503)
    ca.save(trust)
    settle(200)
    broken.backend.stop()
    settle(503)
    broken.backend.start()
    settle(200)

    assert loads[0].failures
    assert loads[1].failures == loads[2].failures == []


def test_a_receiver_away_for_5_s_gets_each_of_1000_signed_deliveries_once(start, sites):
    site = sites[1]
    site.options["hold"] = "8s"
    proxy = start().wait_ready()

    def signature(body):
        return "sha256=" + hmac.new(b"shared secret", body, hashlib.sha256).hexdigest()

    def receive(call, connection):
        """Some calls are in progress when the receiver is told to stop."""
        if len(site.backend.calls) >= 100:
            under_way.set()
            stopping.wait(PATIENCE)
        return wire.reply(200)

    def deliver(batch):
        with wire.connect(proxy.port, proxy.ca.trust, name=site.name) as connection:
            return [site.call(connection, body, fields={"X-Hub-Signature-256": signature(body)}).status
                    for body in batch]

    under_way, stopping = threading.Event(), threading.Event()
    site.backend.route("/validate", receive)
    bodies = [b'{"delivery": %d,  "text": "caf\xc3\xa9"}\r\n' % number for number in range(1000)]
    with ThreadPoolExecutor(32) as senders:
        statuses = senders.map(deliver, [bodies[first:first + 5] for first in range(0, 1000, 5)])
        assert under_way.wait(PATIENCE)
        site.backend.close_port()
        away_until = time.monotonic() + 5
        threading.Timer(0.1, stopping.set).start()
        site.backend.stop_gracefully()
        proxy.wait_metric("held_calls", 32, site=site.name)
        time.sleep(max(0, away_until - time.monotonic()))
        site.backend.start()
        assert sum(statuses, []) == [200] * 1000

    assert sorted(call.body for call in site.backend.calls) == sorted(bodies)
    assert all(call.get("X-Hub-Signature-256") == signature(call.body) for call in site.backend.calls)
