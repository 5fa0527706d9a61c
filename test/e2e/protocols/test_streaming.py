"""Bodies flow at the pace of the slower side, either side may leave, and every wait has an end."""

import contextlib
import random
import threading
import time

import pytest

from harness import wire
from harness.backend import CLOSE, Pause
from harness.callers import both_protocols
from harness.waiting import PATIENCE, stays, wait_until

MIB = 1 << 20


class Flood(threading.Thread):
    """Sends more than all the socket buffers on the way can hold."""

    PIECE, PIECES = bytes(MIB), 64
    SIZE = MIB * PIECES

    def __init__(self, connection):
        super().__init__(daemon=True)
        self.connection, self.sent = connection, 0
        self.start()

    def run(self):
        with contextlib.suppress(OSError):
            while self.sent < self.PIECES:
                self.connection.send(self.PIECE)
                self.sent += 1

    def stalls(self):
        wait_until(lambda: self.sent)
        wait_until(lambda: (sent := self.sent) and stays(lambda: self.sent == sent, 0.3))
        return self.sent < self.PIECES

    @classmethod
    def arrives_at(cls, connection):
        return all(connection.read(MIB) == cls.PIECE for _ in range(cls.PIECES))


def test_bodies_of_many_sizes_come_back_whole(proxy):
    connection = proxy.connect()
    for size in (0, 1, 16383, 16384, 16385, 65536, 65537, 7 * MIB):
        body = random.Random(size).randbytes(size)
        assert (connection.call(body=body).body == body) is True, size


def test_both_bodies_flow_before_they_end(proxy, backend):
    def converse(call, connection):
        connection.send(wire.reply(200, None, wire.CHUNKED))
        for _ in range(2):
            connection.send(wire.chunk(connection.read(4).upper()))
        connection.send(wire.chunk(b""))

    backend.route(handler=converse, streaming=True)
    connection = proxy.connect().send(wire.request(body=None, fields={"Content-Length": 8}) + b"ping")
    assert connection.read_head().status == 200
    assert connection.read_chunk() == b"PING"
    assert connection.send(b"pong").read_chunk() == b"PONG"


@both_protocols
def test_each_part_of_a_large_upload_arrives_while_its_sender_pauses(proxy, backend, caller):
    def read_parts(call, connection):
        for part in parts:
            arrived.append(connection.read(len(part)) == part)
        return wire.reply(200)

    parts, arrived = [random.Random(size).randbytes(size) for size in (20_000, 1, 300_000, 9000, MIB, 1)], []
    backend.route(handler=read_parts, streaming=True)
    stream = caller(proxy).begin(length=sum(map(len, parts)))
    for count, part in enumerate(parts[:-1], 1):
        stream.send(part)
        wait_until(lambda: len(arrived) == count)
    assert (stream.send(parts[-1]).end().reply().status, all(arrived)) == (200, True)


@both_protocols
def test_a_head_goes_on_without_a_body_that_is_late(proxy, backend, caller):
    backend.route(handler=lambda call, connection: wire.reply(200, connection.read(4)), streaming=True)
    stream = caller(proxy).begin(length=4)
    wait_until(lambda: backend.calls)
    assert stream.send(b"late").end().reply().body == b"late"


def test_each_part_of_a_large_reply_arrives_while_the_backend_pauses(proxy, backend):
    def send_parts(call, connection):
        connection.send(wire.reply(200, None, {"Content-Length": sum(sizes)}))
        for size in sizes:
            connection.send(bytes(size))
            taken.acquire(timeout=2 * PATIENCE)

    sizes, taken = (20_000, 1, 300_000, 9000, MIB, 1), threading.Semaphore(0)
    backend.route(handler=send_parts)
    connection = proxy.connect().send(wire.request())
    assert connection.read_head().status == 200
    for size in sizes:
        assert len(connection.read(size)) == size
        taken.release()


def test_upload_waits_for_a_slow_backend(proxy, backend):
    def read_late(call, connection):
        awake.wait(PATIENCE)
        return wire.reply(200 if Flood.arrives_at(connection) else 500)

    awake = threading.Event()
    backend.route(handler=read_late, streaming=True)
    connection = proxy.connect().send(wire.request(body=None, fields={"Content-Length": Flood.SIZE}))
    flood = Flood(connection)
    assert flood.stalls()
    awake.set()
    flood.join()
    assert connection.read_reply().status == 200


def flood_on_call(backend):
    """Returns a list that gains the Flood when the call comes."""
    def answer(call, connection):
        floods.append(Flood(connection.send(wire.reply(200, None, {"Content-Length": Flood.SIZE}))))
        floods[0].join()

    floods = []
    backend.route(handler=answer)
    return floods


def test_download_waits_for_a_slow_caller(proxy, backend):
    floods = flood_on_call(backend)
    connection = proxy.connect().send(wire.request())
    assert wait_until(lambda: floods)[0].stalls()
    assert connection.read_head().status == 200
    assert Flood.arrives_at(connection)


def test_chunked_request_arrives_with_a_length_and_without_trailers(proxy, backend):
    connection = proxy.connect().send(wire.request(body=None, fields=wire.CHUNKED))
    connection.send(wire.chunk(b"one ") + b"3;note=x\r\ntwo\r\n0\r\nX-Real-IP: forged\r\nX-Late: 1\r\n\r\n")
    assert connection.read_reply().body == b"one two"
    [call] = backend.calls
    assert (call.get("Content-Length"), call.get("Transfer-Encoding")) == ("7", None)
    assert (call.get("X-Real-IP"), call.get("X-Late")) == ("127.0.0.1", None)
    assert connection.call(body=b"next").body == b"next"


def test_chunked_reply_loses_only_its_trailers(proxy, backend):
    chunks = wire.chunk(b"one ") + wire.chunk(b"two") + b"0\r\nX-Late: 1\r\n\r\n"
    backend.route(handler=wire.reply(200, None, wire.CHUNKED) + chunks)
    connection = proxy.connect()
    for _ in range(2):
        reply = connection.call()
        assert (reply.body, reply.trailers, reply.get("X-Late")) == (b"one two", [], None)


def say_and_close(data):
    def handler(call, connection):
        connection.send(data)
        return CLOSE
    return handler


def test_reply_ended_by_close_keeps_the_callers_connection(proxy, backend):
    backend.route(handler=say_and_close(b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * 100_000))
    connection = proxy.connect()
    assert [len(connection.call().body) for _ in range(2)] == [100_000] * 2


@pytest.mark.parametrize("start", [
    wire.reply(200, None, {"Content-Length": 100}) + b"half",
    wire.reply(200, None, wire.CHUNKED) + wire.chunk(b"half"),
], ids=["length", "chunked"])
def test_reply_that_is_cut_short_does_not_look_whole(proxy, backend, start):
    backend.route(handler=say_and_close(start))
    try:
        assert proxy.call().status == 502
    except (EOFError, ConnectionResetError):
        assert len(backend.calls) == 1


def test_early_reply_reaches_a_caller_that_has_not_finished(proxy, backend):
    backend.route("/small", wire.reply(413, b"too large"), streaming=True)
    reply = proxy.connect().send(wire.request(target="/small", body=bytes(MIB))[:1000]).read_reply()
    assert (reply.status, reply.body) == (413, b"too large")
    assert proxy.call(body=b"next").body == b"next"


@pytest.mark.parametrize("backend_closes", [False, True], ids=["backend-stays", "backend-closes"])
@pytest.mark.parametrize("status", [202, 401])
def test_early_reply_reaches_a_caller_that_sends_all_before_it_reads(proxy, backend, status, backend_closes):
    def answer_at_once(call, connection):
        connection.send(wire.reply(status, b"unread"))
        if not backend_closes:
            connection.read_to_end()
        return CLOSE

    backend.route(handler=answer_at_once, streaming=True)
    reply = proxy.call(body=bytes(8 * MIB))
    assert (reply.status, reply.body) == (status, b"unread")


def test_caller_that_half_closes_still_gets_its_reply(proxy):
    connection = proxy.connect().send(wire.request(body=b"last words"))
    connection.half_close()
    assert connection.read_reply().body == b"last words"
    assert connection.ends()


@pytest.mark.parametrize("leave", ["close", "reset"])
@pytest.mark.parametrize("sent", [b"half", b"the whole"], ids=["mid-body", "awaiting-reply"])
def test_backend_learns_that_the_caller_left(proxy, backend, sent, leave):
    def read_until_closed(call, connection):
        received.append(connection.read(len(sent)))
        with contextlib.suppress(ConnectionResetError):
            connection.read_to_end()
        received.append("closed")
        return CLOSE

    received = []
    backend.route(handler=read_until_closed, streaming=True)
    connection = proxy.connect().send(wire.request(body=None, fields={"Content-Length": 9}) + sent)
    wait_until(lambda: received)
    getattr(connection, leave)()
    wait_until(lambda: received == [sent, "closed"])
    proxy.wait_metric("calls_total", 1, code=499)
    proxy.wait_metric("connections", 0)
    assert proxy.ready()


@pytest.mark.parametrize("leave", ["close", "reset"])
@pytest.mark.parametrize("pipelined", [0, 2], ids=["alone", "with-calls-behind"])
def test_caller_that_leaves_an_endless_reply_frees_the_backend(proxy, backend, pipelined, leave):
    def never_end(call, connection):
        connection.send(wire.reply(200, None, wire.CHUNKED))
        left.wait(PATIENCE)
        while True:
            connection.send(wire.chunk(b"event"))
            time.sleep(0.005)

    left = threading.Event()
    backend.route(handler=never_end)
    connection = proxy.connect().send(wire.request())
    connection.read_head()
    connection.send(wire.request() * pipelined)
    getattr(connection, leave)()
    left.set()
    wait_until(lambda: backend.open_connections == 0)
    proxy.wait_metric("connections", 0)
    assert len(backend.calls) == 1


def test_stalled_handshake_head_and_body_time_out(hookgate, backend):
    proxy = hookgate.serve(head_timeout="700ms", body_timeout="700ms")
    with wire.connect(proxy.port, preamble=b"\x16\x03\x01") as handshake:
        head = proxy.connect().send(b"POST /validate HTTP/1.1\r\nHo")
        body = proxy.connect().send(wire.request(body=b"never finished")[:-3])
        for connection in (head, body):
            assert connection.read_reply().status == 408
            assert connection.ends()
        assert handshake.ends()
    proxy.wait_metric("handshake_failures_total", 1, cause="timeout")
    assert backend.calls == []


def test_idle_timeout_spares_a_caller_that_awaits_its_reply(hookgate, backend):
    proxy = hookgate.serve(idle_timeout="400ms", body_timeout="400ms")
    backend.route("/slow", pause := Pause())
    waiting = proxy.connect().send(wire.request(target="/slow"))
    wait_until(lambda: backend.calls)
    idle = proxy.connect()
    assert idle.call().status == 200
    assert idle.ends()
    pause.release()
    assert waiting.read_reply().status == 200


def test_caller_that_never_reads_times_out(hookgate, backend):
    proxy = hookgate.serve(body_timeout="300ms")
    floods = flood_on_call(backend)
    proxy.connect().send(wire.request())
    proxy.wait_metric("limit_hits_total", 1, limit="body-timeout")
    wait_until(lambda: not floods[0].is_alive())
    proxy.wait_metric("connections", 0)


def test_backend_that_stalls_mid_reply_times_out(hookgate, backend):
    proxy = hookgate.serve(backend_timeout="500ms")
    backend.route(handler=wire.reply(200, None, wire.CHUNKED) + wire.chunk(b"half"))
    with pytest.raises((EOFError, ConnectionResetError)):
        proxy.call()
    assert proxy.metric("limit_hits_total", limit="backend-timeout") == 1
