"""issue on a host: the folder is filled, renewed, and never overwritten."""

import json
import os
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import wire
from harness.load import Load
from harness.proxy import run
from harness.sites import SettingsFile
from harness.waiting import stays

SAMPLE = Path(__file__).parents[2] / "issuer/version-1.json"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state" / "tls"


def trust(folder):
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def served(proxy, folder, name="localhost"):
    return proxy.served(trust(folder), name=name)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_an_empty_folder_is_filled_and_a_restart_changes_nothing(hookgate, folder):
    proxy = hookgate.serve(issue=True, cert_dir=folder, popen={"umask": 0o077})
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.glob("[!.]*")}
    assert modes == {"ca.crt": 0o644, "tls.crt": 0o644, "tls.key": 0o600, "issuer.json": 0o600}
    for host in ["localhost", "127.0.0.1"]:
        command = ["curl", "-sS", "--noproxy", "*", "--cacert", folder / "ca.crt", "-d", "event",
                   f"https://{host}:{proxy.port}/validate"]
        assert subprocess.check_output(command) == b"event"
    assert proxy.lines("warning") == []

    files = files_in(folder)
    assert proxy.stop() == 0
    assert hookgate.serve(issue=True, cert_dir=folder).lines("issuer wrote") == []
    assert files_in(folder) == files


def test_renewals_by_the_clock_fail_no_call_in_two_processes(hookgate, folder):
    proxies = [hookgate.spawn(issue=True, cert_dir=folder, issue_lifetime="10s") for _ in range(2)]
    first = hookgate.serve(cert_dir=folder)
    context, authority = trust(folder), (folder / "ca.crt").read_bytes()
    with Load(lambda: wire.connect(first.port, context, name="localhost"), callers=2, pause=0.02) as load:
        first.wait_until(lambda: first.metric("certificate_loads_total") >= 2)
        load.advance()
    assert load.failures == [] and (folder / "ca.crt").read_bytes() == authority
    assert sum(len(proxy.lines("made a CA")) for proxy in proxies) == 1
    first.wait_until(lambda: len({served(proxy, folder) for proxy in [first, *proxies]}) == 1)


def test_a_reload_that_adds_a_name_gets_a_certificate_for_it(hookgate, backend, folder, tmp_path):
    site = {"issue": True, "cert_dir": folder, "backend": backend.url, "no_route_check": True}
    settings = SettingsFile(tmp_path)
    settings.write(**site, name=["a.example"])
    proxy = hookgate.serve(config=settings.path)
    settings.reload(proxy, **site, name=["a.example", "*.b.example"])
    assert served(proxy, folder, "x.b.example") == served(proxy, folder, "a.example")
    assert proxy.lines("port closed") == []


@pytest.mark.parametrize("name", ["tls.crt", "tls.key", "ca.crt", "issuer.json"])
def test_a_file_that_it_did_not_make_stops_it(hookgate, folder, ca, name):
    folder.mkdir(parents=True)
    (folder / name).write_bytes(ca.pem)
    proxy = hookgate.start(issue=True, cert_dir=folder)
    proxy.wait_unready("issuer: ", name)
    assert os.listdir(folder) == [name] and (folder / name).read_bytes() == ca.pem
    (folder / name).unlink()
    proxy.wait_ready()


def test_a_certificate_copied_over_its_own_is_served_and_left_alone(hookgate, folder, ca):
    proxy = hookgate.serve(issue=True, cert_dir=folder, issue_lifetime="10s")
    for name, data in (theirs := ca.issue()).files().items():
        (folder / name).write_bytes(data)
    proxy.wait_log("degraded", "issued by CN=test root")
    proxy.wait_until(lambda: proxy.site()["certificate"]["served"]["fingerprint"] == theirs.fingerprint)
    assert stays(lambda: (folder / "tls.key").read_bytes() == theirs.key_pem, 1.5)


def test_a_lost_file_is_restored_and_an_emptied_folder_starts_again(hookgate, folder):
    proxy = hookgate.serve(issue=True, cert_dir=folder)
    files = files_in(folder)
    (folder / "tls.key").unlink()
    proxy.wait_log("restored what was wiped")
    assert files_in(folder) == files
    shutil.rmtree(folder)
    proxy.wait_metric("certificate_loads_total", 2)
    assert served(proxy, folder) and files_in(folder)["ca.crt"] != files["ca.crt"]


@pytest.mark.parametrize("copy", ["-a", "-rL"])
def test_a_copy_of_the_folder_goes_on_with_the_same_ca(hookgate, folder, tmp_path, copy):
    assert hookgate.serve(issue=True, cert_dir=folder).stop() == 0
    subprocess.run(["cp", copy, folder, tmp_path / "copy"], check=True)
    proxy = hookgate.serve(issue=True, cert_dir=tmp_path / "copy", name="new.example")
    assert served(proxy, folder, "new.example")
    assert len(os.listdir(tmp_path / "copy")) == len(os.listdir(folder))


def test_a_stored_record_of_version_1_is_taken_up(hookgate, folder):
    """The sample has a CA in each role. They last until 2116, and its leaf is for another name."""
    folder.mkdir(parents=True)
    shutil.copy(SAMPLE, folder / "issuer.json")
    stored = json.loads(SAMPLE.read_text())["authorities"]
    proxy = hookgate.serve(issue=True, cert_dir=folder, name="localhost")
    assert json.loads((folder / "issuer.json").read_text())["authorities"] == stored
    assert "a new CA takes over at" in str(proxy.site()["warnings"])
    [current] = [each["certificate"] for each in stored if each["role"] == "current"]
    trust = ssl.create_default_context(cadata=current)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The sample's CAs name no key usage.
    assert proxy.served(trust, name="localhost")


def test_a_kill_at_any_moment_leaves_a_folder_that_serves(hookgate, folder):
    for number in range(6):
        before = set(folder.glob("..hookgate-*"))
        proxy = hookgate.spawn(issue=True, cert_dir=folder, name=f"name-{number}.example")
        # With no pause, so that the kill comes in the middle of the write.
        while proxy.running and set(folder.glob("..hookgate-*")) <= before:
            pass
        assert proxy.stop(signal.SIGKILL) == -signal.SIGKILL
    proxy = hookgate.serve(issue=True, cert_dir=folder, name="localhost")
    assert served(proxy, folder)
    # The new files are served as soon as they are swapped in, and the leftovers go after that.
    proxy.wait_until(lambda: len(list(folder.glob("..hookgate-*"))) == 1)


def test_a_folder_that_cannot_be_written_is_explained(hookgate, folder):
    folder.parent.write_text("a file")
    proxy = hookgate.start(issue=True, cert_dir=folder)
    proxy.wait_unready(f"issuer: {folder}: cannot write to the folder")
    folder.parent.unlink()
    proxy.wait_ready()


def test_check_writes_nothing(folder):
    result = run("check", issue=True, cert_dir=folder)
    assert result.returncode == 0 and "check writes nothing" in result.stdout
    assert not folder.parent.exists()


@pytest.mark.parametrize("words, complaint", [
    ("--issue --cert a.pem", "no place to keep"),
    ("--cert-dir a --issue-lifetime 1d", "does not issue"),
    ("--issue --cert-dir a --issue-lifetime 900d", "from 10s to 824d"),
    ("--issue --cert-dir a --webhook-config validating/a", "replicas cannot share"),
    ("--issue --cert-secret a/b", "which names"),
    ("--cert-dir a --cert-export b", "no Secret to copy"),
    ("--cert-dir a --cert-secret a/b", "already names"),
    ("--cert-secret b", "write NAMESPACE/b"),
    ("--cert-secret a/b/c", "not the name of a Secret"),
    ("--cert-secret a/b?x", "not the name of a Kubernetes object"),
    ("--cert-secret a/b --key-passphrase-file c", "not encrypted")])
def test_options_that_do_not_go_together(tmp_path, words, complaint):
    result = run("check", *words.split(), kube_api="https://127.0.0.1:1", kube_credentials=tmp_path)
    assert result.returncode == 2 and complaint in result.stderr
