"""The files in conf, run with only their folders and addresses moved to the test's own."""

import ssl
from pathlib import Path

import pytest

from harness import haproxy, wire
from harness.backend import Backend
from harness.files import CertFolder, replace_file
from harness.pki import Authority
from harness.proxy import run

CONF = Path(__file__).parents[3] / "conf"


def moved(name, folder, places):
    text = (CONF / name).read_text()
    for old, new in places.items():
        assert old in text
        text = text.replace(old, str(new))
    return replace_file(folder / name, text)


def test_one_site(hookgate, backend, tmp_path, certs):
    backend.route("/webhook")
    config = moved("hookgate.toml", tmp_path, {
        "/etc/hookgate/tls": certs.path, "http://127.0.0.1:8080": backend.url})
    assert hookgate.serve(config=config).call(target="/webhook", body=b"event").body == b"event"


def test_certbot_through_two_renewals(hookgate, backend, tmp_path, ca):
    name, issuer = "hooks.example.com", Authority("intermediate", ca)
    live, archive = tmp_path / "live" / name, CertFolder(tmp_path / "archive" / name)
    live.mkdir(parents=True)

    def renew(number):
        """Numbered files in archive/. Each link in live/ is removed, and then made again."""
        identity = issuer.issue(names=[name])
        files = {"cert": identity.pem, "privkey": identity.key_pem, "chain": issuer.pem,
                 "fullchain": identity.chain_pem}
        archive.rename({f"{stem}{number}.pem": data for stem, data in files.items()})
        for stem in files:
            (live / f"{stem}.pem").unlink(missing_ok=True)
            (live / f"{stem}.pem").symlink_to(f"../../archive/{name}/{stem}{number}.pem")
        return identity

    backend.route("/webhook")
    renew(1)
    proxy = hookgate.serve(config=moved("certbot.toml", tmp_path, {
        "/etc/letsencrypt": tmp_path, "http://127.0.0.1:8080": backend.url}))
    for number in [2, 3]:
        proxy.wait_served(renew(number), name=name)
    connection = proxy.connect(name=name)
    assert connection.call(target="/webhook", host=name).status == 200
    assert connection.call(target="/validate", host=name).status == 404


def test_ingress_behind_haproxy(hookgate, tmp_path, ca, own):
    internal = Authority("internal")
    internal.save(tmp_path / "internal-ca.crt")
    for name in ["hooks.example.com", "pay.example.com", "alerts.example.com"]:
        CertFolder(tmp_path / "tls" / name).rename(ca.issue(names=[name]))
    github = own(Backend()).start(["/github/push", "/github/release", "/github/admin"])
    gitlab = own(Backend(unix=tmp_path / "s")).start(["/gitlab/events"])
    billing = own(Backend(tls=internal.issue().server_context())).start(["/callback"])
    alerts = own(Backend()).start(["/healthz", "/alerts"])
    config = moved("ingress.toml", tmp_path, {
        "/etc/hookgate": tmp_path, "10.0.0.0/24": haproxy.ADDRESS, "192.0.2.0/24": "127.0.2.0/24",
        "http://127.0.0.1:9000": github.url, "unix:/run/gitlab-receiver/http.sock": gitlab.url,
        "https://billing.internal:8443": billing.url, "http://127.0.0.1:5001": alerts.url})
    assert run("check", config=config).returncode == 0
    proxy = hookgate.serve(config=config)
    balancer = own(haproxy.Balancer(tmp_path, proxy, "send-proxy-v2")).wait_listening()

    def call(site, target, source="127.0.0.5", client=None):
        name = f"{site}.example.com"
        context = ca.client_context(client and internal.issue(names=[client]))
        with wire.connect(balancer.port, context, name, source=source) as connection:
            return connection.call(target=target, host=name).status

    assert call("hooks", "/github/push") == call("hooks", "/gitlab/events") == 200
    assert call("hooks", "/github/admin") == 404
    assert call("pay", "/callback", source="127.0.2.7") == 200
    assert call("alerts", "/alerts", client="alertmanager.internal") == 200
    for refused in [("pay", "/callback"), ("alerts", "/alerts"), ("alerts", "/alerts", None, "stranger")]:
        with pytest.raises((OSError, EOFError)):
            call(*refused)
    callers = [[each.get("X-Real-IP") for each in backend.calls]
               for backend in [github, gitlab, billing, alerts]]
    assert callers == [["127.0.0.5"], ["127.0.0.5"], ["127.0.2.7"], ["127.0.0.5"]]


def test_test_host(hookgate, backend, tmp_path):
    config = moved("test-host.toml", tmp_path,
                   {"/var/lib/hookgate": tmp_path / "state", "http://127.0.0.1:8080": backend.url})
    proxy = hookgate.serve(config=config)
    trust = ssl.create_default_context(cafile=tmp_path / "state/tls/ca.crt")
    assert proxy.connect(trust, name="hooks.test").call(host="hooks.test", body=b"event").body == b"event"


def test_spool(hookgate, backend, tmp_path, certs):
    backend.stop()
    proxy = hookgate.serve(config=moved("spool.toml", tmp_path, {
        "/etc/hookgate/tls": certs.path, "/var/lib/hookgate": tmp_path,
        "http://127.0.0.1:8080": backend.url}))
    assert [proxy.call(target=target, body=b"event").status for target in ["/webhook", "/other"]] == [202,
                                                                                                      404]
    backend.start(["/webhook"])
    proxy.wait_until(lambda: [call.body for call in backend.calls] == [b"event"])
