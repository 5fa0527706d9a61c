"""Certificates change, by file and by clock, and callers do not notice."""

import signal
import ssl

import pytest

from harness.files import CertFolder
from harness.isolation import unprivileged
from harness.load import Load
from harness.pki import Authority, new_key
from harness.waiting import stays


@pytest.mark.parametrize("way", CertFolder.WAYS)
def test_no_call_fails_across_rotations(hookgate, ca, tmp_path, way):
    folder = CertFolder(tmp_path / "rotating")
    rotate = getattr(folder, way)
    # Callers trust only the root, so a chain that is served before its intermediate is written fails.
    issuer = Authority("middle", issuer=ca)
    rotate(issuer.issue())
    proxy = hookgate.serve(cert_dir=folder.path)
    with Load.on(proxy) as load:
        for _ in range(6):
            identity = issuer.issue()
            rotate(identity)
            proxy.wait_served(identity)
            load.advance(10)
    assert load.failures == []
    assert proxy.metric("certificate_loads_total") == 7


def test_leaf_from_a_new_intermediate_is_not_served_before_it(hookgate, ca, tmp_path):
    folder = CertFolder(tmp_path / "in-place")
    folder.write_slowly(old := ca.issue(), pause=0)
    proxy = hookgate.serve(cert_dir=folder.path)
    new = Authority("middle", ca).issue()
    folder.write_slowly({"tls.key": new.key_pem, "tls.crt": new.pem}, pause=0)
    assert stays(lambda: proxy.served() == old.fingerprint, 0.3)
    with (folder.path / "tls.crt").open("ab") as file:
        file.write(new.intermediates[0].pem)
    proxy.wait_served(new)


def test_renewal_may_drop_a_cross_certificate(hookgate, certs, ca):
    cross, issuer = Authority("test root", Authority("legacy"), key=ca.key), Authority("middle", ca)
    old, new = issuer.issue(), issuer.issue()
    certs.swap_symlink({"tls.key": old.key_pem, "tls.crt": old.chain_pem + cross.pem})
    proxy = hookgate.serve()
    certs.swap_symlink(new)
    proxy.wait_served(new)


def test_open_connection_outlives_a_rotation_to_another_kind_of_key(proxy, certs, ca):
    connection = proxy.connect()
    for kind in ("rsa", "ed25519", "ecdsa"):
        identity = ca.issue(key=new_key(kind))
        certs.swap_symlink(identity)
        proxy.wait_served(identity)
        assert connection.call().status == 200


def test_renewal_that_writes_only_the_key_keeps_the_old_pair(proxy, certs, ca):
    old, new = proxy.served(), ca.issue()
    certs.rename({"tls.key": new.key_pem})
    proxy.wait_log(" warning ", "match")
    assert "match" in proxy.site()["certificate"]["problem"]["why"]
    assert proxy.metric("certificate_refusals_total") == 1
    assert proxy.ready() and proxy.served() == old

    certs.rename({"tls.crt": new.pem})
    proxy.wait_served(new)
    assert proxy.site()["certificate"]["problem"] is None


@pytest.mark.parametrize("damage", [
    lambda certs, ca: certs.remove(),
    lambda certs, ca: certs.swap_symlink({}),
    lambda certs, ca: certs.swap_symlink({"tls.crt": b"\x00\xff garbage", "tls.key": b"garbage"}),
    lambda certs, ca: certs.swap_symlink(ca.issue(ends=-60)),
], ids=["deleted", "emptied", "garbage", "expired"])
def test_bad_replacement_is_reported_and_displaces_nothing(proxy, certs, ca, damage):
    old = proxy.served()
    damage(certs, ca)
    proxy.wait_until(lambda: proxy.site()["certificate"]["problem"])
    proxy.wait_log(" warning ", certs.path)
    assert proxy.ready() and proxy.served() == old
    certs.swap_symlink(new := ca.issue())
    proxy.wait_served(new)


def test_changes_are_found_by_content(hookgate, certs, ca):
    certs.swap_symlink(first := ca.issue(serial=1))
    proxy = hookgate.serve()
    certs.swap_symlink(first)
    proxy.signal(signal.SIGHUP)
    assert stays(lambda: proxy.metric("certificate_loads_total") == 1, 0.2)
    certs.swap_symlink(second := ca.issue(serial=1))
    proxy.wait_served(second)


def test_folder_whose_parents_do_not_exist_yet(hookgate, ca, tmp_path):
    folder = CertFolder(tmp_path / "not" / "there" / "yet")
    proxy = hookgate.start(cert_dir=folder.path)
    proxy.wait_unready(folder.path)
    folder.rename(identity := ca.issue())
    assert proxy.wait_ready().served() == identity.fingerprint


def test_folder_that_is_unreadable_for_a_moment(hookgate, ca, tmp_path):
    folder = CertFolder(tmp_path / "locked" / "deep" / "tls")
    folder.rename(ca.issue())
    (tmp_path / "locked").chmod(0)
    try:
        proxy = hookgate.start(cert_dir=folder.path, wrapper=unprivileged())
        assert "permission denied" in proxy.wait_unready(folder.path).lower()
        assert proxy.refuses()
    finally:
        (tmp_path / "locked").chmod(0o700)
    assert proxy.wait_ready().call().status == 200


def test_certificate_from_a_clock_that_is_ahead_waits_for_its_time(proxy, certs, ca):
    with Load.on(proxy, callers=2, pause=0.02) as load:
        certs.swap_symlink(early := ca.issue(starts=2))
        proxy.wait_served(early)
        load.advance(4)
    assert load.failures == []


def test_port_closes_at_expiry_and_open_connections_go_on(hookgate, certs, ca):
    proxy = hookgate.serve()
    connection = proxy.connect()
    certs.swap_symlink(ca.issue(ends=3))
    proxy.wait_unready("certificate: ", "expired")
    proxy.wait_until(proxy.refuses)
    assert connection.call().status == 200
    certs.swap_symlink(renewed := ca.issue())
    assert proxy.wait_ready().served() == renewed.fingerprint


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_current_tls_versions_are_served(proxy, ca, version):
    context = ca.client_context()
    context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
    assert proxy.connect(context).call().status == 200


def test_ciphers_that_are_not_aead_are_refused(proxy, ca):
    context = ca.client_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ALL:!AESGCM:!CHACHA20:!AESCCM:!ARIAGCM")
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        proxy.connect(context)
    proxy.wait_metric("handshake_failures_total", 1, cause="protocol")
