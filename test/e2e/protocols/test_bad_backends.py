"""A backend's fault gives 502, 504 or a reset: never a reply that looks whole, nor someone else's."""

import itertools
import socket
import struct
import threading

import pytest

from harness.backend import CLOSE, Pause, echo
from harness.callers import KIB, MIB, Http1, assert_serves, both_protocols, hits
from harness.http2 import Http2
from harness.load import Load
from harness.waiting import PATIENCE, wait_until
from harness.wire import CHUNKED, chunk, reply

OK = b"HTTP/1.1 200 OK\r\n"
BAD_HEADS = {
    "nothing": b"",
    "garbage": bytes(range(256)),
    "another protocol": b"SSH-2.0-OpenSSH_9.2\r\n",
    "a body with no head": b"<html>hello</html>",
    "half a head": OK + b"Content-Le",
    "status 99": b"HTTP/1.1 099 Low\r\n\r\n",
    "status 600": b"HTTP/1.1 600 High\r\n\r\n",
    "an upgrade": reply(101, None, {"Upgrade": "websocket", "Connection": "Upgrade"}),
    "a status of four digits": b"HTTP/1.1 2000 OK\r\n\r\n",
    "half a head, with bare LFs": b"HTTP/1.1 200 OK\nContent-Length: 0\n",
    "a bare CR after the status": b"HTTP/1.1 200 OK\rContent-Length: 0\r\n\r\n",
    "an oversized head": reply(fields={"X-Pad": "x" * 64 * KIB}),
    "too many fields": reply(fields=[("X-A", "b")] * 201),
    "endless interim replies": reply(100, None) * 100,
    "two lengths": reply(200, b"hello", {"Content-Length": 4}),
    "two lengths, with bare LFs": b"HTTP/1.1 200 OK\nContent-Length: 2\nContent-Length: 1\n\nok",
    "a length with no colon": OK + b"Content-Length\r\n\r\nok",
    "a space after the name of the length": OK + b"Content-Length : 2\r\n\r\nok",
    "a folded length": OK + b"X-A: b\n Content-Length: 2\n\nok",
    "a negative length": reply(200, None, {"Content-Length": -1}),
    "a length and chunks": reply(200, chunk(b""), CHUNKED),
    "an unknown coding": reply(200, None, {"Transfer-Encoding": "gzip"}),
    "a bare CR in a value": reply(fields={"X-A": "b\rSet-Cookie: c"}),
    "a NUL in a value": reply(fields={"X-A": "b\0"}),
    "a space in a name": reply(fields={"X A": "b"}),
}
CUT_BODIES = {
    "short of its length": reply(200, b"hello")[:-1],
    "far short of its length": reply(200, bytes(2 * MIB))[:MIB],
    "past its length": reply(200, b"hello") + b" and more",
    "with no last chunk": reply(200, None, CHUNKED) + chunk(b"hello"),
    "in mid-chunk": reply(200, None, CHUNKED) + chunk(b"hello")[:-4],
    "with a bad chunk": reply(200, None, CHUNKED) + chunk(b"hello") + b"oops\r\n" + chunk(b""),
    "short of its length, with bare LFs": b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhell",
    "short of a repeated length": reply(200, b"hello", {"Content-Length": 5})[:-1],
    "with no last chunk, in HTTP/1.0": b"HTTP/1.0 200 OK\nTransfer-Encoding: chunked\n\n5\nhello\n",
    "within the last chunk": reply(200, None, CHUNKED) + b"5\nhello\n0\n",
    "with a chunk longer than its size": reply(200, None, CHUNKED) + b"4\nhell0\n\n",
    "with a gap in a chunk size": reply(200, None, CHUNKED) + b"0 5\nhello\n0\n\n",
}


def then_close(text):
    return lambda call, wire: wire.send(text) and CLOSE


def then_stall(text):
    return lambda call, wire: wire.send(text).ends() and CLOSE


def outcome(connection):
    try:
        answer = connection.call(body=b"once")
    except (EOFError, ConnectionError):
        return "cut"
    assert answer.get("Retry-After") is None
    return answer.status


def outcomes(proxy, backend, caller, table):
    found = {}
    for name, text in table.items():
        backend.route(handler=then_close(text))
        found[name] = outcome(caller(proxy))
    assert len(backend.calls) == len(table), "a call was sent twice"
    backend.route()
    assert_serves(proxy)
    return found


@both_protocols
def test_a_bad_head_gives_502(proxy, backend, caller):
    assert outcomes(proxy, backend, caller, BAD_HEADS) == dict.fromkeys(BAD_HEADS, 502)
    proxy.wait_log("the backend failed a call", backend.url)


@both_protocols
def test_a_cut_body_never_looks_whole(proxy, backend, caller):
    found = outcomes(proxy, backend, caller, CUT_BODIES)
    assert {name: each for name, each in found.items() if each not in (502, "cut")} == {}


@both_protocols
def test_a_reply_that_runs_to_the_close_is_whole_unless_reset(proxy, backend, caller):
    def die(call, wire):
        wire.send(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return CLOSE

    backend.route(handler=then_close(b"HTTP/1.0 200 OK\r\n\r\nall of it"))
    assert caller(proxy).call().body == b"all of it"
    backend.route(handler=die)
    assert outcome(caller(proxy)) in (502, "cut")


def test_an_http_1_0_caller_can_tell_a_cut_reply_from_the_close(proxy, backend):
    backend.route(handler=then_close(CUT_BODIES["with no last chunk"]))
    connection = proxy.connect().send(b"POST /validate HTTP/1.0\r\n\r\n")
    with pytest.raises(ConnectionResetError):
        while socket.socket.recv(connection.socket, KIB):  # Python's TLS would report the reset as a close.
            pass


@both_protocols
def test_a_stall_gives_504_or_a_reset(hookgate, backend, caller):
    proxy = hookgate.serve(backend_timeout="200ms")
    for text, expected in [(b"", 504), (OK, 504), (reply(200, b"hello")[:-1], "cut")]:
        backend.route(handler=then_stall(text))
        assert outcome(caller(proxy)) == expected
    assert (hits(proxy, "backend-timeout"), len(backend.calls)) == (3, 3)


def test_a_backend_that_stops_reading_gives_504(hookgate, backend):
    proxy = hookgate.serve(backend_timeout="200ms")
    backend.route(handler=(pause := Pause()), streaming=True)
    assert Http2(proxy).call(body=bytes(32 * MIB)).status == 504
    assert proxy.call(body=bytes(32 * MIB)).status == 504
    pause.release()


def test_a_failed_stream_spares_the_others(proxy, backend):
    backend.route("/cut", then_close(CUT_BODIES["short of its length"]))
    backend.route(handler=(pause := Pause()))
    connection = Http2(proxy)
    sound = connection.post(body=b"sound")
    with pytest.raises(ConnectionResetError):
        connection.call(target="/cut")
    pause.release()
    assert sound.reply().body == b"sound"


def test_a_reply_that_nobody_asked_for_reaches_nobody(proxy, backend):
    answered, dropped = threading.Event(), []

    def answer_twice(call, wire):
        wire.send(reply(200, b"first"))
        answered.wait(PATIENCE)
        dropped.append(wire.send(reply(200, b"stray")).ends())
        return CLOSE

    backend.route("/twice", answer_twice)
    assert proxy.call(target="/twice").body == b"first"
    answered.set()
    wait_until(lambda: dropped == [True])
    assert_serves(proxy)


@both_protocols
def test_a_late_reply_reaches_nobody(hookgate, backend, caller):
    proxy = hookgate.serve(max_backend_connections=1)
    backend.route("/slow", pause := Pause())
    stream = caller(proxy).begin(target="/slow", length=4).send(b"late").end()
    wait_until(lambda: backend.calls)
    stream.cancel()
    proxy.wait_metric("calls_total", 1, code=499)
    pause.release()
    assert_serves(proxy)


def test_a_body_after_the_reply_to_head_reaches_nobody(proxy, backend):
    backend.route("/head", reply(200, reply(200, b"stray")))
    connection = proxy.connect()
    assert connection.call("HEAD", "/head").status == 200
    assert connection.call(body=b"mine").body == b"mine"


@both_protocols
def test_among_faults_each_whole_reply_is_the_callers_own(proxy, backend, caller):
    faults = itertools.cycle([None, None, None, b"junk", reply(200, b"stray")])

    def misbehave(call, wire):
        return echo(call, wire) + (next(faults) or b"")

    backend.route(handler=misbehave)
    with Load(lambda: caller(proxy), pause=0) as load:
        load.advance(100)
    assert 0 < len(load.failures) < len(load.outcomes)
    assert [each for each in load.failures if each.reply and each.reply.status != 502] == []


def test_a_reply_that_comes_a_byte_at_a_time(proxy, backend):
    def dribble(call, wire):
        for byte in reply(200, None, CHUNKED) + chunk(b"slow") + chunk(b""):
            wire.send(bytes([byte]))

    backend.route(handler=dribble)
    assert [caller(proxy).call().body for caller in (Http1, Http2)] == [b"slow", b"slow"]
