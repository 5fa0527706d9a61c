"""Bounded floods against the test's own proxy. It stays live, keeps serving, and then recovers."""

import concurrent.futures
import contextlib
import ssl
import struct

import pytest

from harness import http2, wire
from harness.callers import KIB, MIB, Http1, assert_serves, hits
from harness.http2 import RawHttp2, frame, headers, pseudo
from harness.proxy import sanitized
from harness.stalls import STALLS, raw

STREAMS = range(1, 30000, 2)  # Enough for several reads, each of which admits only `max-streams`.
BLOCK = http2.block(pseudo())
UNFINISHED = frame(http2.HEADERS, 0, 1, BLOCK)
PINGS = frame(http2.PING, payload=bytes(8)) * 20000
OPEN = headers(pseudo(), flags=0)


def each_stream(make, flags=http2.END_STREAM):
    return b"".join(frame(http2.HEADERS, flags | http2.END_HEADERS, n, BLOCK) + make(n) for n in STREAMS)


# Each of these ends its connection.
ABUSES = {
    "resets": each_stream(http2.reset),
    "provoked resets": each_stream(lambda n: frame(http2.WINDOW_UPDATE, 0, n, struct.pack(">I", 2**31 - 1))),
    "empty continuations": UNFINISHED + frame(http2.CONTINUATION, 0, 1) * 20000,
    "full continuations": UNFINISHED + frame(http2.CONTINUATION, 0, 1, http2.block([("x", "0" * 9000)])) * 99,
    "settings": frame(http2.SETTINGS) * 20000,
}
# These cost nothing that lasts, so they may be put up with.
NOISE = {
    "pings": PINGS,
    "streams past the limit": each_stream(lambda n: b"", flags=0),
    "empty data": OPEN + http2.data(b"", flags=0) * 20000,
    "priorities": b"".join(frame(http2.PRIORITY, 0, n, struct.pack(">IB", n + 2, 1)) for n in STREAMS),
    "window updates": frame(http2.WINDOW_UPDATE, payload=struct.pack(">I", 1)) * 20000,
    "unknown frames": frame(0xEE) * 20000,
}


def assert_recovers(proxy, most_resident_mib=30):
    proxy.wait_metric("connections", 0)
    proxy.wait_metric("buffered_bytes", 0)
    assert sanitized() or proxy.usage("VmHWM") < most_resident_mib * KIB


def send_all(proxy, frames, and_wait):
    with RawHttp2(proxy).wire as connection, contextlib.suppress(ConnectionError, ssl.SSLError):
        connection.send(frames)
        if and_wait:
            connection.read_to_end()


@pytest.mark.parametrize("table", [ABUSES, NOISE], ids=["abuses", "noise"])
def test_floods_of_frames(proxy, table):
    for name, frames in table.items():
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            floods = [pool.submit(send_all, proxy, frames, table is ABUSES) for _ in range(3)]
            assert_serves(proxy, name.encode())
            for flood in floods:
                assert flood.exception() is None, name
    assert_recovers(proxy)


def test_pings_whose_answers_are_never_read(proxy):
    caller = RawHttp2(proxy)
    with contextlib.suppress(OSError):
        for _ in range(100):
            if not proxy.lines("flooding"):
                caller.send(PINGS)
    proxy.wait_log("closed an HTTP/2 connection for flooding")
    assert_serves(proxy)


def test_a_caller_may_cancel_all_that_it_has_in_flight(proxy):
    connection = http2.Http2(proxy)
    for stream in [connection.begin() for _ in range(100)]:
        stream.cancel()
    assert connection.call().status == 200


def test_a_busy_caller_may_cancel_half_of_its_calls(proxy):
    connection = http2.Http2(proxy)
    for _ in range(30):
        for stream in [connection.begin() for _ in range(50)]:
            stream.cancel()
        assert {stream.reply().status for stream in [connection.post() for _ in range(50)]} == {200}
    assert connection.goaways == []


def test_pipelined_calls_that_are_never_read(proxy):
    connection = proxy.connect()
    connection.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            connection.send(wire.request(body=bytes(60 * KIB)) * 5)
    assert_serves(proxy)
    connection.reset()
    assert_recovers(proxy)


def test_floods_of_idle_and_slow_connections(hookgate, own):
    proxy = hookgate.serve(max_connections=16)
    descriptors = proxy.descriptors()
    with contextlib.ExitStack() as flood:
        for kind in ("silence", "handshake", "idle", "head", "http2 idle", "http2 head"):
            for _ in range(24):
                flood.enter_context(STALLS[kind](proxy))
            assert_serves(proxy, kind.encode())
            proxy.wait_until(lambda: proxy.descriptors() <= descriptors + 16 + 2)
    assert_recovers(proxy)


SHUT_WINDOWS = frame(http2.SETTINGS, payload=struct.pack(">HI", 4, 0))
HOARDS = {
    "heads": lambda proxy: proxy.connect().send(b"POST /validate HTTP/1.1\r\nX-Pad: " + b"x" * 60 * KIB),
    "http2 heads": raw(frame(http2.HEADERS, 0, 1, BLOCK + http2.repeated_field(15))),
    "http2 fields": raw(frame(http2.HEADERS, 0, 1, http2.block([("x", "0" * 60000)])[:16000])),
    "http2 bodies": raw(*(frame(http2.HEADERS, http2.END_HEADERS, n, BLOCK) for n in STREAMS[:100])),
    "http2 replies": raw(SHUT_WINDOWS, *(headers(pseudo(method="bad"), stream=n) for n in STREAMS[:100])),
}


@pytest.mark.parametrize("kind", HOARDS)
def test_what_stalled_callers_hold_counts_against_the_budget(hookgate, kind):
    proxy = hookgate.serve(max_buffer_memory="1MiB", head_timeout="1h", body_timeout="1h")
    with contextlib.ExitStack() as flood:
        for _ in range(40 if kind == "http2 fields" else 12):
            flood.enter_context(HOARDS[kind](proxy))
        proxy.wait_until(lambda: hits(proxy, "max-buffer-memory"))
        # First windows may overdraw it by an eighth, and the replies that refuse them by another.
        assert proxy.metric("buffered_bytes") <= MIB + MIB // 4
        assert_serves(proxy)
        proxy.wait_until(lambda: Http1(proxy).begin().send(bytes(900 * KIB)).end().reply().status == 200)


def test_an_oversized_hello_is_not_waited_for(proxy, own):
    hello = b"\x01\x01\xff\xff" + bytes(48 * KIB - 4)
    records = (b"\x16\x03\x01\x40\x00" + hello[at:at + 16 * KIB] for at in range(0, len(hello), 16 * KIB))
    own(wire.connect(proxy.port, preamble=b"".join(records)))
    proxy.wait_log("a handshake failed", "larger than 32 KiB")
