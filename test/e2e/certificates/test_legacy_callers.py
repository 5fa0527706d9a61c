"""`legacy-callers` lets old senders in, on its own site, and no further than TLS 1.2 with ECDHE."""

import os
import ssl
import struct
import subprocess

import pytest

from harness import wire
from harness.pki import NAME, new_key
from harness.sites import SettingsFile, Site
from harness.waiting import PATIENCE


def old_sender(ca, ciphers="ECDHE+AES+SHA1", alpn=None):
    context = ca.client_context(alpn=alpn)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
    return context


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_each_cbc_suite_carries_a_call(hookgate, certs, ca, kind):
    certs.swap_symlink(ca.issue(key=new_key(kind)))
    proxy, body = hookgate.serve(legacy_callers=True), os.urandom(300_000)
    for cipher in "AES128-SHA", "AES256-SHA", "AES128-SHA256", "AES256-SHA384":
        connection = proxy.connect(old_sender(ca, f"ECDHE-{kind.upper()}-{cipher}"), name="127.0.0.1")
        assert connection.call(body=body).body == body


def test_a_caller_that_can_do_better_does(hookgate, ca):
    proxy = hookgate.serve(legacy_callers=True)
    chosen = [proxy.connect(old_sender(ca, ciphers, ["h2", "http/1.1"])).socket
              for ciphers in ("ECDHE+AES+SHA1:ECDHE+AESGCM", "ECDHE+AES+SHA1")]
    assert [("GCM" in each.cipher()[0], each.selected_alpn_protocol()) for each in chosen] == [
        (True, "h2"), (False, "http/1.1")]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_older_versions_and_other_key_exchanges_stay_refused(hookgate, certs, ca):
    certs.swap_symlink(ca.issue(key=new_key("rsa")))
    proxy = hookgate.serve(legacy_callers=True)
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        proxy.connect(old_sender(ca, "ALL:eNULL:!ECDHE+AES:!ECDHE+CHACHA20"))
    context = old_sender(ca)
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        proxy.connect(context)


def signs_with_sha1(proxy):
    command = (f"openssl s_client -connect 127.0.0.1:{proxy.port} -tls1_2 -cipher ALL:@SECLEVEL=0 "
               "-sigalgs RSA+SHA1:ECDSA+SHA1")
    return subprocess.run(command.split(), stdin=subprocess.DEVNULL, timeout=PATIENCE).returncode == 0


def sends_a_bare_hello(proxy):
    """This one offers GCM and P-256, and has no SNI and no signature_algorithms."""
    def sized(data):
        return struct.pack(">H", len(data)) + data

    groups = b"\0\x0a" + sized(sized(b"\0\x17"))
    hello = b"\3\3" + os.urandom(32) + b"\0" + sized(b"\xc0\x2b\xc0\x2f") + b"\1\0" + sized(groups)
    with wire.connect(proxy.port) as connection:
        return connection.send(b"\x16\3\1" + sized(b"\1\0" + sized(hello))).read(1) == b"\x16"


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
@pytest.mark.parametrize("sender", [signs_with_sha1, sends_a_bare_hello])
def test_a_sender_that_knows_only_sha1_needs_the_option(hookgate, certs, ca, kind, sender):
    certs.swap_symlink(ca.issue(key=new_key(kind)))
    assert sender(hookgate.serve(legacy_callers=True))
    strict = hookgate.serve()
    assert not sender(strict)
    strict.wait_log("a handshake failed", "set legacy-callers")


def test_it_holds_for_one_site_and_ends_with_a_reload(hookgate, tmp_path, ca, own):
    old, new = (Site(name, tmp_path, ca, own) for name in ("old.test", "new.test"))
    settings, sender = SettingsFile(tmp_path), old_sender(ca)
    plain = [old.options, new.options]
    proxy = hookgate.serve(config=settings.write(site=[{**plain[0], "legacy_callers": True}, plain[1]]))
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        proxy.connect(sender, name=new.name)
    proxy.wait_log("a handshake failed", new.name, "no shared cipher", "set legacy-callers")
    session = proxy.connect(sender, name=old.name).socket.session
    assert proxy.connect(sender, name=old.name, session=session).socket.session_reused

    settings.reload(proxy, site=plain)
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        proxy.connect(sender, name=old.name, session=session)


def test_a_host_field_does_not_lead_from_it_to_another_site(hookgate, tmp_path, ca, own):
    old, new = (Site(name, tmp_path, ca, own) for name in ("old.test", "new.test"))
    old.certs.swap_symlink(ca.issue(names=[old.name, new.name, "127.0.0.1"]))
    sites = [{**old.options, "legacy_callers": True}, new.options]
    proxy = hookgate.serve(config=SettingsFile(tmp_path).write(site=sites))
    assert new.call(proxy.connect(old_sender(ca), name="127.0.0.1")).status == 421
    assert new.backend.calls == []


def test_a_certificate_with_only_a_common_name(hookgate, certs, ca):
    certs.swap_symlink(ca.issue((), NAME))
    hookgate.start(name=NAME).wait_unready("no subject alternative name", "set legacy-callers")
    hookgate.start(name="other.test", legacy_callers=True).wait_unready(f"it covers {NAME}")

    proxy, sender = hookgate.serve(name=NAME, legacy_callers=True), ca.client_context()
    sender.hostname_checks_common_name = True
    assert proxy.connect(sender).call().status == 200
    assert proxy.site()["certificate"]["served"]["names"] == [NAME]
