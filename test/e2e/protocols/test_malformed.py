"""Requests that servers could read in several ways are refused, and none reaches the backend whole."""

import signal
import struct

import pytest

from harness import http2
from harness.callers import assert_serves
from harness.http2 import RawHttp2, data, frame, headers, pseudo
from harness.waiting import wait_until

LINE = b"POST /validate HTTP/1.1\r\n"
HOST = b"Host: hook.default.svc\r\n"
CHUNKS = b"5\r\nhello\r\n0\r\n\r\n"
SMUGGLED = b"POST /validate HTTP/1.1\r\nHost: smuggled\r\nContent-Length: 0\r\n\r\n"


def with_fields(*fields, body=b"hello"):
    return LINE + HOST + b"".join(field + b"\r\n" for field in fields) + b"\r\n" + body


def with_coding(*fields):
    return with_fields(*fields, body=CHUNKS)


def with_chunks(body):
    return with_fields(b"Transfer-Encoding: chunked", body=body)


def with_line(line):
    return line + b"\r\n" + HOST + b"\r\n"


HTTP1 = {
    "length, then chunked": with_coding(b"Content-Length: 4", b"Transfer-Encoding: chunked"),
    "chunked, then length": with_coding(b"Transfer-Encoding: chunked", b"Content-Length: 4"),
    "two lengths that differ": with_fields(b"Content-Length: 5", b"Content-Length: 0"),
    "two equal lengths": with_fields(b"Content-Length: 5", b"Content-Length: 5"),
    "a list of lengths": with_fields(b"Content-Length: 5, 5"),
    "a length with a plus": with_fields(b"Content-Length: +5"),
    "a negative length": with_fields(b"Content-Length: -5"),
    "a hexadecimal length": with_fields(b"Content-Length: 0x5"),
    "a length with a gap": with_fields(b"Content-Length: 0 5"),
    "an empty length": with_fields(b"Content-Length:"),
    "a length that wraps to 5": with_fields(b"Content-Length: 18446744073709551621"),
    "a length with an underscore": with_fields(b"Content_Length: 5"),
    "a space before the colon": with_fields(b"Content-Length : 5"),
    "a tab before the colon": with_coding(b"Transfer-Encoding\t: chunked"),
    "chunked twice in a list": with_coding(b"Transfer-Encoding: chunked, chunked"),
    "chunked in two fields": with_coding(b"Transfer-Encoding: chunked", b"Transfer-Encoding: chunked"),
    "a coding before chunked": with_coding(b"Transfer-Encoding: gzip, chunked"),
    "a coding after chunked": with_coding(b"Transfer-Encoding: chunked, identity"),
    "the identity coding": with_fields(b"Transfer-Encoding: identity", b"Content-Length: 5"),
    "a coding like chunked": with_coding(b"Transfer-Encoding: xchunked"),
    "quoted chunked": with_coding(b'Transfer-Encoding: "chunked"'),
    "a vertical tab before chunked": with_coding(b"Transfer-Encoding: \x0bchunked"),
    "an empty coding": with_fields(b"Transfer-Encoding:", b"Content-Length: 5"),
    "a coding with an underscore": with_coding(b"Transfer_Encoding: chunked", b"Content-Length: 4"),
    "a folded coding": with_coding(b"Transfer-Encoding:", b" chunked"),
    "chunked in HTTP/1.0": with_chunks(CHUNKS).replace(b"HTTP/1.1", b"HTTP/1.0"),
    "a folded value": with_fields(b"X-A: b", b" Content-Length: 5"),
    "a space before the first field": LINE + b" " + HOST + b"\r\n",
    "a bare LF in a value": with_fields(b"X-A: b\nContent-Length: 5"),
    "a bare CR in a value": with_fields(b"X-A: b\rContent-Length: 5"),
    "a NUL in a value": with_fields(b"X-A: b\0c"),
    "a NUL in a name": with_fields(b"X\0A: b"),
    "a name beyond ASCII": with_coding("Transfer-Encodıng: chunked".encode()),
    "an empty name": with_fields(b": b"),
    "a field with no colon": with_fields(b"Content-Length 5"),
    "bare LFs throughout": with_fields().replace(b"\r\n", b"\n"),
    "a bare LF that ends the head": LINE + HOST + b"\n",
    "no Host": LINE + b"\r\n",
    "two Hosts": with_fields(b"Host: other"),
    "an empty Host": LINE + b"Host:\r\n\r\n",
    "a list of Hosts": LINE + b"Host: a, b\r\n\r\n",
    "a Host with a user": LINE + b"Host: a@b\r\n\r\n",
    "a Host with a path": LINE + b"Host: a/b\r\n\r\n",
    "a target on another host": with_line(b"POST https://other/validate HTTP/1.1"),
    "a target on a longer host": with_line(b"POST https://hook.default.svc.other/validate HTTP/1.1"),
    "a target with a user": with_line(b"POST https://hook.default.svc:1@other/validate HTTP/1.1"),
    "a target on another port": b"POST https://a:1/validate HTTP/1.1\r\nHost: a:2\r\n\r\n",
    "an absolute target and no Host": b"POST https://a/validate HTTP/1.1\r\n\r\n",
    "a length with a slash": with_fields(b"Content/Length: 5"),
    "a coding folded onto a dropped field": with_coding(b"X[0]: a", b" Transfer-Encoding: chunked"),
    "a relative target": with_line(b"POST validate HTTP/1.1"),
    "a space in the target": with_line(b"POST /validate x HTTP/1.1"),
    "a tab in the target": with_line(b"POST /validate\tx HTTP/1.1"),
    "a fragment in the target": with_line(b"POST /validate#x HTTP/1.1"),
    "a star with POST": with_line(b"POST * HTTP/1.1"),
    "a method in lower case": with_line(b"post /validate HTTP/1.1"),
    "HTTP/0.9": with_line(b"GET /validate"),
    "HTTP/1.2": with_line(b"POST /validate HTTP/1.2"),
    "HTTP/2.0 in text": with_line(b"POST /validate HTTP/2.0"),
    "the HTTP/2 preface": http2.PREFACE,
    "a chunk size with 0x": with_chunks(b"0x" + CHUNKS),
    "a negative chunk size": with_chunks(b"-" + CHUNKS),
    "a space before a chunk size": with_chunks(b" " + CHUNKS),
    "an empty chunk size": with_chunks(b"\r\n\r\n"),
    "a chunk size that wraps to 5": with_chunks(b"1000000000000000" + CHUNKS),
    "a chunk longer than its size": with_chunks(b"4\r\nhello\r\n0\r\n\r\n"),
    "a bare LF after a chunk size": with_chunks(b"5\nhello\r\n0\r\n\r\n"),
    "a bare LF after a chunk": with_chunks(b"5\r\nhello\n0\r\n\r\n"),
    "a bare LF in a chunk extension": with_chunks(b"5;a\nb\r\nhello\r\n0\r\n\r\n"),
    "a request in the trailers": with_chunks(b"0\r\n"),
    "a bare LF that ends the trailers": with_chunks(b"0\r\nX-A: b\r\n\n"),
}


def opening(*fields, **changes):
    return headers([*pseudo(**changes), *fields], flags=0)


def whole(*fields, **changes):
    return opening(*fields, **changes) + data(b"hello")


FIVE = ("content-length", "5")
HTTP2 = {
    "more data than the length": opening(FIVE) + data(b"hello" + SMUGGLED),
    "more data, in a later frame": opening(FIVE) + data(b"hello", flags=0) + data(SMUGGLED),
    "data after a length of 0": opening(("content-length", "0")) + data(SMUGGLED),
    "less data than the length": opening(("content-length", "6")) + data(b"hello"),
    "a length and no data": headers([*pseudo(), FIVE]),
    "two lengths": whole(FIVE, ("content-length", "0")),
    "a length with a plus": whole(("content-length", "+5")),
    "a list of lengths": whole(("content-length", "5, 5")),
    "a length that wraps to 5": whole(("content-length", "18446744073709551621")),
    "a length with an underscore": whole(("content_length", "0")),
    "a coding": opening(("transfer-encoding", "chunked")) + data(b"0\r\n\r\n" + SMUGGLED),
    "a coding with an underscore": whole(("transfer_encoding", "chunked")),
    "a name in capitals": whole(("Transfer-Encoding", "chunked")),
    "a Connection field": whole(("connection", "host")),
    "an Upgrade field": whole(("upgrade", "h2c")),
    "TE other than trailers": whole(("te", "chunked")),
    "CRLF in a value": whole(("x-a", "b\r\ntransfer-encoding: chunked")),
    "LF in a value": whole(("x-a", "b\ncontent-length: 0")),
    "NUL in a value": whole(("x-a", "b\0c")),
    "a space before a value": whole(("x-a", " b")),
    "CRLF in a cookie": whole(("cookie", "a=b\r\n\r\nGET /")),
    "CRLF in a name": whole(("x-a: b\r\ntransfer-encoding", "chunked")),
    "a colon in a name": whole(("transfer-encoding:chunked", "")),
    "a space after a name": whole(("transfer-encoding ", "chunked")),
    "an empty name": whole(("", "b")),
    "CRLF in the path": whole(path="/validate HTTP/1.1\r\nhost: a\r\n\r\nGET /"),
    "a space in the path": whole(path="/validate x"),
    "a fragment in the path": whole(path="/validate#x"),
    "a relative path": whole(path="validate"),
    "a path on another host": whole(path="https://other/validate"),
    "such a path, under another scheme": whole(path="https://other/validate", scheme="ftp"),
    "an absolute path on the same host": whole(path="https://a/validate", scheme="ftp", authority="a"),
    "an empty path": whole(path=""),
    "no path": whole(path=None),
    "two paths": whole((":path", "/other")),
    "a request line in the method": whole(method="GET /validate HTTP/1.1"),
    "a method in lower case": whole(method="post"),
    "an empty method": whole(method=""),
    "no method": whole(method=None),
    "no scheme": whole(scheme=None),
    "no authority": whole(authority=None),
    "two authorities": whole((":authority", "other")),
    "a Host that differs": whole(("host", "other")),
    "two Hosts": whole(("host", "a"), ("host", "b"), authority=None),
    "CRLF in the authority": whole(authority="a\r\nx-a: b"),
    "a user in the authority": whole(authority="a@b"),
    "an unknown pseudo-field": whole((":verb", "GET")),
    "a pseudo-field after a field": whole(("x-a", "b"), (":path", "/validate"), path=None),
    "a pseudo-field in the trailers": opening(FIVE) + data(b"hello", flags=0) + headers([(":path", "/")]),
    "CRLF in the trailers": opening() + data(b"hello", flags=0) + headers([("x-a", "b\r\n\r\nGET /")]),
    "trailers that do not end the stream": opening(FIVE) + data(b"hello", flags=0) + headers([], flags=0),
    "a block that cannot be decoded": frame(http2.HEADERS, 5, 1, http2.block(pseudo()) + b"\xff\xff\x7f"),
    "data in the middle of a block": frame(http2.HEADERS, 0, 1, http2.block(pseudo())) + data(b"hello"),
    "more padding than frame": opening(FIVE) + data(b"\xffhello", flags=9),
    "a window past its limit": opening(FIVE) + frame(
        http2.WINDOW_UPDATE, 0, 1, struct.pack(">I", http2.LARGEST)) + data(b"hello"),
}


@pytest.fixture
def proxy(hookgate, backend):
    """Has a warm connection to the backend, so that whatever is let through is sent at once."""
    proxy = hookgate.serve()
    assert_serves(proxy)
    backend.calls.clear()
    return proxy


def assert_nothing_arrived(proxy, backend):
    wait_until(lambda: backend.open_connections == 0)
    assert backend.calls + backend.strays == []
    assert_serves(proxy)


@pytest.mark.parametrize("target", ["/validate", "/validate?grüße"], ids=["ascii", "utf-8"])
def test_http1(proxy, backend, target):
    """What lets an odd target through must loosen nothing else."""
    def verdict(text):
        connection = proxy.connect().send(text.replace(b"/validate", target.encode()) + SMUGGLED)
        reply = connection.read_reply()
        return reply.status, reply.closes and connection.ends()

    assert {name: found for name, text in HTTP1.items() if (found := verdict(text)) != (400, True)} == {}
    assert_nothing_arrived(proxy, backend)


def test_http2(proxy, backend):
    refusals = (400, "reset PROTOCOL_ERROR", "goaway PROTOCOL_ERROR", "goaway COMPRESSION_ERROR",
                "reset FLOW_CONTROL_ERROR", "goaway FLOW_CONTROL_ERROR")
    verdicts = {name: RawHttp2(proxy).send(frames).verdict() for name, frames in HTTP2.items()}
    assert {name: verdict for name, verdict in verdicts.items() if verdict not in refusals} == {}
    assert_nothing_arrived(proxy, backend)


def test_the_tables_differ_from_sound_requests_only_in_their_faults(proxy):
    for text in (with_fields(b"Content-Length: 5"), with_chunks(CHUNKS), with_line(LINE.strip())):
        assert proxy.connect().send(text).read_reply().status == 200
    for frames in (whole(), whole(FIVE), opening(FIVE) + data(b"hello", flags=0) + headers([("x-a", "b")])):
        assert RawHttp2(proxy).send(frames).verdict() == 200


def test_connect_opens_no_tunnel(proxy, backend):
    target = f"127.0.0.1:{backend.port}"
    assert proxy.connect().send(with_line(f"CONNECT {target} HTTP/1.1".encode())).read_reply().status == 405
    frames = opening(method="CONNECT", authority=target, path=None, scheme=None)
    assert RawHttp2(proxy).send(frames).verdict() == 405
    assert_nothing_arrived(proxy, backend)


@pytest.mark.parametrize("ending", [http2.reset(), data(SMUGGLED), b""], ids=["reset", "overrun", "hang-up"])
def test_a_body_that_the_backend_has_begun_to_read_never_looks_whole(proxy, backend, ending):
    received = []

    def read_all(call, wire):
        try:
            received.append(wire.read(4))
            received.append(wire.read_to_end())
        except ConnectionResetError:
            received.append(("reset", bytes(wire.buffer)))

    backend.route(handler=read_all, streaming=True)
    caller = RawHttp2(proxy).send(opening(FIVE) + data(b"hello", flags=0))
    wait_until(lambda: received)
    caller.send(ending) if ending else caller.wire.close()
    wait_until(lambda: len(received) == 2)
    assert received == [b"hell", ("reset", b"")]


def test_a_last_frame_that_overruns_its_window_does_not_complete_the_body(proxy, backend):
    caller, size = RawHttp2(proxy), http2.FIRST_WINDOW + 1
    http2.read_frame(caller.wire)
    assert caller.send(frame(http2.SETTINGS, 1) + headers(pseudo())).verdict() == 200
    caller.send(headers([*pseudo(), ("content-length", size)], flags=0, stream=3))
    assert caller.send(headers(pseudo(), stream=5)).verdict(5) == 200
    proxy.signal(signal.SIGSTOP)  # So that one read takes the whole frame.
    caller.send(data(bytes(size), stream=3))
    proxy.signal(signal.SIGCONT)
    verdict = caller.verdict(3)
    wait_until(lambda: backend.open_connections == 0)
    # Should the frame come in parts after all, the window opens in time.
    assert (verdict, len(backend.calls)) in [
        ("reset FLOW_CONTROL_ERROR", 2), ("goaway FLOW_CONTROL_ERROR", 2), (200, 3)]


@pytest.mark.parametrize("frames, verdict", [
    (http2.data(b"late", stream=5), "reset STREAM_CLOSED"),
    (http2.headers(http2.pseudo(), stream=5), "goaway STREAM_CLOSED"),
    (http2.headers(http2.pseudo(), stream=3), "goaway STREAM_CLOSED"),
    (http2.frame(http2.PRIORITY, 0, 0, bytes(5)), "goaway PROTOCOL_ERROR"),
    (http2.frame(http2.PRIORITY, 0, 7, b"\0\0\0\7\0"), "goaway PROTOCOL_ERROR"),
], ids=["data", "headers", "lower stream", "priority of no stream", "priority on itself"])
def test_frames_for_streams_that_cannot_have_them(proxy, backend, frames, verdict):
    caller = http2.RawHttp2(proxy).send(http2.headers(http2.pseudo(), stream=5))
    assert caller.verdict(5) == 200
    assert (caller.send(frames).verdict(5), len(backend.calls)) == (verdict, 1)


def test_a_malformed_request_ends_only_its_own_stream(proxy):
    caller = http2.RawHttp2(proxy).send(http2.headers([*http2.pseudo(), ("X-Capital", "1")]))
    assert caller.verdict(1) == "reset PROTOCOL_ERROR"
    assert caller.send(http2.headers(http2.pseudo(), stream=3)).verdict(3) == 200
