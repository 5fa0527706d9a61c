"""What the sender signed arrives unchanged, and what only hookgate can know is not left to the sender."""

import pytest

from harness import wire
from harness.waiting import wait_until


def test_target_fields_and_body_arrive_unchanged(proxy, backend):
    target = "/validate/../a//%2e%2E/%7e;x=1?b=%20+&a=1&a=1&empty"
    fields = [("x-lower", "1"), ("X-REPEAT", "a"), ("X-mIxEd_Case", "two  spaces\tand a tab"),
              ("x-repeat", "b"), ("Cookie", "a=1"), ("Cookie", "b=2"), ("X-Empty", ""), ("X-Name", "caf\xe9")]
    body = bytes(range(256)) + b"\r\n0\r\n\r\n"
    backend.route(target.partition("?")[0])
    assert proxy.call("PUT", target, body, fields, host="Hook.Default.svc:443").body == body
    [call] = backend.calls
    assert (call.line, call.body) == (f"PUT {target} HTTP/1.1", body)
    sent = [("Host", "Hook.Default.svc:443"), *fields]
    assert [field for field in call.fields if field[0] != "Content-Length"][:len(sent)] == sent


def test_reply_arrives_unchanged(proxy, backend):
    fields = [("set-cookie", "a=1"), ("X-Odd_CASE", "x"), ("Set-Cookie", "b=2"), ("Location", "/else")]
    backend.route(handler=wire.reply(302, b"moved", fields))
    reply = proxy.call()
    assert (reply.status, reply.body) == (302, b"moved")
    assert [field for field in reply.fields if field[0] not in ("Content-Length", "X-Request-Id")] == fields


def test_hop_by_hop_fields_are_dropped_both_ways(proxy, backend):
    hops = {"Connection": "keep-alive, X-Hop, Upgrade", "X-Hop": "1", "Keep-Alive": "timeout=5",
            "Proxy-Connection": "keep-alive", "Upgrade": "websocket"}
    backend.route(handler=wire.reply(200, b"ok", hops))
    connection = proxy.connect()
    reply = connection.call(body=b"body", fields={**hops, "TE": "gzip"})
    assert (reply.body, backend.calls[0].body) == (b"ok", b"body")
    for message in (backend.calls[0], reply):
        assert [name for name in [*hops, "TE"] if message.get(name) is not None] == []
    assert connection.call().status == 200


def test_connection_field_cannot_remove_the_host_or_the_framing(proxy, backend):
    proxy.call(body=b"body", fields={"Connection": "Host, Content-Length, X-Forwarded-For"})
    [call] = backend.calls
    assert (call.get("Host"), call.body, call.get("X-Forwarded-For")) == (wire.HOST, b"body", "127.0.0.1")


def test_fields_about_the_caller_cannot_be_forged(proxy, backend):
    names = ["Forwarded", "X-Forwarded-For", "x-forwarded-proto", "X-Forwarded-Host", "X-Forwarded-Port",
             "X-Real-IP", "X-Client-Identity"]
    proxy.call(fields=[(spelling, "forged") for name in names for spelling in (name, name.replace("-", "_"))])
    [call] = backend.calls
    assert [field for field in call.fields if "forged" in field[1]] == []
    assert call.values("X-Forwarded-For") == call.values("X-Real-IP") == ["127.0.0.1"]
    assert (call.get("X-Forwarded-Proto"), call.get("X-Forwarded-Host")) == ("https", wire.HOST)
    assert {"for=127.0.0.1", "proto=https"} <= set(call.get("Forwarded").split(";"))
    assert call.get("X-Client-Identity") is None


def test_host_cannot_add_to_the_forwarded_field(proxy, backend):
    assert proxy.call(host='a";for=10.0.0.1;x="').status == 400
    assert backend.calls == []


def test_connections_are_kept_on_both_sides(proxy, backend):
    connection = proxy.connect()
    assert [connection.call().status for _ in range(20)] == [200] * 20
    assert len({call.connection for call in backend.calls}) < 10
    wait_until(lambda: backend.open_connections == 0)
    assert connection.call().status == 200


def test_caller_that_asks_for_close_gets_it(proxy):
    connection = proxy.connect()
    assert connection.call(fields={"Connection": "close"}).closes
    assert connection.ends()


def test_pipelined_calls_are_answered_in_order(proxy):
    bodies = [b"%d" % number * number for number in range(30)]
    connection = proxy.connect().send(b"".join(wire.request(body=body) for body in bodies))
    assert [connection.read_reply().body for _ in bodies] == bodies


def test_request_that_comes_a_byte_at_a_time(proxy, backend):
    connection = proxy.connect()
    for byte in wire.request(body=None, fields=wire.CHUNKED) + wire.chunk(b"slow") + wire.chunk(b""):
        connection.send(bytes([byte]))
    assert connection.read_reply().body == b"slow"


@pytest.mark.parametrize("method, status, fields", [
    ("HEAD", 200, {"Content-Length": "1234"}),
    ("HEAD", 200, dict(wire.CHUNKED)),
    ("GET", 204, {}),
    ("GET", 304, {"Content-Length": "1234"}),
], ids=["head", "head-chunked", "204", "304"])
def test_replies_that_have_no_body(proxy, backend, method, status, fields):
    backend.route("/empty", wire.reply(status, None, fields))
    connection = proxy.connect()
    reply = connection.call(method, "/empty")
    assert (reply.status, reply.get("Content-Length")) == (status, fields.get("Content-Length"))
    assert connection.call(body=b"next").body == b"next"


def test_interim_replies_pass(proxy, backend):
    backend.route(handler=wire.reply(102, None) + wire.reply(103, None, {"Link": "</a>"}) + wire.reply(200))
    connection = proxy.connect().send(wire.request())
    replies = [connection.read_reply() for _ in range(3)]
    assert [reply.status for reply in replies] == [102, 103, 200]
    assert [reply.get("Link") for reply in replies] == [None, "</a>", None]


def test_expect_100_continue_is_answered_without_the_backend(proxy, backend):
    connection = proxy.connect()
    assert connection.call(body=None, fields={"Expect": "100-continue", "Content-Length": 4}).status == 100
    assert connection.send(b"body").read_reply().body == b"body"
    assert backend.calls[0].get("Expect") is None


def test_http_1_0_caller_gets_neither_chunks_nor_interim_replies(proxy, backend):
    chunks = wire.chunk(b"old ") + wire.chunk(b"friend") + wire.chunk(b"")
    backend.route(handler=wire.reply(103, None) + wire.reply(200, None, wire.CHUNKED) + chunks)
    connection = proxy.connect().send(b"GET /validate HTTP/1.0\r\n\r\n")
    reply = connection.read_reply()
    assert (reply.status, reply.get("Transfer-Encoding"), reply.body) == (200, None, b"old friend")
    assert connection.ends()
    assert backend.calls[0].get("Host") == f"127.0.0.1:{backend.port}"


def test_http_1_0_caller_can_keep_its_connection(proxy):
    request = wire.head("POST /validate HTTP/1.0", {"Connection": "keep-alive", "Content-Length": 0})
    connection = proxy.connect()
    assert [connection.send(request).read_reply().get("Connection") for _ in range(2)] == ["keep-alive"] * 2


def test_connect_is_refused(proxy, backend):
    assert proxy.call("CONNECT", f"127.0.0.1:{backend.port}").status == 405
    assert backend.calls == backend.strays == []


AMBIGUOUS = {
    "length and chunked": "Host: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "two lengths": "Host: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "signed length": "Host: a\r\nContent-Length: +2\r\n\r\nab",
    "chunked not last": "Host: a\r\nTransfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
    "space before colon": "Host: a\r\nContent-Length : 2\r\n\r\nab",
    "folded field": "Host: a\r\nX-A: 1\r\n Content-Length: 2\r\n\r\nab",
    "bare line feed": "Host: a\nContent-Length: 2\r\n\r\nab",
    "bad chunk size": "Host: a\r\nTransfer-Encoding: chunked\r\n\r\n0x2\r\nab\r\n0\r\n\r\n",
    "two hosts": "Host: a\r\nHost: b\r\n\r\n",
    "no host": "\r\n",
}


def test_ambiguous_framing_gets_400(proxy, backend):
    for name, rest in AMBIGUOUS.items():
        connection = proxy.connect().send(f"POST /validate HTTP/1.1\r\n{rest}".encode())
        assert connection.read_reply().status == 400, name
        assert connection.ends(), name
    assert backend.calls == backend.strays == []
