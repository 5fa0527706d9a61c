"""Odd requests and replies that have one meaning are taken, and written out in the strict form."""

import pytest

from harness.backend import CLOSE
from harness.callers import both_protocols
from harness.http2 import RawHttp2, headers, pseudo
from harness.wire import HOST, reply


def request(line, *fields, host=HOST):
    fields = [*([f"Host: {host}"] if host else []), *fields, "Content-Length: 2"]
    return "\r\n".join([line, *fields, "", "ok"]).encode()


def delivered(proxy, backend, text):
    """What the backend got. The call after it shows that hookgate found where the request ends."""
    connection = proxy.connect().send(text)
    assert connection.read_reply().body == b"ok", text
    call = backend.calls[-1]
    assert connection.call(body=b"next").body == b"next"
    return call


@pytest.mark.parametrize("target", ["/validate?t=grüße".encode(), "/grüße".encode(), b"/validate?t=\xfc\xff"])
def test_a_target_beyond_ascii_arrives_unchanged(hookgate, backend, target):
    proxy = hookgate.serve(access_log=True)
    target = target.decode("latin-1")
    backend.route(target.partition("?")[0])
    assert proxy.call(target=target).status == 200
    assert [call.line for call in backend.calls] == [f"POST {target} HTTP/1.1"]


def test_a_target_beyond_ascii_arrives_over_http2(proxy, backend):
    target = "/validate?t=grüße".encode().decode("latin-1")
    assert RawHttp2(proxy).send(headers(pseudo(path=target))).verdict() == 200
    assert backend.calls[0].target == target


def test_an_absolute_target_arrives_as_its_path(proxy, backend):
    backend.route("/")
    for target, host, expected in [
        (f"https://{HOST}:443/validate", HOST, "/validate"),
        (f"https://{HOST}/validate?a=https://b/", HOST, "/validate?a=https://b/"),
        (f"https://{HOST}/validate", f"{HOST}:8443", "/validate"),
        (f"HTTP://{HOST.upper()}.:443/validate", f"{HOST}:443", "/validate"),
        ("https://[::1]:443/validate", "[::1]", "/validate"),
        (f"https://{HOST}", HOST, "/"),
        (f"https://{HOST}?a", HOST, "/?a"),
    ]:
        call = delivered(proxy, backend, request(f"POST {target} HTTP/1.1", host=host))
        assert (call.target, call.get("Host")) == (expected, host)


def test_an_absolute_target_stands_for_host_in_http_1_0(proxy, backend):
    text = request(f"POST https://{HOST}/validate HTTP/1.0", "Connection: keep-alive", host=None)
    call = delivered(proxy, backend, text)
    assert (call.target, call.get("Host")) == ("/validate", HOST)


def test_an_odd_request_line_is_written_out_clean(proxy, backend):
    for line in ["POST  /validate  HTTP/1.1 ", "\r\nPOST /validate HTTP/1.1", "BAN /validate HTTP/1.1",
                 "VERSION-CONTROL /validate HTTP/1.1"]:
        assert delivered(proxy, backend, request(line)).line == " ".join(line.split())


def test_odd_request_fields_are_written_out_clean(proxy, backend):
    fields = ["X-List[0]: a", "X-Type/Name: b", "X-Title: a\x1bb\x7f", "Expect:", "Expect: 200", "X-Last: c"]
    call = delivered(proxy, backend, request("POST /validate HTTP/1.1", *fields))
    assert call.fields[:4] == [("Host", HOST), ("X-Title", "a b"), ("X-Last", "c"), ("Content-Length", "2")]


OK = b"HTTP/1.1 200 OK\r\n"
REST = b"X-A: b\r\nContent-Length: 2\r\n\r\nok"
CHUNKED_HEAD = OK + b"X-A: b\r\nTransfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"2\r\nok\r\n0\r\n\r\n"
REPLIES = {
    "bare LFs": (OK + REST).replace(b"\r\n", b"\n"),
    "some bare LFs": OK + REST.replace(b"\r\n", b"\n", 2),
    "doubled CRs": (OK + REST).replace(b"\r\n", b"\r\r\n"),
    "bare LFs in an interim reply": b"HTTP/1.1 100 Continue\n\n" + OK + REST,
    "no reason": b"HTTP/1.1 200\n" + REST,
    "no space before the reason": b"HTTP/1.1 200OK\r\n" + REST,
    "two spaces before the status": b"HTTP/1.1  200 OK\r\n" + REST,
    "a substatus": b"HTTP/1.1 200.1 OK\r\n" + REST,
    "HTTP/1.2": b"HTTP/1.2 200 OK\r\n" + REST,
    "a line with no colon": OK + b"nonsense\r\n" + REST,
    "names that are no tokens": OK + "A[0]: b\r\nGrüße: c\r\n".encode() + REST,
    "a control character in a value": OK + REST.replace(b"b", b"b\x01"),
    "a tab after the length": OK + REST.replace(b"2", b"2\t"),
    "bare LFs around chunks": CHUNKED_HEAD + CHUNKS.replace(b"\r\n", b"\n"),
    "blanks after chunk sizes": CHUNKED_HEAD + b"2  \r\nok\r\n0\t\r\n\r\n",
    "an odd chunk extension": CHUNKED_HEAD + b'2 ; a = "b\r\nok\r\n0;\r\n\r\n',
    "an odd trailer": CHUNKED_HEAD + b"2\r\nok\r\n0\r\nnot a field\n\r\n",
}
DOUBTFUL_REPLIES = {
    "HTTP/2": b"HTTP/2 200\r\n" + REST,
    "HTTP/2.0": b"HTTP/2.0 200 OK\r\n" + REST,
    "HTTP/0.9": b"HTTP/0.9 200 OK\r\n" + REST,
    "the same length twice": OK + b"Content-Length: 2\r\n" + REST,
    "the identity coding": OK + b"Transfer-Encoding: identity\r\n" + REST,
    "chunked twice": CHUNKED_HEAD.replace(OK, OK + b"Transfer-Encoding: chunked\r\n") + CHUNKS,
    "chunks in HTTP/1.0": CHUNKED_HEAD.replace(OK, b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n") + CHUNKS,
}


def assert_clean(answer, name):
    own = (":status", "content-length", "transfer-encoding", "x-request-id")
    fields = [(key.lower(), value) for key, value in answer.fields if key.lower() not in own]
    assert (answer.status, fields, answer.body) == (200, [("x-a", "b")], b"ok"), name
    assert len(answer.values("Content-Length") + answer.values("Transfer-Encoding")) <= 1, name


@both_protocols
def test_an_odd_reply_is_written_out_clean(proxy, backend, caller):
    connection = caller(proxy)
    for name, text in REPLIES.items():
        backend.route(handler=text)
        assert_clean(connection.call(), name)
    assert len({call.connection for call in backend.calls}) < len(REPLIES), "connections are not kept"


@both_protocols
def test_a_reply_with_doubtful_framing_is_the_last_on_its_connection(proxy, backend, caller):
    connection = caller(proxy)
    for name, text in DOUBTFUL_REPLIES.items():
        backend.route(handler=text)
        assert_clean(connection.call(), name)
    backend.route()
    assert connection.call().status == 200
    assert len({call.connection for call in backend.calls}) == len(backend.calls)


def test_the_caller_gets_no_bare_line_end(proxy, backend):
    backend.route(handler=b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok")
    text = request("POST /validate HTTP/1.1", "Connection: close", "X-Request-Id: 1")
    heard = proxy.connect().send(text).read_to_end()
    assert heard.replace(b"X-Request-Id: 1\r\nConnection: close\r\n", b"") == reply(200, b"ok")


def test_a_body_that_runs_to_the_close_keeps_its_leading_line_ends(proxy, backend):
    backend.route(handler=lambda call, wire: wire.send(b"HTTP/1.0 200 OK\n\n\n\r\nok") and CLOSE)
    assert proxy.call().body == b"\n\r\nok"
