"""A call is held where no handler can have seen it, and is never sent twice otherwise."""

import socket
import threading
import time

import pytest

from harness import wire
from harness.backend import CLOSE, Backend, BackendProcess, Pause
from harness.load import Load
from harness.waiting import PATIENCE, stays, wait_until

LONG = "60s"


@pytest.fixture(params=["tcp", "unix"])
def either_backend(request, own, tmp_path_factory):
    """What the kernel can prove about a call differs between the two."""
    unix = tmp_path_factory.mktemp("unix") / "hook.sock" if request.param == "unix" else None
    return own(Backend(unix=unix)).start()


def assert_told_to_dial_again(reply, connection):
    assert (reply.status, reply.get("Retry-After"), reply.closes) == (503, "1", True)
    assert connection.ends()


def test_calls_are_held_until_the_routes_are_back(hookgate, backend):
    proxy = hookgate.serve(hold=LONG)
    backend.stop()
    callers = {b"%d" % number: proxy.connect() for number in range(5)}
    for body, connection in callers.items():
        connection.send(wire.request(body=body))
    proxy.wait_metric("held_calls", 5)
    proxy.wait_unready(backend.url)
    assert (proxy.site()["state"], proxy.status()["listening"]) == ("holding", True)

    backend.start(routes=[])
    proxy.wait_unready("/validate", "404")
    backend.route()
    for body, connection in callers.items():
        assert connection.read_reply().body == body
    assert backend.strays == []
    assert sorted(call.body for call in backend.calls) == sorted(callers)
    proxy.wait_metric("held_calls", 0)
    assert proxy.metric("hold_duration_seconds_count") == 5


def test_large_held_call_arrives_whole(hookgate, backend):
    proxy = hookgate.serve(hold=LONG)
    backend.stop()
    body = bytes(range(256)) * 4096
    request = wire.request(body=body)
    connection = proxy.connect().send(request[:30000])
    proxy.wait_metric("held_calls", 1)
    backend.start()
    assert connection.send(request[30000:]).read_reply().body == body


def test_after_the_hold_the_port_closes_and_callers_are_told_to_dial_again(hookgate, backend):
    proxy = hookgate.serve(hold="400ms")
    held, later = proxy.connect(), proxy.connect()
    backend.stop()
    began = time.monotonic()
    assert_told_to_dial_again(held.call(), held)
    assert time.monotonic() - began > 0.3
    proxy.wait_until(proxy.refuses)
    assert_told_to_dial_again(later.call(), later)
    assert proxy.site()["backends"][0]["state"] == "down"

    backend.start()
    assert proxy.wait_ready().call().status == 200
    assert len(backend.calls) == 1


def test_loss_is_noticed_without_any_call(hookgate, backend):
    proxy = hookgate.serve(hold="0s")
    backend.stop()
    proxy.wait_unready(backend.url, "refused")
    proxy.wait_until(proxy.refuses)


def test_held_call_whose_caller_leaves_is_dropped(hookgate, backend):
    proxy = hookgate.serve(hold=LONG)
    backend.stop()
    connection = proxy.connect().send(wire.request(body=b"abandoned"))
    proxy.wait_metric("held_calls", 1)
    connection.close()
    proxy.wait_metric("calls_total", 1, code=499)
    assert proxy.metric("held_calls") == 0
    backend.start()
    proxy.wait_ready().call(body=b"wanted")
    assert [call.body for call in backend.calls] == [b"wanted"]


def test_one_slow_health_check_does_not_shut_the_gate(hookgate, backend):
    def hang_once(check, connection):
        backend.route("/health")
        connection.ends()
        return CLOSE

    backend.route("/health")
    proxy = hookgate.serve(health_path="/health", hold="0s")
    backend.route("/health", hang_once)
    before = len(backend.checks)
    wait_until(lambda: len(backend.checks) >= before + 2)
    assert proxy.ready()
    assert len(proxy.lines("port open")) == 1


def test_404_from_the_application_passes(proxy, backend):
    backend.route(handler=wire.reply(404, b"no such order", {"X-Shop": "1"}))
    checks = len(backend.checks)
    reply = proxy.call(target="/validate?order=7")
    assert (reply.status, reply.body, reply.get("X-Shop")) == (404, b"no such order", "1")
    assert len(backend.checks) > checks
    assert len(backend.calls) == 1
    assert proxy.ready()


def test_404_from_a_route_that_is_gone_is_withheld_and_the_call_sent_again(hookgate, backend):
    proxy = hookgate.serve(hold=LONG)
    backend.routes.clear()
    connection = proxy.connect().send(wire.request(target="/validate?timeout=10s", body=b"review"))
    proxy.wait_unready("/validate", "404")
    proxy.wait_metric("held_calls", 1)
    backend.route()
    assert connection.read_reply().body == b"review"
    assert (len(backend.strays), len(backend.calls), proxy.metric("resent_calls_total")) == (1, 1, 1)


@pytest.mark.parametrize("hold, size", [("100ms", 10), ("0s", 10), (LONG, 200_000)],
                         ids=["hold-ends", "no-hold", "too-large-to-keep"])
def test_withheld_404_that_cannot_be_sent_again_becomes_503(hookgate, backend, hold, size):
    proxy = hookgate.serve(hold=hold)
    backend.routes.clear()
    reply = proxy.call(body=b"x" * size)
    assert (reply.status, reply.get("Retry-After")) == (503, "1")


def test_404_that_cannot_be_checked_becomes_502(hookgate, backend):
    def answer_and_stop(call, connection):
        backend.close_port()
        connection.send(wire.reply(404, fields={"Connection": "close"}))
        return CLOSE

    proxy = hookgate.serve(hold=LONG)
    wait_until(lambda: backend.open_connections == 0)
    backend.route(handler=answer_and_stop)
    reply = proxy.call()
    assert (reply.status, reply.get("Retry-After")) == (502, None)


@pytest.mark.parametrize("pooled", [False, True], ids=["new-connection", "pooled-connection"])
def test_call_that_the_backend_read_is_not_sent_again(proxy, backend, pooled):
    backend.route("/dies", lambda call, connection: CLOSE)
    connection = proxy.connect()
    if pooled:
        connection.call()
    else:
        wait_until(lambda: backend.open_connections == 0)
    checks = len(backend.checks)
    reply = connection.call(target="/dies", body=b"charge the card")
    assert (reply.status, reply.get("Retry-After")) == (502, None)
    assert reply.get("Content-Type").startswith("text/plain")
    wait_until(lambda: len(backend.checks) > checks)
    assert [call.body for call in backend.calls if call.path == "/dies"] == [b"charge the card"]


def test_call_of_which_the_backend_read_only_the_head_is_not_sent_again(hookgate, either_backend):
    def answer_and_begin_on_the_next(call, connection):
        connection.send(wire.reply(200))
        begun.append(connection.socket.recv(30))
        connection.half_close()
        answered.wait(PATIENCE)
        return CLOSE

    begun, answered = [], threading.Event()
    either_backend.route("/first", answer_and_begin_on_the_next)
    connection = hookgate.serve(backend=either_backend.url).connect()
    connection.send(wire.request(target="/first") + wire.request(body=b"charge the card"))
    statuses = [connection.read_reply().status for _ in range(2)]
    answered.set()
    assert begun[0].startswith(b"POST /validate")
    assert statuses == [200, 502]
    assert len(either_backend.calls) == 1


def test_silent_backend_gives_504(hookgate, backend):
    proxy = hookgate.serve(backend_timeout="300ms")
    backend.route(handler=(pause := Pause()))
    reply = proxy.call()
    pause.release()
    assert (reply.status, reply.get("Retry-After")) == (504, None)
    assert stays(lambda: len(backend.calls) <= 1, 0.1)


def test_backend_that_drops_idle_connections_after_a_second(hookgate, own):
    backend = own(Backend(idle_timeout=1.0)).start()
    connection = hookgate.serve(backend=backend.url).connect()
    bodies = [b"0", b"1", b"2"]
    for body in bodies:
        time.sleep(0.998 if body != b"0" else 0)
        assert connection.call(body=body).body == body
    assert [call.body for call in backend.calls] == bodies


def test_pooled_connection_that_the_backend_has_closed_costs_no_call(hookgate, either_backend):
    def answer_and_close_unannounced(call, connection):
        connection.send(wire.reply(200, call.body)).socket.shutdown(socket.SHUT_RDWR)
        closed.append(call.body)
        return CLOSE

    closed = []
    either_backend.route(handler=answer_and_close_unannounced)
    connection = hookgate.serve(backend=either_backend.url).connect()
    bodies = [b"%d" % number for number in range(50)]
    for body in bodies:
        assert connection.call(body=body).body == body
        wait_until(lambda: body in closed)
    assert [call.body for call in either_backend.calls] == bodies


def test_no_call_fails_across_graceful_restarts_whose_routes_come_late(hookgate, either_backend):
    backend = either_backend
    proxy = hookgate.serve(backend=backend.url, hold=LONG)
    with Load.on(proxy) as load:
        for _ in range(3):
            load.advance()
            backend.stop_gracefully()
            backend.start(routes=[])
            proxy.wait_unready("/validate", "404")
            backend.route()
        load.advance()
    assert load.failures == []
    assert sorted(call.body for call in backend.calls) == sorted(outcome.body for outcome in load.outcomes)


def test_only_calls_in_flight_fail_when_the_backend_is_killed(hookgate, own, tmp_path):
    backend = own(BackendProcess(tmp_path, work_time=0.01)).start()
    proxy = hookgate.serve(backend=backend.url, hold=LONG)
    callers, kills = 4, 3
    with Load.on(proxy, callers=callers) as load:
        for _ in range(kills):
            load.advance()
            before = len(load.failures)
            backend.kill()
            backend.start(with_route=False)
            proxy.wait_unready("/validate", "404")
            backend.register_route()
            load.advance()
            assert len(load.failures) - before <= callers
    for failure in load.failures:
        assert (failure.error, failure.reply.status, failure.reply.get("Retry-After")) == (None, 502, None)
    seen = backend.bodies()
    assert len(seen) == len(set(seen))
    assert {outcome.body for outcome in load.outcomes if outcome.ok} <= set(seen)
