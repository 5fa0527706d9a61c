"""`hookgate check`, and the warnings that come ahead of an outage."""

import contextlib
import json
import os
import pty
import re
import ssl
import subprocess

import pytest

from harness.backend import Backend
from harness.files import replace_file
from harness.openssl import openssl, pkcs12
from harness.pki import DAY, NAME, Authority, new_key
from harness.proxy import BINARY, flags, run


def results(report):
    return {line.split()[1]: line.split()[0] for line in report.splitlines() if not line.startswith(" ")}


def on_terminal(environment, **options):
    """What `check` shows on a terminal that is also its standard input and its controlling one."""
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run(["setsid", "--ctty", "--wait", BINARY, "check", *flags(**options)], timeout=40,
                   stdin=theirs, stdout=theirs, stderr=theirs, env={**inherited, **environment})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # A terminal ends with EIO.
        while data := os.read(ours, 1 << 16):
            shown += data
    os.close(ours)
    return shown.decode()


def test_certificates_alone_are_enough(certs):
    result = run("check", cert_dir=certs.path, name=NAME)
    assert (result.returncode, result.stderr) == (0, "")
    assert results(result.stdout) == {"settings": "ok", "certificate": "ok"}
    assert NAME in result.stdout and "issued by CN=test root" in result.stdout


def test_the_report_says_when_trust_was_not_checked(certs, ca, tmp_path):
    certs.swap_symlink(Authority("middle", ca).issue())
    assert re.search("trust not checked.* ends at CN=test root", run("check", cert_dir=certs.path).stdout)
    result = run("check", cert_dir=certs.path, ca=ca.save(tmp_path / "ca.crt"))
    assert result.returncode == 0 and "not checked" not in result.stdout


@pytest.mark.parametrize("switch", [None, True], ids=["text", "json"])
def test_a_report_that_cannot_be_written_is_a_failure(certs, ca, switch):
    certs.swap_symlink(ca.issue([f"host-{number}.test" for number in range(100 if switch else 1)]))
    with open("/dev/full", "w") as full:
        result = subprocess.run([BINARY, "check", *flags(cert_dir=certs.path, json=switch)], timeout=40,
                                stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write to stdout" in result.stderr


def test_wrong_settings_keep_their_exit_code_where_stderr_cannot_be_written():
    with open("/dev/full", "w") as full:
        assert subprocess.run([BINARY, "--no-such-flag"], timeout=40, stderr=full).returncode == 2


def test_a_path_in_any_script_is_shown_as_it_is(hookgate, tmp_path):
    folder = tmp_path / "证书"
    assert str(folder) in run("check", cert_dir=folder).stdout
    proxy = hookgate.start(cert_dir=folder, log_format="json")
    assert all(str(folder) in str(json.loads(line)) for line in proxy.wait_log(folder))


def test_a_wrong_bundle_gets_advice_for_a_bundle(certs, ca, tmp_path):
    for content, advice in (ca.key_pem, "names the right file"), (pkcs12(ca.issue(), "secret"), "-nokeys"):
        result = run("check", cert_dir=certs.path, ca=replace_file(tmp_path / "bundle", content))
        assert result.returncode == 1 and advice in result.stdout


def test_a_short_encrypted_der_key_is_read(certs, ca, tmp_path):
    leaf = ca.issue(key=new_key("ed25519"))
    locked = openssl("pkcs8 -topk8 -v1 PBE-SHA1-3DES -in key -outform DER -passout pass:pw", key=leaf.key_pem)
    assert len(locked) < 128
    certs.swap_symlink({**leaf.files(), "tls.key": locked})
    passphrase = replace_file(tmp_path / "passphrase", "pw")
    assert run("check", cert_dir=certs.path, key_passphrase_file=passphrase).returncode == 0


def test_every_condition_is_reported_though_an_earlier_one_fails(certs, backend, tmp_path):
    result = run("check", cert_dir=certs.path, ca=Authority("stranger").save(tmp_path / "ca.crt"),
                 client_ca=tmp_path / "absent.crt", backend=backend.url, route=["/validate", "/mutate"],
                 route_method="OPTIONS")
    assert result.returncode == 1
    assert results(result.stdout) == {
        "settings": "ok", "certificate": "failed", "client-ca": "failed", "backend": "failed"}
    assert "CN=test root" in result.stdout and "/mutate gave 404" in result.stdout
    assert result.stdout.count("Fix: ") == 3


def test_the_backend_is_asked_once(certs, backend):
    options = {"cert_dir": certs.path, "backend": backend.url, "route": "/validate", "route_method": "HEAD"}
    assert run("check", **options).returncode == 0
    assert [check.path for check in backend.checks] == ["/validate", "/hookgate-no-such-path"]
    backend.stop()
    result = run("check", **options)
    assert result.returncode == 1 and "connection refused" in result.stdout


@pytest.mark.parametrize("switch", [None, True], ids=["text", "json"])
def test_wrong_settings_exit_2(certs, switch):
    result = run("check", cert_dir=certs.path, hold="soon", json=switch)
    assert result.returncode == 2 and "hold" in result.stderr


def test_json_holds_the_findings_and_the_certificate(certs, ca):
    certs.swap_symlink(leaf := ca.issue(common_name='a "quoted"\nname'))
    result = run("check", cert_dir=certs.path, name="other.test", json=True)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (1, False)
    assert [(each["condition"], each["result"]) for each in report["findings"]] == [
        ("settings", "ok"), ("certificate", "failed")]
    assert report["findings"][1]["problem"]["code"] == "name_not_covered"
    assert report["sites"][0]["certificate"]["on_disk"]["fingerprint"] == leaf.fingerprint
    assert json.loads(run("check", cert_dir=certs.path, json=True).stdout)["ok"] is True


def test_colour_is_for_terminals_only(certs):
    options = {"cert_dir": certs.path, "name": "other.test"}
    coloured, piped = on_terminal({}, **options), run("check", **options).stdout
    assert "\x1b[32mok" in coloured and "\x1b[31mfailed" in coloured
    assert re.sub(r"\x1b\[\d+m|\r", "", coloured) == piped
    assert "\x1b" not in on_terminal({"NO_COLOR": "1"}, **options) + on_terminal({}, json=True, **options)


def test_a_certificate_cannot_write_to_the_terminal(certs, ca):
    certs.swap_symlink(Authority("\x1b[2J\nok forged").issue(["\x1b[2J.test"]))
    for name in None, NAME:
        report = run("check", cert_dir=certs.path, name=name).stdout
        assert "\x1b" not in report and results(report).keys() == {"settings", "certificate"}


def test_an_encrypted_key_brings_no_prompt(certs, ca):
    leaf = ca.issue()
    locked = openssl("pkey -in key -aes256 -passout pass:secret", key=leaf.key_pem)
    certs.swap_symlink({**leaf.files(), "tls.key": locked})
    assert "key-passphrase-file" in on_terminal({}, cert_dir=certs.path)


def test_a_certificate_near_its_end_is_shown_everywhere_until_it_is_renewed(hookgate, certs, ca):
    certs.swap_symlink(ca.issue(starts=-80 * DAY, ends=10 * DAY))
    result = run("check", cert_dir=certs.path)
    assert (result.returncode, results(result.stdout)["certificate"]) == (0, "warning")

    proxy = hookgate.serve()
    site = proxy.site()
    assert site["certificate"]["ends_soon"] and proxy.metric("certificate_ends_soon") == 1
    assert site["certificate"]["served"]["not_after"] in site["warnings"][0]
    proxy.wait_log("certificate ends soon")

    certs.swap_symlink(ca.issue())
    proxy.wait_metric("certificate_ends_soon", 0)
    assert proxy.site()["warnings"] == [] and len(proxy.lines("certificate ends soon")) == 1


def test_a_ca_near_its_end_is_named_however_new_the_leaf(certs, tmp_path):
    root = Authority("old root", starts=-300 * DAY, ends=2 * DAY)
    certs.swap_symlink(root.issue(starts=-60, ends=300 * DAY))
    report = run("check", cert_dir=certs.path, ca=root.save(tmp_path / "ca.crt")).stdout
    assert f"the issuer CN=old root expires at {root.cert.not_valid_after.isoformat()}Z" in report


def test_files_that_differ_from_what_is_served_are_shown_everywhere(proxy, certs, ca):
    served, renewed = proxy.served(), ca.issue()
    replace_file(certs.path / "tls.crt", renewed.pem)
    proxy.wait_metric("certificate_differs_on_disk", 1)
    shown = proxy.site()["certificate"]
    assert shown["differs_on_disk"] and shown["problem"]["code"] == "key_mismatch"
    assert (shown["served"]["fingerprint"], shown["on_disk"]["fingerprint"]) == (served, renewed.fingerprint)
    proxy.wait_log("certificate refused", "does not match")
    assert proxy.served() == served

    replace_file(certs.path / "tls.key", renewed.key_pem)
    proxy.wait_served(renewed)
    proxy.wait_metric("certificate_differs_on_disk", 0)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def test_callers_that_reject_the_certificate_are_explained_once(proxy, version):
    context = Authority("stranger").client_context()
    context.maximum_version = version
    for _ in range(10):
        with pytest.raises(ssl.SSLCertVerificationError):
            proxy.connect(context)
    proxy.wait_metric("handshake_failures_total", 10, cause="certificate_rejected")
    [line] = proxy.wait_log("reject")
    assert "CN=test root" in line and "caBundle" in line


def test_a_certificate_is_validated_without_its_key(ca, tmp_path):
    certificate, trust = ca.issue().save(tmp_path / "tls.crt"), ca.save(tmp_path / "ca.crt")
    result = run("check", cert=certificate, ca=trust, name="localhost")
    assert result.returncode == 0 and "key not checked" in result.stdout
    assert run("check", cert=certificate, ca=trust, name="other.example").returncode == 1
    assert "no private key" in run("check", cert=certificate, backend="http://127.0.0.1:1").stdout


def test_an_https_backend_alone_has_its_missing_ca_named(ca, own, tmp_path):
    server = own(Backend(tls=Authority("Consul Agent CA").issue().server_context())).start(["/healthz"])
    result = run("check", backend=server.url, backend_ca=ca.save(tmp_path / "ca.crt"))
    assert result.returncode == 1 and "CN=Consul Agent CA" in result.stdout

    server = own(Backend(tls=ca.issue().server_context())).start(["/healthz"])
    result = run("check", backend=server.url, backend_ca=tmp_path / "ca.crt", health_path="/healthz")
    assert result.returncode == 0 and "certificate" not in result.stdout, result.stdout
