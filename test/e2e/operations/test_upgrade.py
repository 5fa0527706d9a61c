"""SIGUSR2 hands both ports to the binary that is now on disk."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.backend import Backend, Pause
from harness.callers import Http1
from harness.files import replace_file
from harness.http2 import Http2
from harness.load import Load
from harness.notify import Manager
from harness.ports import free_port
from harness.proxy import BINARY
from harness.sites import SettingsFile
from harness.upgrades import Service
from harness.waiting import stays


@pytest.fixture
def start(hookgate, tmp_path):
    return lambda **options: Service(hookgate, tmp_path, **options)


@pytest.fixture
def settings(tmp_path):
    return SettingsFile(tmp_path)


def test_fifty_upgrades_under_load_with_a_slow_call_in_flight(start, backend):
    service = start()
    proxy = service.proxy.wait_ready()
    backend.route("/slow", slow := Pause())
    with ThreadPoolExecutor() as pool:
        callers = [Http1(proxy), Http2(proxy)]
        for caller in callers:
            caller.wire.socket.settimeout(None)
        slow_calls = [pool.submit(caller.call, target="/slow", body=b"slow") for caller in callers]
        try:
            proxy.wait_until(lambda: len(backend.calls) == 2)
            with Load.on(proxy, pause=0.01) as http1, Load(lambda: Http2(proxy), pause=0.01) as http2, \
                    Load(lambda: wire.connect(proxy.probe_port), callers=1, pause=0.01,
                         send=lambda connection, _: connection.call("GET", "/readyz"),
                         accept=lambda reply, _: reply.status == 200) as probes:
                replaced = [service.upgrade() for _ in range(50)]
                http1.advance()
                http2.advance()
            assert not any(call.done() for call in slow_calls)
        finally:
            slow.release()
        assert [call.result().body for call in slow_calls] == [b"slow"] * 2
    assert http1.failures + http2.failures + probes.failures == []
    assert len(backend.calls) == len(http1.outcomes) + len(http2.outcomes) + 2
    for caller in callers:
        caller.close()
    for pid in replaced:
        service.wait_gone(pid)


@pytest.mark.workers
def test_the_new_process_reads_the_settings_afresh(start, hookgate, settings, own):
    service = start(config=settings.write(**hookgate.site))
    service.proxy.wait_ready()
    other = own(Backend()).start()
    settings.write(**{**hookgate.site, "backend": other.url, "workers": 2})
    service.wait_gone(service.upgrade())
    assert service.proxy.call().status == 200 and len(other.calls) == 1
    assert service.proxy.lines("starting", "workers=2")


def test_the_old_process_serves_on_and_says_why(start, hookgate, settings, backend):
    service = start(config=settings.write(**hookgate.site))
    proxy = service.proxy.wait_ready()
    with Load.on(proxy, pause=0.01) as load:
        settings.write("hodl = 1")
        service.fail_to_upgrade("refuses its settings", "hookgate.toml:1")

        settings.write(**hookgate.site)
        service.binary.unlink()
        service.fail_to_upgrade("cannot run it")
        replace_file(service.binary, "#!/bin/sh\nexit 7\n").chmod(0o755)
        service.fail_to_upgrade("exited with 7")

        service.binary.unlink()
        service.binary.symlink_to(BINARY)
        service.upgrade()
        load.advance()
    assert load.failures == [] and proxy.metric("upgrade_failed") == 0


def test_a_new_process_that_does_not_become_ready_is_ended(start, hookgate, settings, backend):
    """One of its paths is ready, and its site has another name."""
    site = {**hookgate.site, "path": [{"prefix": "/other", "backend": backend.url, "no_route_check": True}]}
    service = start(config=settings.write(**site))
    service.proxy.wait_ready()
    absent = f"http://127.0.0.1:{free_port()}"
    settings.write(**{**site, "name": wire.HOST, "backend": absent})
    service.fail_to_upgrade("was not ready within 20s", absent)
    assert service.proxy.call().status == 200
    service.proxy.wait_log(f"ended with -{signal.SIGKILL:d}")


def test_a_shut_gate_stays_shut_and_opens_later(start, certs, ca):
    certs.remove()
    service = start()
    service.wait_gone(service.upgrade())
    assert stays(service.proxy.refuses, 0.3)
    certs.swap_symlink(ca.issue())
    assert service.proxy.wait_ready().call().status == 200


def test_the_new_process_can_shut_the_port_while_the_old_one_drains(start, backend):
    service = start(hold="0s")
    proxy = service.proxy.wait_ready()
    backend.route("/slow", slow := Pause())
    call = proxy.connect().send(wire.request(target="/slow", body=b"slow"))
    proxy.wait_until(lambda: backend.calls)
    service.upgrade()
    backend.close_port()
    proxy.wait_until(proxy.refuses)
    slow.release()
    assert call.read_reply().body == b"slow"


def test_a_held_call_keeps_its_hold_in_the_old_process(start, backend):
    service = start(hold="20s")
    proxy = service.proxy.wait_ready()
    connection = proxy.connect()
    service.upgrade()
    backend.stop()
    connection.send(wire.request(body=b"held"))
    assert stays(lambda: not backend.calls, 1.2)
    backend.start()
    assert connection.read_reply().body == b"held"


def test_systemd_is_told_of_the_new_process_even_through_a_full_queue(start, tmp_path, own):
    manager = own(Manager(f"{tmp_path}/n"))
    service = start(popen={"env": manager.environment})
    manager.hear("READY=1")
    manager.fill_queue()
    old = service.upgrade()
    heard = manager.hear(f"MAINPID={service.pid}")
    service.wait_gone(old)
    heard += manager.hear("WATCHDOG=1") + manager.hear("WATCHDOG=1")
    assert "STOPPING=1" not in heard
