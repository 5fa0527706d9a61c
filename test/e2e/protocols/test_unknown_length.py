"""Bodies that come with no length get one, within a shared budget."""

import contextlib
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.backend import Pause
from harness.callers import KIB, MIB, Http1, both_protocols, hits
from harness.http2 import Http2
from harness.waiting import PATIENCE, wait_until


@both_protocols
def test_up_to_8_mib_get_a_length_and_larger_ones_go_chunked(proxy, backend, caller):
    backend.route(handler=b"HTTP/1.1 204 No Content\r\n\r\n")
    connection = caller(proxy)
    for size in (0, 5, 8 * MIB, 8 * MIB + 1):
        body = os.urandom(size)
        stream = connection.begin()
        for piece in filter(None, (body[:1], body[1:])):
            stream.send(piece)
        assert stream.end().reply().status == 204
        call = backend.calls.pop()
        framing = (str(size), None) if size <= 8 * MIB else (None, "chunked")
        assert (call.get("Content-Length"), call.get("Transfer-Encoding")) == framing
        assert call.body == body
    proxy.wait_metric("buffered_bytes", 0)


def test_chunk_extensions_and_trailers_stay_behind(proxy, backend):
    stream = Http1(proxy).begin(fields=[("Trailer", "X-Real-IP")])
    stream.wire.send(b'5;a="b"\r\nhello\r\n0\r\nX-Real-IP: 192.0.2.1\r\n\r\n')
    assert stream.reply().body == b"hello"
    call, = backend.calls
    assert (call.get("X-Real-IP"), call.get("Trailer"), call.trailers) == ("127.0.0.1", None, [])


@both_protocols
@pytest.mark.parametrize("size", [100 * KIB, 9 * MIB], ids=["collected", "chunked"])
def test_an_abandoned_body_is_never_completed(proxy, backend, caller, size):
    stream = caller(proxy).begin().send(bytes(size))
    wait_until(lambda: backend.open_connections if size > 8 * MIB else proxy.metric("buffered_bytes") > size)
    stream.cancel()
    proxy.wait_metric("calls_total", 1, code=499)
    proxy.wait_metric("buffered_bytes", 0)
    wait_until(lambda: backend.open_connections == 0)
    assert backend.calls == []


@both_protocols
def test_a_body_waits_until_the_budget_is_freed(hookgate, backend, caller):
    proxy = hookgate.serve(max_buffer_memory="1MiB", max_backend_connections=1)
    backend.route("/slow", pause := Pause())
    blocker = Http2(proxy).post("/slow")
    wait_until(lambda: backend.calls)
    queued = caller(proxy).begin().send(bytes(900 * KIB)).end()
    proxy.wait_until(lambda: proxy.metric("buffered_bytes") > 900 * KIB)

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(lambda: caller(proxy).begin().send(bytes(200 * KIB)).end().reply())
        proxy.wait_until(lambda: hits(proxy, "max-buffer-memory") > 0)
        # The reserve, the shared eighth, and the read at which the caller was stopped.
        assert proxy.metric("buffered_bytes") < (1024 + 128 + 64) * KIB
        pause.release()
        assert (blocker.reply().status, queued.reply().body) == (200, bytes(900 * KIB))
    assert waiting.result().body == bytes(200 * KIB)


@both_protocols
def test_a_stalled_body_gives_up_its_share(hookgate, caller):
    proxy = hookgate.serve(max_buffer_memory="1MiB")
    stalled = caller(proxy).begin().send(bytes(900 * KIB))
    proxy.wait_until(lambda: proxy.metric("buffered_bytes") > 900 * KIB)
    assert caller(proxy).call(body=bytes(2 * MIB)).status == 200, "a body with a length needs no share"
    assert caller(proxy).begin().send(bytes(200 * KIB)).end().reply().status == 200
    assert stalled.reply().status == 408


@both_protocols
@pytest.mark.parametrize("leaves", [False, True], ids=["caller stays", "caller leaves"])
def test_a_backend_that_answers_first_still_gets_the_whole_body(proxy, backend, caller, leaves):
    may_read, bodies = threading.Event(), []

    def answer_first(call, connection):
        connection.send(wire.reply(200, b"ok"))
        may_read.wait(PATIENCE)
        bodies.append(connection.read(3 * MIB))

    backend.route(handler=answer_first, streaming=True)
    connection = caller(proxy)
    assert connection.begin().send(bytes(3 * MIB)).end().reply().status == 200
    if leaves:
        connection.close()
    assert proxy.probe("/livez").status == 200
    may_read.set()
    wait_until(lambda: bodies == [bytes(3 * MIB)])


def test_large_bodies_that_stall_delay_neither_small_ones_nor_new_callers_for_long(hookgate, own):
    proxy = hookgate.serve(max_buffer_memory="9MiB", max_connections=20, body_timeout="1h")
    callers = [own(proxy.connect()) for _ in range(19)]
    for caller in callers:
        stalled = wire.request(body=None, fields=wire.CHUNKED) + wire.chunk(bytes(MIB))
        caller.socket.setblocking(False)
        with contextlib.suppress(ssl.SSLWantWriteError):
            caller.socket.sendall(stalled)
    proxy.wait_until(lambda: hits(proxy, "max-buffer-memory") > 0)
    assert Http1(proxy).begin().send(b"small").end().reply().body == b"small"
    newcomers = [proxy.connect() for _ in range(15)]
    assert newcomers[-1].call().status == 200
