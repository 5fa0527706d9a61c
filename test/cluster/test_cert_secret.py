"""cert-secret and cert-export against a real API server, with a role for the one Secret."""

import os
import time

import pytest

from harness.backend import Backend
from harness.kube import RBAC, Secret, encode, rule
from harness.load import Load
from harness.proxy import run
from harness.waiting import wait_until


@pytest.fixture
def secret(kube):
    return Secret(kube)


@pytest.fixture
def options(kube, secret, tmp_path):
    kube.service_account(tmp_path / "account", [rule(secret.reference)])
    return {"cert_dir": None, "cert_secret": secret.name, "kube_api": kube.url,
            "kube_credentials": tmp_path / "account"}


def files_in(folder):
    try:
        return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
    except FileNotFoundError:
        return None


def test_each_state_of_the_secret_is_served_with_no_failed_call(hookgate, secret, options, ca):
    proxy = hookgate.start(**options)
    proxy.wait_unready(f"secret/default/{secret.name}: the object does not exist")
    secret.write({})
    proxy.wait_unready("has no key tls.crt")
    assert proxy.refuses()
    secret.write(ca.issue().files())
    with Load.on(proxy.wait_ready()) as load:
        for _ in range(5):
            secret.write((renewed := ca.issue()).files())
            proxy.wait_served(renewed)
            load.advance()
    assert load.failures == []
    assert proxy.metric("cluster_watch_up", object=f"secret/default/{secret.name}") == 1
    assert run("check", **options, name="localhost").returncode == 0
    assert "does not cover other.example" in run("check", **options, name="other.example").stdout


def test_a_bad_or_deleted_secret_displaces_nothing_and_shows_no_key(kube, hookgate, secret, options, ca,
                                                                    tmp_path):
    secret.write((good := ca.issue()).files())
    proxy = hookgate.serve(**options, name="localhost", cert_export=tmp_path / "export")
    proxy.wait_until(lambda: files_in(tmp_path / "export") == good.files())
    other = ca.issue()
    shown = ""
    for code, files in [
            ("key_mismatch", {**good.files(), "tls.key": other.key_pem}),
            ("no_certificate", {"tls.crt": other.key_pem, "tls.key": other.pem}),
            ("file_incomplete", {**other.files(), "tls.key": other.key_pem[:-40]}),
            ("expired", ca.issue(starts=-100, ends=-10).files()),
            ("name_not_covered", ca.issue(names=["elsewhere.example"]).files()),
            ("file_empty", {"tls.crt": b"", "tls.key": b""}),
            ("file_missing", {"cert": other.pem, "key": other.key_pem})]:
        secret.write(files)
        proxy.wait_until(lambda: (proxy.site()["certificate"]["problem"] or {}).get("code") == code,
                         lambda: proxy.site()["certificate"]["problem"])
        assert proxy.served() == good.fingerprint and files_in(tmp_path / "export") == good.files()
        shown += "".join(proxy.probe(path).text for path in ["/status", "/readyz", "/metrics"])

    kube.must("DELETE", secret.path)
    proxy.wait_until(lambda: "does not exist" in str(proxy.site()["warnings"]))
    assert proxy.served() == good.fingerprint and files_in(tmp_path / "export") == good.files()
    secret.write(other.files())
    proxy.wait_served(other)
    assert proxy.lines("port closed") == []
    for key in (good.key_pem, other.key_pem):
        parts = [*key.decode().splitlines()[1:-1], encode(key)[40:80]]
        assert not any(part in shown + proxy.log for part in parts)


def test_a_secret_of_the_largest_size_is_served(hookgate, secret, options, ca):
    secret.write({**ca.issue().files(), "padding": os.urandom(1000 * 1024), "k" * 253: b"long name"})
    assert hookgate.serve(**options).call().status == 200


def test_a_missing_role_is_named(kube, hookgate, secret, options, ca, tmp_path):
    secret.write(ca.issue().files())
    account = kube.service_account(tmp_path / "other")
    proxy = hookgate.start(**{**options, "kube_credentials": tmp_path / "other"})
    proxy.wait_unready(f'a Role in default with the rule {{apiGroups: [""], resources: [secrets], '
                       f'resourceNames: [{secret.name}], verbs: [get, watch]}}')
    kube.grant(account, [rule(secret.reference)])
    proxy.wait_ready()

    kube.must("PATCH", f"{RBAC}/clusterroles/{account}", {"rules": []})
    kube.kill()
    try:
        proxy.wait_until(lambda: proxy.site()["cluster"][0]["problem"])
        assert proxy.call().status == 200
    finally:
        kube.start()
    proxy.wait_until(lambda: f"resourceNames: [{secret.name}]" in str(proxy.site()["warnings"]))
    assert proxy.ready() and proxy.call().status == 200


def test_a_backend_gets_its_first_certificate_while_the_gate_is_shut(hookgate, secret, options, ca, own,
                                                                     tmp_path):
    export, backend = tmp_path / "export", own(Backend(tls=ca.issue().server_context()))
    proxy = hookgate.start(**options, cert_export=export, backend=backend.url, backend_ca=export / "ca.crt")
    assert proxy.probe("/startupz").status == 503
    # A webhook that fills its own Secret must start while that is empty.
    secret.write({})
    proxy.wait_until(lambda: proxy.probe("/startupz").status == 200)

    secret.write(first := {**ca.issue().files(), "ca.crt": ca.pem, "extra": b"\0\xff"})
    proxy.wait_until(lambda: files_in(export) == first)
    assert proxy.refuses() and (export / "tls.key").stat().st_mode & 0o777 == 0o644
    backend.start()
    assert proxy.wait_ready().call().status == 200

    secret.write(second := {**ca.issue().files(), "ca.crt": ca.pem})
    proxy.wait_until(lambda: files_in(export) == second)
    assert os.readlink(export / "tls.crt") == "..data/tls.crt"


def test_a_restart_keeps_a_good_export_and_a_late_certificate_comes_on_time(hookgate, secret, options, ca,
                                                                            tmp_path):
    export = tmp_path / "export"
    secret.write((good := ca.issue()).files())
    proxy = hookgate.serve(**options, cert_export=export)
    proxy.wait_until(lambda: files_in(export) == good.files())
    assert proxy.stop() == 0
    secret.write({"tls.crt": b"junk"})
    proxy = hookgate.start(**options, cert_export=export)
    proxy.wait_until(lambda: proxy.probe("/startupz").status == 200)
    assert files_in(export) == good.files()

    starts = time.time() + 2
    secret.write((early := ca.issue(starts=3)).files())
    wait_until(lambda: files_in(export) == early.files())
    assert time.time() > starts


def test_the_export_leaves_an_issuers_folder_alone(hookgate, secret, options, ca, tmp_path):
    assert hookgate.serve(issue=True, cert_dir=tmp_path / "issued").stop() == 0
    files = files_in(tmp_path / "issued")
    secret.write(ca.issue().files())
    hookgate.serve(**options, cert_export=tmp_path / "issued").wait_metric("degraded", 1,
                                                                           reason="foreign_file")
    assert files_in(tmp_path / "issued") == files


def test_the_export_overwrites_no_file_of_anyone_else(hookgate, secret, options, ca, tmp_path):
    (export := tmp_path / "export").mkdir()
    (export / "tls.crt").write_text("mine")
    secret.write((good := ca.issue()).files())
    proxy = hookgate.serve(**options, cert_export=export)
    proxy.wait_metric("degraded", 1, condition="cert-export", reason="foreign_file")
    assert files_in(export) == {"tls.crt": b"mine"}
    (export / "tls.crt").unlink()
    proxy.wait_metric("degraded", 0)
    assert files_in(export) == good.files()
