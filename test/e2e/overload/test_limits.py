"""Each limit, at its value and just past it."""

import pytest

from harness import http2, wire
from harness.backend import Pause
from harness.callers import KIB, MIB, Http1, assert_invites_retry, assert_serves, both_protocols, hits
from harness.http2 import Http2
from harness.waiting import wait_until


def test_head_size_over_http1(proxy, backend):
    def padded(size):
        return wire.request(fields={"X-Pad": "x" * (size - len(wire.request(fields={"X-Pad": ""})))})

    assert proxy.connect().send(padded(64 * KIB)).read_reply().status == 200
    endless = b"x" * 65 * KIB
    chunked = wire.request(body=None, fields=wire.CHUNKED)
    for text in (padded(64 * KIB + 1), b"GET /" + endless, b"\r\n" * 33 * KIB,
                 chunked + b"1;" + endless * 2, chunked + b"0\r\nX-Trailer: " + endless * 2):
        reply = proxy.connect().send(text).read_reply()
        assert (reply.status, reply.closes, reply.text) == (431, True, "hookgate: the head is too large\n")
    assert (hits(proxy, "max-head-size"), len(backend.calls)) == (5, 1)


def test_head_size_over_http2(proxy, backend):
    connection = Http2(proxy)
    assert connection.call(fields=[("x-pad", "0" * 63 * KIB)]).status == 200
    for fields in ([("x-pad", "0" * 33 * KIB)] * 2, [("x-pad", "0" * 3 * KIB)] * 22,
                   [("cookie", "0" * KIB)] * 64):
        assert connection.call(fields=fields).status == 431
    assert connection.call().status == 200
    assert (hits(proxy, "max-head-size"), len(backend.calls)) == (3, 2)


@both_protocols
def test_fields(proxy, backend, caller):
    def call(count):
        return caller(proxy).call("GET", fields=[(f"x-{number}", "1") for number in range(count - 1)])

    assert call(200).status == 200
    assert (call(201).status, hits(proxy, "max-fields"), len(backend.calls)) == (431, 1, 1)


@both_protocols
def test_a_length_past_256_mib_is_refused_before_the_body(proxy, backend, caller):
    backend.route(handler=wire.reply(403), streaming=True)
    assert caller(proxy).begin(length=256 * MIB).reply().status == 403
    refusal = caller(proxy).begin(length=256 * MIB + 1, fields=[("expect", "100-continue")]).reply()
    assert (refusal.status, refusal.text) == (413, "hookgate: the body is too large\n")
    assert (hits(proxy, "max-body-size"), len(backend.calls)) == (1, 1)


@both_protocols
@pytest.mark.parametrize("limit", [10 * KIB, 9 * MIB], ids=["collected", "chunked"])
def test_a_body_of_unknown_length_is_counted(hookgate, backend, caller, limit):
    proxy = hookgate.serve(max_body_size=limit)
    backend.route(handler=wire.reply(200))
    statuses = [caller(proxy).begin().send(bytes(size)).end().reply().status for size in (limit, limit + 1)]
    wait_until(lambda: backend.open_connections == 0)
    assert (statuses, len(backend.calls)) == ([200, 413], 1)


def test_a_caller_that_sends_all_before_it_reads_still_gets_the_refusal(hookgate):
    assert hookgate.serve(max_body_size="1KiB").call(body=bytes(20 * MIB)).status == 413


def test_raised_limits_hold(hookgate):
    proxy = hookgate.serve(max_head_size="256KiB", max_fields=1000)
    fields = [(f"x-{number}", "0" * 200) for number in range(900)]
    assert [caller(proxy).call(fields=fields).status for caller in (Http1, Http2)] == [200, 200]


def test_backend_connections_and_their_queue(hookgate, backend):
    proxy = hookgate.serve(max_backend_connections=2, max_backend_queue=3)
    backend.route(handler=(pause := Pause()))
    connection = Http2(proxy)
    streams = [connection.post(body=b"%d" % number) for number in range(5)]
    connection.round_trip()
    wait_until(lambda: len(backend.calls) == 2)
    for caller in (Http1, Http2):
        assert_invites_retry(caller(proxy).call(body=b"one too many"))
    assert (hits(proxy, "max-backend-queue"), len(backend.calls), proxy.ready()) == (2, 2, True)
    pause.release()
    assert [stream.reply().body for stream in streams] == [b"0", b"1", b"2", b"3", b"4"]


def test_past_max_connections_the_longest_idle_one_goes(hookgate):
    proxy = hookgate.serve(max_connections=3)
    connections = []
    for _ in range(4):
        connections.append(proxy.connect())
        assert connections[-1].call().status == 200
    assert connections[0].ends()
    assert [each.call().status for each in connections[1:]] == [200] * 3
    assert proxy.metric("connections") == 3 and hits(proxy, "max-connections") == 1


def test_calls_that_wait_on_the_backend_never_give_way(hookgate, backend):
    proxy = hookgate.serve(max_connections=2)
    backend.route("/slow", pause := Pause())
    streams = [caller(proxy).begin(target="/slow", length=1).send(b"x").end() for caller in (Http1, Http2)]
    wait_until(lambda: len(backend.calls) == 2)
    with pytest.raises(OSError):
        proxy.connect()
    assert proxy.ready()
    pause.release()
    assert [stream.reply().body for stream in streams] == [b"x", b"x"]
    assert_serves(proxy)


def test_max_connections_follows_the_descriptor_limit(hookgate):
    proxy = hookgate.serve(wrapper=["prlimit", "--nofile=256:256"])
    assert proxy.metric("max_connections") == 64


def test_a_block_that_unpacks_without_end_closes_the_connection(proxy):
    block = http2.block(http2.pseudo()) + http2.repeated_field(10000)
    caller = http2.RawHttp2(proxy).send(http2.frame(http2.HEADERS, 5, 1, block))
    assert caller.verdict() == "goaway ENHANCE_YOUR_CALM"


def test_the_probe_port_has_limits_of_its_own(hookgate, own):
    proxy = hookgate.serve(max_connections=2)

    def status(text):
        return own(wire.connect(proxy.probe_port)).send(text).read_reply().status

    assert status(wire.request("GET", "/livez", fields={"X-Pad": "x" * 8 * KIB})) == 431
    assert status(wire.request("GET", "/livez", fields=[("X-A", "b")] * 50)) == 431
    assert status(wire.request("POST", "/livez", bytes(MIB))) == 405
    assert status(b"\x16\x03\x01\x02\x00\x01") == 400

    descriptors = proxy.descriptors()
    stalled = [own(wire.connect(proxy.probe_port)).send(b"GET /li") for _ in range(200)]
    assert_serves(proxy)
    assert all(connection.ends() for connection in stalled[:200 - 64])
    proxy.wait_until(lambda: proxy.descriptors() <= descriptors + 64)
