"""Several event loops behind one gate."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.backend import Backend, Pause
from harness.callers import KIB, Http1, assert_invites_retry, assert_serves, hits
from harness.files import replace_file
from harness.http2 import Http2
from harness.load import Load
from harness.ports import free_port
from harness.proxy import run, toml
from harness.stalls import STALLS
from harness.waiting import stays, wait_until

pytestmark = pytest.mark.workers
WORKERS = 3


@contextlib.contextmanager
def loaded(proxy):
    """Keeps both protocols busy, and expects no call to fail. Gives a way to wait for more calls."""
    with Load.on(proxy) as first, Load(lambda: Http2(proxy)) as second:
        def advance():
            first.advance(12)
            second.advance(12)
            assert proxy.metric("calls_total", code=200) > 0 and proxy.status()

        advance()
        yield advance
        advance()
    assert first.failures + second.failures == []


def loops(proxy):
    tasks = f"/proc/{proxy.pid}/task"
    return [open(f"{tasks}/{task}/comm").read() for task in os.listdir(tasks)].count("worker\n")


def test_each_worker_serves(hookgate, backend):
    """A worker has one backend connection here, so calls arrive together only through different ones."""
    proxy = hookgate.serve(workers=WORKERS, max_backend_connections=1)
    backend.route(handler=(pause := Pause()))
    streams = [Http2(proxy).post() for _ in range(2 * WORKERS)]
    wait_until(lambda: len(backend.calls) == WORKERS)
    pause.release()
    assert [stream.reply().status for stream in streams] == [200] * 2 * WORKERS
    proxy.wait_metric("calls_total", 2 * WORKERS)
    assert loops(proxy) == WORKERS


def test_auto_follows_the_affinity_mask(hookgate):
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    assert loops(hookgate.serve(workers="auto", wrapper=one_cpu)) == 1


def test_one_gate_closes_and_opens_for_all(hookgate, backend):
    proxy = hookgate.serve(workers=WORKERS, hold="0s")
    for _ in range(2):
        connections = [caller(proxy) for caller in (Http1, Http2) * WORKERS]
        backend.stop()
        proxy.wait_until(proxy.refuses)
        for connection in connections:
            assert_invites_retry(connection.call())
        backend.start()
        proxy.wait_ready()
        assert [proxy.call().status for _ in range(WORKERS)] == [200] * WORKERS


def test_rotation_under_load(hookgate, certs, ca):
    proxy = hookgate.serve(workers=WORKERS, access_log=True)
    with loaded(proxy) as advance:
        for _ in range(3):
            certs.swap_symlink(renewed := ca.issue())
            proxy.wait_served(renewed)
            advance()
            assert {proxy.served() for _ in range(WORKERS)} == {renewed.fingerprint}


def test_backend_loss_under_load(hookgate, backend):
    proxy = hookgate.serve(workers=WORKERS, hold="60s")
    with loaded(proxy):
        backend.close_port()
        proxy.wait_unready("backend")
        backend.stop_gracefully()
        proxy.wait_metric("held_calls", 8)
        backend.start()
        proxy.wait_ready()
        del backend.routes["/validate"]
        proxy.wait_metric("held_calls", 8)
        backend.route()


def test_reload_under_load_to_a_tls_backend_and_back(hookgate, backend, certs, ca, own, tmp_path):
    secure = own(Backend(tls=ca.issue().server_context())).start()
    site = {"cert_dir": certs.path, "route": "/validate", "route_method": "OPTIONS"}
    plain = toml(**site, backend=backend.url)
    path = replace_file(tmp_path / "hookgate.toml", plain)
    changed = toml(**site, backend=secure.url, backend_ca=ca.save(tmp_path / "ca.crt"), max_streams=7,
                   log_format="json", access_log=True, idle_timeout="1m")
    proxy = hookgate.serve(config=path, workers=WORKERS)
    with loaded(proxy) as advance:
        for count, (text, target) in enumerate([(changed, secure), (plain, backend), (changed, secure)], 1):
            replace_file(path, text)
            proxy.signal(signal.SIGHUP)
            proxy.wait_metric("settings_reloads_total", count, result="applied")
            target.calls.clear()
            advance()
            assert target.calls


def test_drain_under_load(hookgate, backend):
    proxy = hookgate.serve(workers=WORKERS, drain_delay="60s")
    backend.route("/slow", pause := Pause())
    callers = [caller(proxy) for caller in (Http1, Http2) * WORKERS]
    streams = [each.begin(target="/slow", length=1).send(b"x").end() for each in callers]
    with loaded(proxy):
        proxy.signal(signal.SIGTERM)
        proxy.wait_unready("stopping")
    proxy.signal(signal.SIGINT)
    proxy.wait_until(proxy.refuses)
    pause.release()
    for caller, stream in zip(callers, streams):
        assert (stream.reply().body, caller.close()) == (b"x", None)
    assert proxy.wait_exit() == 0
    assert proxy.lines("drain-timeout") == []


def test_the_budget_is_shared(hookgate, backend):
    proxy = hookgate.serve(workers=WORKERS, max_buffer_memory="1MiB", hold="60s")
    backend.stop()
    held = Http1(proxy).begin().send(bytes(900 * KIB)).end()
    proxy.wait_metric("held_calls", 1)
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(lambda: Http1(proxy).begin().send(bytes(200 * KIB)).end().reply())
                   for _ in range(WORKERS)]
        proxy.wait_until(lambda: hits(proxy, "max-buffer-memory") >= WORKERS)
        # The reserve, the shared eighth, and one read for each caller that was stopped.
        assert proxy.metric("buffered_bytes") < (1024 + 128 + WORKERS * 64) * KIB
        backend.start()
        assert held.reply().status == 200
    assert [call.result().status for call in waiting] == [200] * WORKERS


def test_a_stalled_body_gives_up_its_share_to_another_worker(hookgate):
    proxy = hookgate.serve(workers=WORKERS, max_buffer_memory="1MiB", body_timeout="1h")
    stalled = Http1(proxy).begin().send(bytes(900 * KIB))
    proxy.wait_until(lambda: proxy.metric("buffered_bytes") > 900 * KIB)
    assert stays(lambda: proxy.metric("buffered_bytes") > 900 * KIB, 1.0), "nobody needs it yet"
    assert Http1(proxy).begin().send(bytes(200 * KIB)).end().reply().status == 200
    assert stalled.reply().status == 408


def test_stalled_callers_on_one_worker_make_room_for_all(hookgate, own):
    proxy = hookgate.serve(workers=WORKERS, max_connections=6, head_timeout="1h")
    for count in range(1, 7):
        own(STALLS["silence"](proxy))
        for _ in range(WORKERS - 1 if count < 6 else 0):
            assert proxy.call().status == 200
            proxy.wait_metric("connections", count)
    for _ in range(WORKERS):
        assert_serves(proxy)


def test_a_second_hookgate_cannot_share_the_port(hookgate):
    first = hookgate.serve(workers=WORKERS)
    free = {option: f"127.0.0.1:{free_port()}" for option in ("listen", "probe_listen")}
    for option, taken in [("listen", f"127.0.0.1:{first.port}"), ("probe_listen", first.probe_address)]:
        result = run(**hookgate.site, **{**free, option: taken}, workers=WORKERS)
        assert result.returncode == 1
        assert f"{taken}: cannot listen: address already in use" in result.stderr.lower()
    assert_serves(first)


def test_of_two_that_wait_for_one_port_only_one_gets_it(hookgate, backend):
    backend.stop()
    port = free_port()
    pair = [hookgate.start(workers=WORKERS, port=port) for _ in range(2)]
    backend.start()
    loser, = wait_until(lambda: [each for each in pair if each.lines("cannot listen")])
    loser.wait_unready("listener", port)
    winner, = (each for each in pair if each is not loser)
    assert_serves(winner.wait_ready())
