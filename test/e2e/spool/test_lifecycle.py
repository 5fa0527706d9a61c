"""The spool across reloads, upgrades, stops and second processes."""

import signal

import pytest

from harness.backend import Backend, Pause
from harness.callers import KIB, Http1
from harness.load import Load
from harness.proxy import run
from harness.sites import SettingsFile
from harness.spool import store, wait_bodies
from harness.upgrades import Service
from harness.waiting import stays
from harness.wire import HOST


@pytest.fixture
def settings(tmp_path):
    return SettingsFile(tmp_path)


@pytest.fixture
def site(certs, spool, backend):
    """The settings of a site whose receiver is away."""
    backend.stop()
    return {"cert_dir": certs.path, "spool": spool.path, "no_route_check": True}


def test_a_reload_gives_the_deliveries_to_the_new_backend(hookgate, settings, site, backend, own):
    proxy = hookgate.serve(config=settings.write(**site, path=[{"prefix": "/ci", "backend": backend.url}]))
    store(proxy, b"1", b"2", target="/ci/validate?a")
    other = own(Backend()).start()
    settings.reload(proxy, **site, path=[{"prefix": "/ci", "backend": other.url, "strip_prefix": True}])
    wait_bodies(other, b"1", b"2")
    assert (other.calls[0].target, other.calls[0].get("X-Forwarded-Prefix")) == ("/validate?a", "/ci")


def test_a_reload_may_name_a_backend_that_is_not_up_yet(hookgate, settings, site, backend, own):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.start().url))
    other = own(Backend())
    settings.reload(proxy, **site, backend=other.url)
    store(proxy, b"1")
    wait_bodies(other.start(), b"1")


def test_deliveries_follow_their_targets_when_paths_and_names_change(hookgate, settings, site, backend,
                                                                     spool):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.url))
    for target in ["/a/1", "/ab", "/a?2", "/a"]:
        store(proxy, target.encode(), target=target)
    settings.reload(proxy, **site, name=HOST, path=[{"prefix": "/a", "backend": backend.url}])
    backend.start(routes=["/a/1", "/ab", "/a"])
    wait_bodies(backend, b"/a/1", b"/a?2", b"/a")
    [parked] = spool.wait_states("parked")
    assert (parked["target"], parked["cause"]) == ("/ab", "unrouted")
    proxy.wait_metric("spool_parked", 1, prefix="none")


def test_a_new_prefix_takes_its_share_of_a_long_queue_in_order(hookgate, settings, site, backend, own):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.url))
    connection, bodies = proxy.connect(), [b"%d" % number for number in range(250)]
    for body in bodies:
        store(connection, b"stays", target="/validate")
        store(connection, body, target="/a/x")
    other = own(Backend()).start(["/a/x"])
    settings.reload(proxy, **site, backend=backend.url, path=[{"prefix": "/a", "backend": other.url}])
    wait_bodies(other, *bodies)
    proxy.wait_metric("spool_waiting", 250)


def test_a_path_that_gives_up_its_spool_hands_no_delivery_to_another(hookgate, settings, site, backend,
                                                                     spool):
    path = {"prefix": "/a", "backend": "http://127.0.0.1:1"}
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.start(["/a"]).url, path=[path]))
    store(proxy, b"1", target="/a")
    settings.reload(proxy, **site, backend=backend.url, path=[{**path, "spool": "none"}])
    assert spool.wait_states("parked")[0]["cause"] == "unrouted" and not backend.calls


def test_what_waits_only_after_a_reload_goes_to_the_new_path(hookgate, settings, site, backend, spool, own):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.url))
    store(proxy, b"retried", target="/a")
    spool.execute("UPDATE deliveries SET state = 'parked'")
    unfinished = Http1(proxy).begin(target="/a", length=100 * KIB).send(b"x" * 99 * KIB)
    proxy.wait_until(lambda: proxy.metric("spool_bytes") > 100 * KIB)
    other = own(Backend()).start(["/a"])
    settings.reload(proxy, **site, backend=backend.url, path=[{"prefix": "/a", "backend": other.url}])
    spool.json("retry", 1)
    wait_bodies(other, b"retried")
    assert unfinished.send(b"x" * KIB).reply().status == 202
    wait_bodies(other, b"retried", b"x" * 100 * KIB)


def test_a_site_with_no_name_becomes_none_of_several(hookgate, settings, site, backend, spool):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.url))
    store(proxy, b"1")
    settings.reload(proxy,
                    site=[{**site, "name": name, "backend": backend.url} for name in ["localhost", HOST]])
    assert spool.wait_states("parked")[0]["cause"] == "unrouted"


def test_another_site_gets_the_deliveries_only_when_told_to(hookgate, settings, site, backend, spool, ca,
                                                            certs):
    certs.swap_symlink(ca.issue(names=[HOST, "other.example"]))
    proxy = hookgate.serve(config=settings.write(**site, name=HOST, backend=backend.url))
    store(proxy, b"1")
    settings.reload(proxy, **site, name="other.example", backend=backend.url)
    backend.start()
    assert spool.wait_states("parked")[0]["cause"] == "unrouted" and not backend.calls
    assert "no site named typo" in spool.run("retry", 1, "--site", "typo").stderr
    spool.json("retry", 1, "--site", "other.example")
    wait_bodies(backend, b"1")


def test_a_spool_that_leaves_the_settings_keeps_its_deliveries(hookgate, settings, site, backend):
    proxy = hookgate.serve(config=settings.write(**site, backend=backend.url))
    store(proxy, b"1")
    settings.reload(proxy, **{**site, "spool": None}, backend=backend.url)
    proxy.wait_log("still holds deliveries", "deliveries=1")
    settings.reload(proxy, **site, backend=backend.start().url)
    wait_bodies(backend, b"1")


def test_one_receivers_outage_does_not_touch_another_path(hookgate, settings, site, backend, own):
    other = own(Backend()).start(routes=["/b"])
    proxy = hookgate.serve(config=settings.write(**site, path=[
        {"prefix": "/a", "backend": backend.url}, {"prefix": "/b", "backend": other.url}]))
    store(proxy, b"1", target="/a")
    assert proxy.call(target="/b").status == 200


def test_a_path_can_do_without_its_sites_spool(hookgate, settings, site, backend, spool):
    proxy = hookgate.start(config=settings.write(**site, path=[
        {"prefix": "/a", "backend": backend.url}, {"prefix": "/b", "backend": backend.url, "spool": "none"}]))
    proxy.wait_until(lambda: not proxy.refuses())
    assert [proxy.call(target=target).status for target in ["/a", "/b"]] == [202, 503]


def test_a_second_process_on_the_folder_is_an_error(outage, hookgate, settings, site, backend, spool,
                                                    tmp_path):
    first = outage()
    (tmp_path / "link").symlink_to(spool.path)
    second = hookgate.spawn(spool=tmp_path / "link")
    assert second.wait_exit() == 1 and second.lines("another hookgate is using this spool")

    third = hookgate.start(config=settings.write(**{**site, "spool": None}, backend=backend.url))
    settings.reload(third, result="refused", **site, backend=backend.url)
    assert third.wait_log("settings refused", "another hookgate is using this spool")
    store(first, b"event")


@pytest.mark.workers
def test_upgrades_in_place_keep_each_callers_order(hookgate, backend, spool, tmp_path):
    backend.stop()
    service = Service(hookgate, tmp_path, spool=spool.path)
    proxy = service.proxy.wait_ready()
    with Load.on(proxy, callers=1, accept=lambda reply, body: reply.status in (200, 202)) as load:
        replaced = [service.upgrade() for _ in range(3)]
        load.advance()
        backend.start()
        replaced += [service.upgrade() for _ in range(5)]
    spool.wait_states()
    assert not load.failures
    wait_bodies(backend, *[outcome.body for outcome in load.outcomes])
    for pid in replaced:
        service.wait_gone(pid)


def test_the_new_process_waits_for_the_old_ones_delivery(hookgate, backend, spool, tmp_path):
    backend.stop()
    service = Service(hookgate, tmp_path, spool=spool.path)
    store(service.proxy.wait_ready(), b"1", b"2")
    backend.start(routes=()).route("/validate", pause := Pause())
    wait_bodies(backend, b"1")
    old = service.upgrade()
    store(service.proxy, b"3")
    assert stays(lambda: len(backend.calls) == 1, 0.5)
    assert hookgate.spawn(spool=spool.path).wait_exit() == 1
    pause.release()
    wait_bodies(backend, b"1", b"2", b"3")
    service.wait_gone(old)
    spool.wait_states()


def test_no_call_overtakes_one_that_the_old_process_has_stored(hookgate, backend, spool, tmp_path):
    backend.stop()
    service = Service(hookgate, tmp_path, spool=spool.path)
    unfinished = Http1(service.proxy.wait_ready()).begin(length=100 * KIB).send(b"1" * 99 * KIB)
    service.proxy.wait_until(lambda: service.proxy.metric("spool_bytes") > 100 * KIB)
    backend.start()
    service.upgrade()
    assert unfinished.send(b"1" * KIB).reply().status == 202
    assert service.proxy.call(body=b"2").status in (200, 202)
    wait_bodies(backend, b"1" * 100 * KIB, b"2")


def test_a_stop_waits_for_the_delivery_in_flight_and_starts_no_other(outage, hookgate, backend, spool):
    proxy = outage()
    store(proxy, b"1", b"2")
    backend.start(routes=()).route("/validate", pause := Pause())
    wait_bodies(backend, b"1")
    proxy.signal(signal.SIGINT)
    assert stays(lambda: proxy.running, 0.3)
    pause.release()
    assert proxy.wait_exit() == 0
    assert [entry["state"] for entry in spool.list()] == ["waiting"]
    hookgate.serve(spool=spool.path)
    wait_bodies(backend, b"1", b"2")


def test_a_delivery_in_flight_at_a_kill_is_parked(outage, hookgate, backend, spool):
    proxy = outage()
    store(proxy, b"1", b"2")
    backend.start(routes=()).route("/validate", Pause())
    wait_bodies(backend, b"1")
    proxy.stop(signal.SIGKILL)
    backend.route()
    hookgate.serve(spool=spool.path)
    assert spool.wait_states("parked")[0]["cause"] == "interrupted"
    wait_bodies(backend, b"1", b"2")


@pytest.mark.parametrize("options, words", [
    ({"admission": True}, "needs an admission webhook's own reply"),
    ({"webhook_config": "validating/a", "kube_api": "https://127.0.0.1:1"},
     "needs an admission webhook's own reply"),
    ({"passthrough": True, "cert_dir": None, "backend": "https://127.0.0.1:1"},
     "cannot read what callers send"),
    ({"spool": None, "spool_max_age": "1h"}, "there is no spool to limit"),
], ids=["admission", "webhook-config", "passthrough", "a limit alone"])
def test_settings_that_cannot_work_are_refused(hookgate, spool, options, words):
    result = run(**{**hookgate.site, "spool": spool.path, **options})
    assert result.returncode == 2 and "--spool" in result.stderr and words in result.stderr
    assert not spool.path.exists()
