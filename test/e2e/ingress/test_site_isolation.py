"""What sites share, and what one of them cannot take from the others."""

import pytest

from harness import wire
from harness.backend import Pause
from harness.proxy import run
from harness.sites import SettingsFile, Site


@pytest.fixture
def sites(tmp_path, ca, own):
    return [Site(f"{label}.example.com", tmp_path, ca, own) for label in ["broken", "healthy"]]


@pytest.fixture
def start(tmp_path, hookgate, sites):
    def serve(**options):
        tables = [{**site.options, "hold": "1m"} for site in sites]
        return hookgate.serve(config=SettingsFile(tmp_path).write(site=tables, **options))
    return serve


def send(proxy, site, body=b"event"):
    return proxy.connect(name=site.name).send(wire.request(body=body, host=site.name))


def test_a_frozen_receivers_newest_call_gives_up_its_connection(start, sites):
    broken, healthy = sites
    proxy = start(max_connections=8)
    broken.backend.route("/validate", pause := Pause())
    *older, newest = (send(proxy, broken) for _ in range(8))
    proxy.wait_until(lambda: len(broken.backend.calls) == 4)

    assert send(proxy, healthy).read_reply().status == 200
    assert newest.read_reply().status == 503
    pause.release()
    assert {each.read_reply().status for each in older} == {200}
    assert len(broken.backend.calls) == 7


def test_held_calls_give_up_their_memory_but_only_those_that_have_any(start, sites):
    broken, healthy = sites
    proxy = start(max_buffer_memory="1MiB")
    broken.backend.stop()
    proxy.wait_unready("backend")

    def upload(site, size):
        head = wire.request(body=None, fields=wire.CHUNKED, host=site.name)
        return proxy.connect(name=site.name).send(head + wire.chunk(bytes(size)) + wire.chunk(b""))

    large = upload(broken, 900_000)
    small = send(proxy, broken)
    proxy.wait_metric("held_calls", 2, site=broken.name)
    assert upload(healthy, 200_000).read_reply().status == 200
    assert large.read_reply().status == 503
    broken.backend.start()
    assert small.read_reply().status == 200


def test_sites_share_the_light_check_of_an_address(hookgate, tmp_path, ca, certs, backend):
    count = 20
    certs.swap_symlink(ca.issue(names=["*.example.com"]))
    for number in range(count):
        backend.route(f"/{number}")
    proxy = hookgate.serve(config=SettingsFile(tmp_path).write(site=[
        {"name": f"s{number}.example.com", "cert_dir": certs.path, "backend": backend.url,
         "route": f"/{number}", "route_method": "OPTIONS"} for number in range(count)]))

    def bare_connections():
        return backend.accepted - len(backend.checks)

    proxy.wait_until(lambda: bare_connections() >= 2)
    assert bare_connections() < count
    backend.stop()
    proxy.wait_until(lambda: len(proxy.status()["reasons"]) == count)


def test_a_later_site_needs_more_than_an_address(tmp_path, sites):
    first, second = (site.options for site in sites)
    result = run("check", config=SettingsFile(tmp_path).write(site=[first, {**second, "name": "127.0.0.1"}]))
    assert result.returncode == 2 and "add a host name" in result.stderr


def test_a_damaged_ca_is_a_warning(hookgate, ca, tmp_path):
    proxy = hookgate.serve(ca=(bundle := ca.save(tmp_path / "ca.crt")))
    bundle.write_bytes(ca.pem[:200])
    proxy.wait_until(lambda: str(bundle) in str(proxy.site()["warnings"]))
    assert proxy.call().status == 200
