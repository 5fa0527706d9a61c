"""Backends that fail without refusing, and callers and replies whose fate is unclear."""

import http.server
import signal
import socket
import ssl
import threading

import pytest

from harness import wire
from harness.backend import CLOSE, Pause
from harness.ports import free_port
from harness.waiting import PATIENCE, stays, wait_until


def test_a_late_404_from_before_a_restart_is_never_sent_again(hookgate, backend):
    proxy = hookgate.serve(hold="60s")
    may_answer = threading.Event()

    def not_found(call, connection):
        may_answer.wait(PATIENCE)
        return wire.reply(404, b"no such order")

    backend.route(handler=not_found)
    caller = proxy.connect().send(wire.request(body=b"charge"))
    wait_until(lambda: backend.calls)
    backend.close_port()
    proxy.wait_unready("refused")
    backend.start(routes=[])
    proxy.wait_unready("404")
    backend.route(handler=not_found)
    proxy.wait_ready()
    may_answer.set()
    reply = caller.read_reply()
    assert (reply.status, reply.get("Retry-After")) == (502, None)
    assert [call.body for call in backend.calls] == [b"charge"]


def test_a_502_on_a_route_has_the_route_checked(proxy, backend):
    backend.route(handler=wire.reply(502))
    checks = len(backend.checks)
    assert proxy.call().status == 502
    wait_until(lambda: len(backend.checks) > checks)


def test_a_caller_that_gives_up_has_the_backend_checked(proxy, backend):
    backend.route(handler=(pause := Pause()))
    checks = len(backend.checks)
    caller = proxy.connect().send(wire.request())
    wait_until(lambda: backend.calls)
    assert stays(lambda: len(backend.checks) == checks, 0.7)
    caller.close()
    wait_until(lambda: len(backend.checks) > checks)
    pause.release()


def test_a_withheld_404_that_no_check_decides_ends_with_the_backend_timeout(hookgate, backend):
    proxy = hookgate.serve(backend_timeout="500ms")
    backend.answer_check = lambda call, connection: connection.ends() and CLOSE
    backend.routes.clear()
    assert proxy.call(body=b"x").status == 504
    assert proxy.ready()


def test_a_queued_upload_whose_caller_left_is_not_delivered(hookgate, backend):
    proxy = hookgate.serve(max_backend_connections=1)
    backend.route("/slow", pause := Pause())
    first = proxy.connect().send(wire.request(target="/slow"))
    wait_until(lambda: backend.calls)
    leaver = proxy.connect().send(wire.request(body=b"x" * 40000))
    socket.socket.shutdown(leaver.socket, socket.SHUT_WR)
    proxy.wait_metric("calls_total", 1, code=499)
    pause.release()
    assert first.read_reply().status == 200
    assert stays(lambda: [call.path for call in backend.calls] == ["/slow"], 0.3)


def test_a_reply_cut_by_the_drain_timeout_does_not_look_whole(hookgate, backend, ca):
    def half(call, connection):
        connection.send(wire.reply(200, None, wire.CHUNKED) + wire.chunk(b"first half"))
        connection.ends()
        return CLOSE

    proxy = hookgate.serve(drain_delay="0s", drain_timeout="300ms")
    backend.route(handler=half)
    plain = socket.create_connection(("127.0.0.1", proxy.port), PATIENCE)
    caller = wire.Wire(ca.trust.wrap_socket(plain, server_hostname=wire.HOST, suppress_ragged_eofs=False))
    caller.send(b"POST /validate HTTP/1.0\r\nContent-Length: 0\r\n\r\n").read_head()
    proxy.stop(signal.SIGTERM)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        while caller.socket.recv(100):
            pass


def test_a_caller_that_sends_everything_before_reading_gets_its_refusal(hookgate, backend):
    proxy = hookgate.serve(max_body_size="1KiB")
    request = wire.request(body=b"x" * 30000)
    caller = proxy.connect()
    for start in range(0, len(request), 1000):
        caller.send(request[start:start + 1000])
        assert stays(lambda: proxy.metric("connections") == 1, 0.1)
    assert caller.read_reply().status == 413


def test_a_kept_connection_does_not_shut_checks_out_of_a_single_threaded_backend(hookgate):
    checks = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            if self.path == "/health":
                checks.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", free_port()), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        proxy = hookgate.serve(backend=f"http://127.0.0.1:{server.server_port}", route=None,
                               health_path="/health")
        caller, wanted = proxy.connect(), len(checks) + 3
        wait_until(lambda: caller.call("GET").status == 200 and len(checks) >= wanted)
        assert proxy.lines("warning not ready") == []
        proxy.stop()
        server.shutdown()


def test_a_go_tls_server_named_as_plain_http_is_not_ready(hookgate, backend):
    complaint = b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n"
    backend.answer_check = lambda call, connection: connection.send(complaint) and CLOSE
    proxy = hookgate.start()
    proxy.wait_unready("it serves TLS", "https://")
    assert proxy.refuses()
