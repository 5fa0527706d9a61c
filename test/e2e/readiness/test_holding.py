"""How long a call waits for a lost backend, and that no restart lets a 404 pass."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wire
from harness.backend import Backend
from harness.callers import assert_invites_retry
from harness.isolation import ran_in_own_network
from harness.process import program
from harness.sites import SettingsFile
from harness.waiting import stays, wait_until


def test_a_call_gets_its_whole_hold_though_the_port_closes_meanwhile(hookgate, backend):
    proxy = hookgate.serve(hold="4s")
    caller = proxy.connect()
    backend.stop()
    proxy.wait_unready("refused")
    assert stays(lambda: not proxy.refuses(), 3)
    caller.send(wire.request(body=b"late"))
    proxy.wait_until(proxy.refuses)
    backend.start()
    assert caller.read_reply().body == b"late"


def test_a_hold_is_cut_short_to_fit_the_api_servers_timeout(hookgate, backend):
    proxy = hookgate.serve(hold="1h")
    backend.stop()
    patient = proxy.connect().send(wire.request(body=b"patient"))
    began = time.monotonic()
    assert_invites_retry(proxy.call(target="/validate?timeout=2s"))
    assert time.monotonic() - began > 0.45
    backend.start()
    assert patient.read_reply().body == b"patient"


def test_a_run_of_the_applications_404s_costs_one_check_each_and_no_hold(proxy, backend):
    backend.route(handler=wire.reply(404, b"no such order"))
    caller, checks = proxy.connect(), len(backend.checks)
    assert {caller.call().body for _ in range(100)} == {b"no such order"}
    assert (len(backend.calls), len(backend.checks) - checks) == (100, 100)
    assert proxy.metric("hold_duration_seconds_count") == 0


def restart_with_late_route(backend, path, caller, seed, restarts):
    """Calls from the moment that the backend listens. Gives what was sent, and the status of each reply."""
    generator, statuses = random.Random(seed), {}

    def answer(call, connection):
        # With no connection kept, nothing but the listening socket tells of the next restart.
        return wire.reply(200, call.body, {"Connection": "close"} if seed % 2 else {})

    for _ in range(restarts):
        backend.stop()
        backend.start(routes=[])
        registration = threading.Timer(generator.uniform(0.001, 0.060), backend.route, [path, answer])
        registration.start()
        for _ in range(3):
            body = b"%d" % len(statuses)
            statuses[body] = caller.call(target=path, body=body).status
        registration.join()
    return statuses


def test_no_404_passes_in_1000_restarts_whose_routes_come_late(hookgate, certs, own, tmp_path,
                                                               tmp_path_factory):
    sockets = tmp_path_factory.mktemp("unix")
    backends = {f"/{number}": own(Backend(unix=sockets / str(number) if number < 2 else None))
                for number in range(10)}
    for path, backend in backends.items():
        backend.start([path])
    proxy = hookgate.serve(config=SettingsFile(tmp_path).write(
        cert_dir=certs.path, route_method="OPTIONS", hold="1m",
        path=[{"prefix": path, "route": path, "backend": backend.url} for path, backend in backends.items()]))

    with ThreadPoolExecutor(len(backends)) as pool:
        runs = [pool.submit(restart_with_late_route, backend, path, proxy.connect(), seed, 100)
                for seed, (path, backend) in enumerate(backends.items())]
    for run, backend in zip(runs, backends.values()):
        assert set(run.result().values()) == {200}
        assert ([call.body for call in backend.calls], backend.strays) == (list(run.result()), [])


def test_on_another_host_a_restart_shows_in_the_connections_that_it_ends(request, tmp_path, hookgate, own):
    if ran_in_own_network(request, tmp_path, f"{program('ip')} address add 192.0.2.1/32 dev lo"):
        return
    backend = own(Backend(host="192.0.2.1")).start()
    proxy = hookgate.serve(backend=backend.url, hold="1m")
    caller = proxy.connect()
    for _ in range(10):
        assert [caller.call().status for _ in range(3)] == [200] * 3
        backend.stop()
        backend.start(routes=[])
        checks = len(backend.checks)
        caller.send(wire.request())
        wait_until(lambda: len(backend.checks) > checks)
        backend.route()
        assert caller.read_reply().status == 200
    assert len(backend.calls) == 40


def test_a_restart_that_keeps_the_listening_socket_shows_in_the_connections_that_it_ends(hookgate, backend):
    caller = hookgate.serve(hold="1m").connect()
    for _ in range(10):
        assert [caller.call().status for _ in range(3)] == [200] * 3
        backend.routes.clear()
        checks = len(backend.checks)
        backend.end_connections()
        wait_until(lambda: len(backend.checks) > checks)
        caller.send(wire.request())
        backend.route()
        assert caller.read_reply().status == 200
    assert backend.strays == []
