"""WebSockets and event streams."""

import os
import subprocess

import pytest

from harness import wire
from harness.backend import CLOSE, Pause
from harness.callers import both_protocols
from harness.http2 import Http2
from harness.process import program
from harness.receivers import Receiver
from harness.sites import SettingsFile, Site
from harness.waiting import PATIENCE, stays

UPGRADE = {"Connection": "keep-alive, Upgrade", "Upgrade": "WebSocket", "Sec-WebSocket-Key": "a2V5"}
AGREEMENT = wire.reply(101, None,
                       {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Accept": "x"})


def echo_bytes(call, connection):
    connection.send(AGREEMENT + b"first")
    while connection.buffer or connection.receive():
        connection.send(connection.read(len(connection.buffer)))
    connection.send(b"last")
    return CLOSE


def open_socket(proxy):
    connection = proxy.connect()
    reply = connection.call("GET", "/live", fields=UPGRADE)
    assert (reply.status, reply.get("Upgrade"), reply.get("Sec-WebSocket-Accept")) == (101, "websocket", "x")
    assert connection.read(5) == b"first"
    return connection


def test_real_peers(hookgate, own, tmp_path, ca):
    page = own(Receiver("ws", tmp_path / "page")).wait_listening()
    proxy = hookgate.serve(backend=page.url, route=None, route_method=None, no_route_check=True)
    subprocess.run([program("node"), tmp_path / "page/socket_caller.js",
                    f"wss://localhost:{proxy.port}/live"],
                   env={**os.environ, "CA": ca.pem.decode()}, check=True, timeout=PATIENCE)
    assert (proxy.metric("tunnels_total"), proxy.metric("calls_total", code=101)) == (1, 1)
    proxy.wait_metric("connections", 0)


def test_each_side_s_last_bytes_arrive(proxy, backend):
    backend.route("/live", echo_bytes)
    connection = open_socket(proxy).send(b"GET /admin HTTP/1.1\r\n\r\n")
    connection.half_close()
    expected = b"GET /admin HTTP/1.1\r\n\r\nlast"
    assert connection.read(len(expected)) == expected and connection.ends()


def test_nothing_passes_unread_before_the_backend_s_101(hookgate, backend):
    backend.route("/admin")
    proxy = hookgate.serve(only_routes=True)
    connection = proxy.connect().send(wire.request("GET", fields=UPGRADE) + wire.request("GET", "/admin"))
    assert [connection.read_reply().status for _ in range(2)] == [200, 404]
    assert [call.path for call in backend.calls] == ["/validate"]


@pytest.mark.parametrize("fields",
                         [{}, {"Connection": "Upgrade", "Upgrade": "h2c"}, {"Upgrade": "websocket"}])
def test_a_101_that_was_not_asked_for_is_a_bad_reply(proxy, backend, fields):
    backend.route("/live", AGREEMENT)
    assert proxy.call("GET", "/live", fields=fields).status == 502
    assert backend.calls[0].get("Upgrade") is None


def test_sockets_do_not_keep_calls_from_the_backend(hookgate, backend):
    backend.route("/live", echo_bytes)
    proxy = hookgate.serve(max_backend_connections=1, backend_timeout="200ms")
    sockets = [open_socket(proxy) for _ in range(3)]
    assert Http2(proxy).call().status == 200
    assert stays(lambda: proxy.metric("connections") >= 3, 0.5)
    assert [each.send(b"still").read(5) for each in sockets] == [b"still"] * 3


def test_a_congested_backend_ends_no_socket(hookgate, backend):
    backend.route("/live", echo_bytes)
    backend.route("/slow", slow := Pause())
    proxy = hookgate.serve(max_backend_connections=1)
    socket = open_socket(proxy)
    calls = [proxy.connect().send(wire.request(target="/slow")) for _ in range(3)]
    assert stays(lambda: proxy.metric("connections") == 4, 4)
    slow.release()
    assert [call.read_reply().status for call in calls] == [200] * 3
    assert socket.send(b"still").read(5) == b"still"


def test_a_socket_ends_with_its_site(hookgate, ca, own, tmp_path):
    kept, removed = (Site(name, tmp_path, ca, own) for name in ["kept.example.com", wire.HOST])
    removed.backend.route("/live", echo_bytes)
    settings = SettingsFile(tmp_path)
    proxy = hookgate.serve(config=settings.write(site=[kept.options, removed.options]))
    socket = open_socket(proxy)
    settings.reload(proxy, site=[kept.options])
    assert socket.ends()


def test_a_silent_socket_ends_at_idle_timeout(hookgate, backend):
    backend.route("/live", echo_bytes)
    assert open_socket(hookgate.serve(idle_timeout="500ms")).ends()


@both_protocols
def test_an_event_stream_outlasts_backend_timeout_and_keeps_no_call_waiting(hookgate, backend, caller):
    proxy = hookgate.serve(max_backend_connections=1, backend_timeout="300ms")
    others = []

    def events(call, connection):
        connection.send(wire.reply(200, None, [("Content-Type", "text/event-stream"), *wire.CHUNKED]))
        connection.send(wire.chunk(b"data: 1\n\n"))
        others.append(stays(lambda: proxy.call().status == 200, 1))
        connection.send(wire.chunk(b"data: 2\n\n") + wire.chunk(b""))

    backend.route("/events", events)
    assert caller(proxy).call("GET", "/events").body == b"data: 1\n\ndata: 2\n\n"
    assert others == [True]
