"""Client certificates: who gets in, what the backend is told, and what withdrawn trust ends."""

import signal
import ssl
from urllib.parse import unquote

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

from harness.backend import Pause
from harness.files import replace_file
from harness.http2 import Http2
from harness.pki import DAY, NAME, Authority
from harness.proxy import toml
from harness.wire import CHUNKED, chunk, request

IDENTITY = "X-Client-Identity"
ENDED = (OSError, EOFError)
each_version = pytest.mark.parametrize(
    "version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


@pytest.fixture(scope="module")
def clients():
    return Authority("clients")


@pytest.fixture
def bundle(tmp_path, clients):
    return clients.save(tmp_path / "client-ca.crt")


@pytest.fixture
def settings(hookgate, tmp_path):
    """Writes the settings file, and returns its path."""
    return lambda **options: replace_file(tmp_path / "hookgate.toml", toml(**hookgate.site, **options))


def http1(proxy, identity):
    return proxy.connect(proxy.ca.client_context(identity))


def both_protocols(proxy, identity):
    """An open connection of each protocol, which has had an answer."""
    callers = [http1(proxy, identity), Http2(proxy, identity=identity)]
    assert [caller.call().status for caller in callers] == [200, 200]
    return callers


def assert_cut(proxy, callers, backend):
    """Call it last: Python 3.13 can report one socket's failed write on the next read of another."""
    calls = len(backend.calls)
    proxy.wait_log("not trusted any more")
    for caller in callers:
        with pytest.raises(ENDED):
            caller.call()
    assert len(backend.calls) == calls


@each_version
def test_only_trusted_and_allowed_callers_get_in(hookgate, backend, ca, clients, bundle, version):
    allowed = ["api.test", "spiffe://cluster/api", "10.0.0.1", "system:api"]
    proxy = hookgate.serve(client_ca=bundle, allow_client=allowed)

    def call(identity):
        context = ca.client_context(identity)
        context.maximum_version = version
        return proxy.connect(context).call()

    for identity in [Authority("middle", clients).issue(["other.test", "API.test"]),
                     clients.issue(allowed[1:2]), clients.issue(allowed[2:3]), clients.issue((), allowed[3])]:
        assert call(identity).status == 200
    refused = [
        None, ca.issue(allowed), Authority("clients").issue(allowed), Authority("api.test"),
        clients.issue(allowed, starts=-2 * DAY, ends=-DAY), clients.issue(allowed, starts=DAY),
        clients.issue(allowed, extensions=[(x509.ExtendedKeyUsage([Usage.SERVER_AUTH]), False)]),
        clients.issue(["*.test", "api.test.evil", "spiffe://cluster/api/2"], "system:api\0"),
    ]
    for identity in refused:
        with pytest.raises(ssl.SSLError, match="alert"):
            call(identity)
    assert [seen.get(IDENTITY) for seen in backend.calls] == allowed
    proxy.wait_metric("handshake_failures_total", len(refused), cause="client_certificate")


@pytest.mark.parametrize("mutual", [True, False], ids=["client-ca", "open-to-all"])
def test_the_identity_cannot_be_forged(hookgate, backend, clients, bundle, mutual):
    proxy = hookgate.serve(client_ca=bundle if mutual else None, forwarded_from="127.0.0.1")
    spellings = [IDENTITY, IDENTITY.lower(), IDENTITY.upper(), "X_Client_Identity", "X-Client_Identity",
                 "X.Client.Identity", "x~client+identity"]
    forged = [(name, "admin") for name in spellings]
    first, second = both_protocols(proxy, clients.issue(["api.test"]))
    assert first.call(fields=[*forged, ("Connection", IDENTITY)]).status == 200
    assert second.call(fields=forged).status == 200
    first.send(request(body=None, fields=CHUNKED) + chunk(b"x") + b"0\r\nX-Client-Identity: admin\r\n\r\n")
    assert first.read_reply().status == 200

    assert len(backend.calls) == 5
    for seen in backend.calls:
        claims = [field for field in seen.fields + seen.trailers if "identity" in field[0].lower()]
        assert claims == ([(IDENTITY, "api.test")] if mutual else [])


def test_distinct_names_stay_distinct_and_stay_in_their_header(hookgate, backend, clients, bundle):
    proxy = hookgate.serve(client_ca=bundle)
    names = ["admin", "admin ", " admin", "admin\0", "admin\\x00", "admin%00", "a\r\nX-Role: admin", "Zoë"]
    for name in names:
        assert http1(proxy, clients.issue((), name)).call().status == 200
    assert [unquote(seen.get(IDENTITY)) for seen in backend.calls] == names
    assert not any(seen.get("X-Role") for seen in backend.calls)


def test_the_gate_is_shut_while_the_bundle_is_missing(hookgate, backend, clients, tmp_path):
    bundle = tmp_path / "client-ca.crt"
    proxy = hookgate.start(client_ca=bundle)
    proxy.wait_unready("client-ca: ", bundle, "Fix: ")
    assert proxy.refuses()

    replace_file(bundle, clients.pem)
    callers = both_protocols(proxy.wait_ready(), clients.issue())
    bundle.unlink()
    proxy.wait_unready("client-ca: ")
    proxy.wait_until(proxy.refuses)
    assert_cut(proxy, callers, backend)


@pytest.mark.parametrize("workers", [1, 2])
def test_adding_a_ca_cuts_nobody_and_removing_one_only_its_own(hookgate, backend, clients, bundle, workers):
    proxy = hookgate.serve(client_ca=bundle, workers=workers)
    early = both_protocols(proxy, Authority("middle", clients).issue())
    successor = Authority("successor")
    replace_file(bundle, clients.pem + successor.pem)
    proxy.wait_log("CA bundle loaded", "certificates=2")
    late = both_protocols(proxy, successor.issue())
    assert {caller.call().status for caller in early} == {200}

    replace_file(bundle, successor.pem)
    proxy.wait_metric("connections", len(late))
    assert {caller.call().status for caller in late} == {200}
    assert_cut(proxy, early, backend)


def test_a_bundle_written_in_two_steps_cuts_nobody(hookgate, clients, bundle):
    proxy = hookgate.serve(client_ca=bundle)
    early, successor = both_protocols(proxy, clients.issue()), Authority("successor")
    bundle.write_bytes(successor.pem)
    proxy.wait_until(lambda: len(proxy.lines("CA bundle loaded")) >= 2)
    with bundle.open("ab") as file:
        file.write(clients.pem)
    late = both_protocols(proxy, successor.issue())
    assert {caller.call().status for caller in early + late} == {200}


def test_a_ca_overwritten_in_place_is_withdrawn_in_the_end(hookgate, backend, clients, bundle):
    proxy = hookgate.serve(client_ca=bundle)
    callers = both_protocols(proxy, clients.issue())
    Authority("successor").save(bundle)
    assert_cut(proxy, callers, backend)


@pytest.mark.parametrize("edit", [
    lambda pem: b"".join(b"# " + line for line in pem.splitlines(True)) + Authority("other").pem,
    lambda pem: b"# nobody for now\n",
    lambda pem: b"nobody for now\n",
], ids=["commented-out", "only-a-comment", "no-block"])
def test_a_ca_that_is_edited_away_is_withdrawn(hookgate, backend, clients, bundle, edit):
    proxy = hookgate.serve(client_ca=bundle)
    callers = both_protocols(proxy, clients.issue())
    replace_file(bundle, edit(clients.pem))
    assert_cut(proxy, callers, backend)


def test_cas_of_one_name_are_told_apart_by_signature(hookgate, bundle):
    namesakes = [Authority("kubernetes") for _ in range(3)]
    proxy = hookgate.serve(client_ca=replace_file(bundle, namesakes[0].pem + namesakes[1].pem))
    first, second, stranger = (each.issue(key_ids=False) for each in namesakes)
    assert [http1(proxy, identity).call().status for identity in (first, second)] == [200, 200]
    with pytest.raises(ssl.SSLError, match="alert"):
        http1(proxy, stranger).call()


def test_naming_the_cas_key_does_not_stand_for_its_signature(hookgate, backend, clients, bundle):
    proxy = hookgate.serve(client_ca=bundle)
    claim = x509.AuthorityKeyIdentifier.from_issuer_public_key(clients.key.public_key())
    with pytest.raises(ENDED):
        http1(proxy, Authority("clients").issue(extensions=[(claim, False)], key_ids=False)).call()
    proxy.wait_log("a handshake failed", "signature failure")
    assert backend.calls == []


def test_withdrawn_trust_ends_calls_in_flight(hookgate, backend, clients, bundle):
    proxy = hookgate.serve(client_ca=bundle)
    first, second = both_protocols(proxy, clients.issue())
    backend.route("/slow", pause := Pause())
    replies = [first.send(request(target="/slow")).read_reply, second.post("/slow").reply]
    proxy.wait_until(lambda: len(backend.calls) == 4)

    replace_file(bundle, Authority("successor").pem)
    proxy.wait_log("not trusted any more")
    pause.release()
    for read in replies:
        with pytest.raises(ENDED):
            read()


def test_a_name_taken_off_the_list_is_cut_at_the_reload(hookgate, backend, clients, bundle, settings):
    proxy = hookgate.serve(config=settings(client_ca=bundle, allow_client=["leaves", "stays"]))
    leaves, stays = (both_protocols(proxy, clients.issue((), name)) for name in ("leaves", "stays"))
    settings(client_ca=bundle, allow_client="stays")
    proxy.signal(signal.SIGHUP)
    proxy.wait_metric("connections", len(stays))
    assert {caller.call().status for caller in stays} == {200}
    assert_cut(proxy, leaves, backend)


@each_version
@pytest.mark.parametrize("mutual_at_first", [True, False], ids=["ca-replaced", "ca-introduced"])
def test_a_saved_session_does_not_outlive_trust(
        hookgate, backend, ca, clients, bundle, settings, version, mutual_at_first):
    proxy = hookgate.serve(config=settings(client_ca=bundle if mutual_at_first else None))
    context = ca.client_context(clients.issue())
    context.maximum_version = version
    first = proxy.connect(context)
    assert first.call().status == 200
    session = first.socket.session
    second = proxy.connect(context, session=session)
    assert (second.call().status, second.socket.session_reused) == (200, not mutual_at_first)

    replace_file(bundle, Authority("successor").pem)
    if not mutual_at_first:
        settings(client_ca=bundle)
        proxy.signal(signal.SIGHUP)
    assert_cut(proxy, [first, second], backend)
    with pytest.raises(ssl.SSLError, match="alert"):
        proxy.connect(context, session=session).call()
    assert len(backend.calls) == 2


@each_version
def test_an_open_site_is_no_way_into_a_guarded_one(hookgate, backend, ca, bundle, tmp_path, version):
    sites = [{**hookgate.site, "name": "localhost"}, {**hookgate.site, "name": NAME, "client_ca": bundle}]
    proxy = hookgate.serve(config=replace_file(tmp_path / "sites.toml", toml(site=sites)))
    context = ca.client_context()
    context.maximum_version = version
    open_site = proxy.connect(context, name="localhost")
    assert open_site.call(host=NAME).status == 421
    with pytest.raises(ssl.SSLError, match="alert"):
        proxy.connect(context, name=NAME, session=open_site.socket.session).call()
    assert backend.calls == []
