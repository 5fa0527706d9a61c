"""hookgate between Go's own TLS client and server."""

import json
import ssl
import time

import pytest

from harness import wire
from harness.backend import Backend
from harness.chains import all_chains, name_of
from harness.files import CertFolder, replace_file
from harness.go import GoBackend, build_peer, go_verdicts
from harness.pki import NAME, Authority
from harness.proxy import run, toml
from harness.waiting import stays


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    return build_peer(tmp_path_factory.mktemp("go"))


def unquestioning_server(folder):
    """Sends the file as it is, to any client that offers its algorithms."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    return Backend(tls=context)


def test_the_verdict_is_that_of_a_go_client(peer, hookgate, backend, own, tmp_path):
    chains = all_chains()
    assert len(chains) >= 60

    def verdicts(ports):
        calls = [(port, name_of(chain.label), tmp_path / chain.label / "ca.crt")
                 for port, chain in zip(ports, chains)]
        return dict(zip((chain.label for chain in chains), go_verdicts(peer, calls), strict=True))

    for chain in chains:
        CertFolder(tmp_path / chain.label).rename(
            {"tls.crt": chain.pem, "tls.key": chain.key_pem, "ca.crt": chain.bundle})
    go = verdicts([own(unquestioning_server(tmp_path / chain.label)).start().port for chain in chains])
    print(*(f"{label}: {verdict}" for label, verdict in go.items()), sep="\n")
    assert [(chain.label, go[chain.label]) for chain in chains
            if (go[chain.label] == "ok") != ((chain.code is None) != chain.differs_from_go)] == []

    for with_ca in True, False:
        expected = {chain.label: chain.code if with_ca or not chain.unseen else None for chain in chains}
        config = replace_file(tmp_path / f"{with_ca}.toml", toml(site=[
            {"name": name_of(label), "cert_dir": label, "ca": f"{label}/ca.crt" if with_ca else None,
             "backend": backend.url, "no_route_check": True} for label in expected]))
        assert codes(json.loads(run("check", config=config, json=True).stdout)) == expected

        proxy = hookgate.start(config=config)
        proxy.wait_until(lambda: codes(status := proxy.status()) == expected and all(
            site["ready"] or site["certificate"]["problem"] for site in status["sites"]))
        through_hookgate = verdicts([proxy.port] * len(chains))
        accepted = {label for label, verdict in through_hookgate.items() if verdict == "ok"}
        assert accepted == {chain.label for chain in chains if not chain.code} - {"policy-required"}


def codes(report):
    return {site["name"].split(".")[1]: (site["certificate"]["problem"] or {}).get("code")
            for site in report["sites"]}


def test_a_go_client_that_rejects_the_certificate_is_explained_once(peer, proxy, tmp_path):
    bundle = Authority("stranger").save(tmp_path / "stranger.crt")
    assert all("unknown authority" in each for each in go_verdicts(peer, [(proxy.port, NAME, bundle)] * 10))
    proxy.wait_metric("handshake_failures_total", 10, cause="certificate_rejected")
    [line] = proxy.wait_log("reject")
    assert "CN=test root" in line


def test_check_asks_an_untrusted_backend_once_however_long_another_takes(peer, certs, backend, ca, own,
                                                                         tmp_path):
    def slow_health_page(*_):
        time.sleep(0.5)
        return wire.reply(200)

    untrusted = own(GoBackend(peer, tmp_path, ca.issue()))
    backend.route("/healthz", slow_health_page)
    certs.swap_symlink(ca.issue())
    config = replace_file(tmp_path / "hookgate.toml", toml(
        cert_dir=certs.path, backend=backend.url, health_path="/healthz",
        path=[{"prefix": "/other", "backend": untrusted.url, "no_route_check": True,
               "backend_ca": Authority("stranger").save(tmp_path / "backend-ca.crt")}]))
    assert "not trusted" in run("check", config=config).stdout
    untrusted.wait_until(lambda: untrusted.connections_ended > 0)
    assert (untrusted.connections_ended, untrusted.complaints) == (1, [])


def test_checks_leave_a_go_backends_log_clean_whether_it_is_trusted_or_not(peer, hookgate, ca, own, tmp_path):
    backend = own(GoBackend(peer, tmp_path, ca.issue()))
    bundle = Authority("stranger").save(tmp_path / "backend-ca.crt")
    assert run("check", cert_dir=hookgate.site["cert_dir"], backend=backend.url, backend_ca=bundle,
               route="/validate", route_method="OPTIONS").returncode == 1
    proxy = hookgate.start(backend=backend.url, backend_ca=bundle)
    proxy.wait_unready("not trusted")
    backend.wait_until(lambda: backend.connections_ended >= 10)

    replace_file(bundle, ca.pem)
    proxy.wait_ready()
    so_far = backend.connections_ended
    backend.wait_until(lambda: backend.connections_ended >= so_far + 3)
    assert backend.complaints == []


def test_an_admission_webhook_is_asked_once_for_each_route_and_logs_no_error_in_a_minute(
        peer, hookgate, ca, own, tmp_path):
    backend = own(GoBackend(peer, tmp_path, ca.issue()))
    proxy = hookgate.serve(backend=backend.url, backend_ca=ca.save(tmp_path / "ca.crt"), admission=True,
                           route=[f"/admit/{number}" for number in range(10)], route_method=None)
    assert stays(proxy.ready, 60)
    assert (backend.complaints, backend.log.count("asked")) == ([], 10)


def test_connections_to_a_go_backend_are_pooled_and_resumed(peer, hookgate, ca, own, tmp_path):
    backend = own(GoBackend(peer, tmp_path, ca.issue()))
    caller = hookgate.serve(backend=backend.url, backend_ca=ca.save(tmp_path / "ca.crt")).connect()

    assert len({caller.call().json()["peer"] for _ in range(20)}) < 10
    fresh = [caller.call(target="/validate?close").json() for _ in range(5)]
    assert len({seen["peer"] for seen in fresh}) == 5
    assert all(seen["resumed"] for seen in fresh)
    assert backend.complaints == []
