"""SIGHUP applies the settings file in one step."""

import signal
import socket
import ssl

import pytest

from harness import wire
from harness.backend import Backend, Pause
from harness.ports import free_port, refuses
from harness.proxy import toml
from harness.sites import SettingsFile, Site
from harness.waiting import PATIENCE, wait_until


@pytest.fixture
def sites(tmp_path, ca, own):
    return [Site(f"{label}.example.com", tmp_path, ca, own) for label in "abc"]


@pytest.fixture
def file(tmp_path):
    return SettingsFile(tmp_path)


def tables(*sites):
    return [site.options for site in sites]


def test_100_reloads_under_load_fail_no_call_though_every_tenth_is_broken(hookgate, file, sites, own):
    steady, changing, passing = sites
    spare = own(Backend()).start()
    proxy = hookgate.serve(config=file.write(site=tables(steady, changing)), workers=2)
    kept = proxy.connect(name=steady.name)
    with steady.load(proxy) as steady_load, changing.load(proxy) as changing_load:
        for turn in range(1, 101):
            changed = {**changing.options, "backend": [changing.backend, spare][turn % 2].url,
                       "hold": f"{3000 + turn}ms", "allow_from": f"127.0.0.0/{8 + turn % 8}"}
            site = [steady.options, changed, passing.options][:2 + (turn % 3 == 0)]
            text = toml(access_log=turn % 4 == 0, site=site[::-1] if turn % 5 == 0 else site)
            if turn % 10:
                file.reload(proxy, text)
            else:
                file.reload(proxy, text + ["[[site", "colour = 1", "[[site]]"][turn % 3], "refused")
            assert proxy.ready()
            changing_load.advance(2)

    assert steady_load.failures == changing_load.failures == []
    assert sorted(call.body for call in changing.backend.calls + spare.calls) == sorted(
        outcome.body for outcome in changing_load.outcomes)
    assert changing.backend.calls and spare.calls and steady_load.outcomes
    assert not steady.call(kept).closes
    assert proxy.metric("certificate_loads_total", site=steady.name) == 1
    assert proxy.lines("port closed") == proxy.lines("warning not ready") == []


def test_a_wrong_file_is_reported_and_changes_nothing(hookgate, file, sites):
    first, second, _ = sites
    proxy = hookgate.serve(config=file.write(site=tables(first)))
    moved = {**first.options, "backend": second.backend.url}
    file.reload(proxy, result="refused", site=[moved, {**second.options, "hold": "soon"}])

    proxy.wait_log("settings refused", f"{file.path}:15", "hold")
    assert f"{file.path}:15" in proxy.status()["warnings"][0]
    file.path.unlink()
    proxy.signal(signal.SIGHUP)
    proxy.wait_metric("settings_reloads_total", 2, result="refused")
    assert proxy.ready() and first.call(proxy.connect(name=first.name)).status == 200
    assert second.backend.accepted == 0

    file.reload(proxy, site=[moved])
    assert proxy.status()["warnings"] == []


def test_a_removed_site_drains(hookgate, file, sites):
    first, removed, third = sites
    proxy = hookgate.serve(config=file.write(site=tables(*sites)))
    removed.backend.route("/validate", pause := Pause())
    idle, busy = (proxy.connect(name=removed.name) for _ in range(2))
    busy.send(wire.request(body=b"in flight", host=removed.name))
    wait_until(lambda: removed.backend.calls)

    file.reload(proxy, site=tables(first, third))
    assert idle.ends()
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        proxy.connect(name=removed.name)
    pause.release()
    answer = busy.read_reply()
    assert (answer.body, answer.closes) == (b"in flight", True)
    assert removed.name not in proxy.probe("/metrics").text


def test_an_added_site_waits_for_its_own_conditions(hookgate, file, sites):
    first, added, _ = sites
    proxy = hookgate.serve(config=file.write(site=tables(first)))
    added.certs.remove()
    with first.load(proxy) as load:
        file.reload(proxy, site=tables(first, added))
        proxy.wait_unready(f"{added.name}: certificate")
        load.advance()
        added.certs.swap_symlink(added.identity)
        proxy.wait_ready().wait_served(added.identity, name=added.name)
    assert load.failures == []


def test_held_calls_outlast_a_reload(hookgate, file, sites):
    first, second, _ = sites
    first.options["hold"] = "1m"
    proxy = hookgate.serve(config=file.write(site=tables(first)))
    first.backend.stop()
    held = proxy.connect(name=first.name).send(wire.request(body=b"held", host=first.name))
    proxy.wait_metric("held_calls", 1)
    file.reload(proxy, site=[second.options, {**first.options, "only_routes": True}])
    first.backend.start()
    assert held.read_reply().body == b"held"


@pytest.mark.parametrize("shared", [False, True], ids=["own-backend", "shared-backend"])
def test_held_calls_follow_a_longer_hold_and_then_a_spare_backend(hookgate, file, sites, shared):
    site, other, spare = sites
    site.options["hold"] = "1m"
    others = [{**other.options, "backend": site.backend.url, "hold": "1m"}] if shared else []
    proxy = hookgate.serve(config=file.write(site=[site.options, *others]))
    site.backend.stop()
    proxy.wait_unready("backend")
    held = proxy.connect(name=site.name).send(wire.request(body=b"held", host=site.name))
    proxy.wait_metric("held_calls", 1)

    file.reload(proxy, site=[{**site.options, "hold": "2m"}, *others])
    assert proxy.site()["state"] == "holding" and proxy.lines("port closed") == []
    file.reload(proxy, site=[{**site.options, "backend": spare.backend.url}, *others])
    assert held.read_reply().body == b"held" and len(spare.backend.calls) == 1
    proxy.wait_metric("held_calls", 0)


def test_a_changed_site_keeps_its_good_certificate_over_bad_files(hookgate, file, sites, ca, tmp_path):
    site = sites[0]
    proxy = hookgate.serve(config=file.write(site=tables(site)))
    site.certs.swap_symlink({**site.identity.files(), "tls.key": ca.issue().key_pem})
    proxy.wait_metric("certificate_differs_on_disk", 1)

    file.reload(proxy, site=[{**site.options, "ca": ca.save(tmp_path / "ca.crt")}])
    assert proxy.ready() and proxy.served(name=site.name) == site.identity.fingerprint
    assert proxy.metric("certificate_loads_total") == 1


@pytest.mark.parametrize("option, value", [
    ("client_ca", "typo"), ("ca", "typo"), ("cert_dir", "typo"), ("route", "/typo"),
    ("name", ["a.example.com", "typo.example.com"])])
def test_a_reload_that_would_close_a_serving_site_is_refused(hookgate, file, sites, option, value):
    site, added, _ = sites
    proxy = hookgate.serve(config=file.write(site=tables(site)))
    kept = proxy.connect(name=site.name)
    file.reload(proxy, result="refused", site=[{**site.options, option: value}, added.options])
    proxy.wait_log("settings refused", site.name, "typo")
    status = proxy.status()
    assert "typo" in status["warnings"][0] and len(status["sites"]) == 1
    assert status["ready"] and site.call(kept).status == 200


def test_a_refusal_outlasts_an_earlier_reload_that_applies_after_it(hookgate, file, sites, own):
    first, second, _ = sites
    silent = own(socket.create_server(("127.0.0.1", 0)))
    silent.settimeout(PATIENCE)
    proxy = hookgate.serve(config=file.write(site=tables(first)))
    address = f"http://127.0.0.1:{silent.getsockname()[1]}"
    file.write(site=[first.options, {**second.options, "backend": address}])
    proxy.signal(signal.SIGHUP)
    with silent.accept()[0]:
        file.reload(proxy, "[[site", "refused")
    proxy.wait_metric("settings_reloads_total", 1, result="applied")
    assert len(proxy.status()["sites"]) == 2 and str(file.path) in proxy.status()["warnings"][0]


def test_a_site_is_known_by_any_of_its_names(hookgate, file, sites, ca):
    site, other, _ = sites
    names = ["new.example.com", site.name]
    site.certs.swap_symlink(ca.issue(names=names))
    proxy = hookgate.serve(config=file.write(site=tables(site, other)))
    kept = proxy.connect(name=site.name)
    site.certs.swap_symlink({"tls.crt": b"junk", "tls.key": b""})
    proxy.wait_metric("certificate_differs_on_disk", 1)
    for each in [names, names[::-1]]:
        file.reload(proxy, site=[{**site.options, "name": each}, other.options])
        answer = site.call(kept)
        assert proxy.ready() and (answer.status, answer.closes) == (200, False)


def test_a_narrower_source_list_binds_open_connections(hookgate, file, sites):
    site = sites[0]
    proxy = hookgate.serve(config=file.write(site=tables(site)))
    connection = proxy.connect(name=site.name)
    assert site.call(connection).status == 200
    file.reload(proxy, site=[{**site.options, "allow_from": "192.0.2.0/24"}])
    proxy.wait_until(lambda: site.call(connection).status == 403)


def test_a_setting_that_needs_a_restart_says_so_and_the_rest_applies(hookgate, file, sites):
    first, second, _ = sites
    port, probe_port, *others = (free_port() for _ in range(4))

    def addresses(tls, probes):
        return {"listen": f"127.0.0.1:{tls}", "probe_listen": f"127.0.0.1:{probes}"}

    proxy = hookgate.serve(config=file.write(**addresses(port, probe_port), site=tables(first)),
                           port=port, probe_port=probe_port, listen=None, probe_listen=None)
    file.reload(proxy, **addresses(*others), workers=2, site=tables(first, second))
    for setting in ["listen", "probe-listen", "workers"]:
        proxy.wait_log("needs a restart", f"setting={setting}")
    assert len(proxy.status()["warnings"]) == 3
    assert all(map(refuses, others))
    proxy.wait_until(lambda: second.call(proxy.connect(name=first.name)).status == 421)
