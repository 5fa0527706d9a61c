"""Slow callers time out, and are evicted sooner when others need what they hold."""

import contextlib
import select
import time

import pytest

from harness import http2, wire
from harness.backend import CLOSE
from harness.callers import KIB, MIB, Http1, assert_serves, both_protocols, hits
from harness.http2 import Http2, RawHttp2
from harness.stalls import STALLS, endless_reply
from harness.waiting import PATIENCE, wait_until


def trickle(connection, send):
    """Calls `send` again and again, until something comes back."""
    deadline = time.monotonic() + PATIENCE
    while not select.select([connection.socket], [], [], 0.02)[0]:
        assert time.monotonic() < deadline, "a trickle earns time"
        send()


def test_head_timeout(hookgate, own):
    proxy = hookgate.serve(head_timeout="500ms")
    silent, handshake, head = (own(STALLS[kind](proxy)) for kind in ("silence", "handshake", "http2 head"))
    connection = proxy.connect()
    assert connection.call().status == 200
    connection.send(b"POST /validate HTTP/1.1\r\nX-Slow: ")
    trickle(connection, lambda: connection.send(b"x"))
    assert (connection.read_reply().status, connection.ends()) == (408, True)
    assert silent.ends() and handshake.ends()
    head.read_to_end()
    assert hits(proxy, "head-timeout") == 2
    assert proxy.metric("handshake_failures_total", cause="timeout") == 1


def test_idle_timeout_which_pings_do_not_renew(hookgate):
    proxy = hookgate.serve(idle_timeout="500ms")
    first, second = Http1(proxy), Http2(proxy)
    assert [first.call().status, second.call().status] == [200, 200]
    with pytest.raises((EOFError, OSError)):
        wait_until(second.round_trip)
    assert (second.goaways, first.wire.ends()) == ([(1, 0)], True)


@both_protocols
def test_a_trickled_body_gets_408(hookgate, backend, caller):
    proxy = hookgate.serve(body_timeout="200ms")
    for length in (MIB, None):
        stream = caller(proxy).begin(length=length)
        before = hits(proxy, "body-timeout")
        wait_until(lambda: stream.send(b"x") and hits(proxy, "body-timeout") > before)
        assert stream.reply().status == 408
    assert backend.calls == []


@both_protocols
def test_a_steady_body_may_outlast_every_timeout(hookgate, caller):
    proxy = hookgate.serve(body_timeout="1s", head_timeout="1s", idle_timeout="1s", backend_timeout="1s")
    stream = caller(proxy).begin(length=12 * 16 * KIB)
    for _ in range(12):
        time.sleep(0.1)
        stream.send(bytes(16 * KIB))
    assert stream.end().reply().status == 200


def test_a_caller_that_does_not_read_is_reset(hookgate, backend):
    proxy = hookgate.serve(body_timeout="200ms")
    backend.route("/endless", endless_reply)
    shut_window = Http2(proxy, window=0).post("/endless")
    unread = [STALLS[kind](proxy) for kind in ("reader", "http2 reader")]
    with pytest.raises(http2.StreamReset):
        shut_window.reply()
    shut_window.connection.close()
    proxy.wait_metric("connections", 0)
    wait_until(lambda: backend.open_connections == 0)
    with pytest.raises((EOFError, OSError)):
        unread[0].read_reply()


def test_a_small_reply_behind_a_shut_window_is_not_kept_for_ever(hookgate):
    proxy = hookgate.serve(body_timeout="200ms")
    with pytest.raises(http2.StreamReset):
        Http2(proxy, window=0).call(body=b"small")
    proxy.wait_metric("buffered_bytes", 0)


@pytest.mark.parametrize("kind", STALLS)
def test_stalled_callers_that_take_every_connection_are_evicted(hookgate, backend, own, kind):
    proxy = hookgate.serve(max_connections=4, head_timeout="1h", body_timeout="1h")
    backend.route("/endless", endless_reply)
    for _ in range(4):
        own(STALLS[kind](proxy))
    proxy.wait_metric("connections", 4)

    def served():
        with contextlib.suppress(OSError):
            return proxy.call().status == 200

    proxy.wait_until(served)
    assert hits(proxy, "max-connections") > 0


def test_a_connection_between_calls_is_kept_as_long_as_one_that_has_stalled(hookgate):
    """A busy API server is slow to reuse a connection, and never repeats a call that meets the close."""
    proxy = hookgate.serve(max_connections=1)
    connection, start = proxy.connect(), time.monotonic()
    assert connection.call().status == 200
    assert proxy.call().status == 200
    assert time.monotonic() - start > 2.9
    assert connection.ends()


def test_stalled_callers_that_take_every_backend_connection_are_evicted(hookgate, backend):
    proxy = hookgate.serve(max_backend_connections=4, body_timeout="1h")
    backend.route("/endless", endless_reply)
    backend.route("/slow", lambda call, wire: wire.ends() and CLOSE, streaming=True)
    for kind in ("reader", "http2 reader"):
        STALLS[kind](proxy)
    for caller in (Http1, Http2):
        caller(proxy).begin(target="/slow", length=MIB).send(b"x")
    wait_until(lambda: len(backend.calls) == 4)
    assert_serves(proxy)


def test_a_call_that_times_out_in_the_queue_does_not_blame_a_ready_backend(hookgate, backend, own):
    proxy = hookgate.serve(max_backend_connections=1, backend_timeout="500ms", body_timeout="1h")
    backend.route("/endless", endless_reply)
    own(STALLS["reader"](proxy))
    wait_until(lambda: backend.calls)
    reply = proxy.call()
    assert (reply.status, proxy.ready()) == (503, True)
    assert b"no connection to the backend in time" in reply.body


def test_stalled_bodies_that_fill_the_queue_do_not_crowd_out_a_whole_call(hookgate):
    proxy = hookgate.serve(max_backend_connections=2, max_backend_queue=50, body_timeout="1h")
    crowd = Http2(proxy)
    for _ in range(52):
        crowd.begin(length=MIB).send(b"x")
    crowd.round_trip()
    assert_serves(proxy)


def test_stalled_bodies_that_fill_the_budget_do_not_cut_an_honest_reply(hookgate):
    proxy = hookgate.serve(max_buffer_memory="1MiB", body_timeout="1h")
    Http1(proxy).begin().send(bytes(MIB - 20 * KIB))
    proxy.wait_until(lambda: proxy.metric("buffered_bytes") > MIB - 20 * KIB)
    assert Http2(proxy).call(body=bytes(2 * MIB)).body == bytes(2 * MIB)


def test_shut_windows_cannot_keep_the_budget_from_an_honest_body(hookgate, backend):
    proxy = hookgate.serve(max_buffer_memory="1MiB", body_timeout="1h")
    backend.route("/large", wire.reply(200, bytes(30 * KIB)))
    requests = (http2.headers(http2.pseudo(path="/large"), stream=number) for number in range(1, 200, 2))
    RawHttp2(proxy).send(b"".join(requests))
    wait_until(lambda: len(backend.calls) == 100)
    proxy.wait_until(lambda: Http1(proxy).begin().send(bytes(900 * KIB)).end().reply().status == 200)


def test_a_closing_connection_is_not_evicted_while_its_reply_is_on_the_way(hookgate, backend, own):
    proxy, body = hookgate.serve(max_connections=1), bytes(250_000)
    backend.route(handler=lambda *_: time.sleep(1.5) or wire.reply(200, body))
    connection = Http2(proxy, window=4 * MIB)
    connection.round_trip()
    own(wire.connect(proxy.port))
    proxy.wait_until(lambda: hits(proxy, "max-connections") > 0)
    stream = connection.post()
    while not stream.ended:
        so_far = len(stream.body)
        connection.wait_until(lambda: stream.ended or len(stream.body) > so_far)
        time.sleep(0.03)
    assert (len(stream.body), len(connection.goaways)) == (len(body), 2)
