"""A backend that is slow keeps its calls and its port. One that is frozen also fails the probes."""

import http.server
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.backend import Backend, BackendProcess, Pause
from harness.isolation import ran_in_own_network
from harness.load import Load
from harness.ports import free_port
from harness.process import program
from harness.waiting import PATIENCE, stays, wait_until


def is_live(proxy):
    return proxy.probe("/livez/backend").status == 200


def test_a_frozen_backend_fails_readiness_and_liveness_but_keeps_its_calls(hookgate, own, tmp_path):
    backend = own(BackendProcess(tmp_path)).start()
    ways = [{}, {"no_route_check": True}]
    proxies = [hookgate.serve(backend=backend.url, hold="0s", **way) for way in ways]
    assert all(map(is_live, proxies))
    backend.process.signal(signal.SIGSTOP)
    for proxy in proxies:
        proxy.wait_unready("answered nothing")
        assert (is_live(proxy), proxy.probe("/livez").status, proxy.metric("backend_up")) == (False, 200, 0)
    callers = [proxy.connect().send(wire.request(body=b"kept")) for proxy in proxies]

    backend.process.signal(signal.SIGCONT)
    assert [caller.read_reply().body for caller in callers] == [b"kept"] * len(proxies)
    for proxy in proxies:
        assert is_live(proxy.wait_ready()) and proxy.lines("port closed") == []


def test_handlers_that_all_hang_fail_liveness_once_a_caller_gives_up(hookgate, backend):
    proxy = hookgate.serve()
    backend.answer_check = pause = Pause()
    backend.route(handler=pause)
    caller = proxy.connect().send(wire.request())
    assert stays(lambda: len(backend.calls) <= 1, 0.7)
    caller.close()
    proxy.wait_until(lambda: not is_live(proxy))
    pause.release()
    assert is_live(proxy.wait_ready())


def test_liveness_passes_while_a_certificate_is_awaited(hookgate, certs, backend, own):
    certs.remove()
    backend.stop()
    not_accepting = own(socket.create_server(("127.0.0.1", free_port())))
    refused, silent = (hookgate.start(backend=url, name="localhost") for url in (
        backend.url, "http://127.0.0.1:%d" % not_accepting.getsockname()[1]))
    refused.wait_unready("refused")
    silent.wait_unready("answered nothing")
    assert is_live(refused) and is_live(silent)


def test_checks_that_hang_do_not_count_while_calls_are_answered(hookgate, backend):
    backend.route("/health")
    proxy = hookgate.serve(health_path="/health")
    backend.route("/health", pause := Pause())
    assert stays(lambda: proxy.call().status == 200 and proxy.ready(), 11)
    pause.release()


def test_a_backend_that_listens_long_before_it_answers_keeps_its_port_and_calls(hookgate, backend):
    proxy = hookgate.serve(hold="2s")
    backend.stop()
    proxy.wait_unready("refused")
    booted, answer = threading.Event(), backend.answer_check
    backend.answer_check = lambda check, connection: booted.wait(PATIENCE) and answer(check, connection)
    backend.start()
    caller = proxy.connect().send(wire.request(body=b"early"))
    assert stays(lambda: not proxy.refuses(), 4)
    booted.set()
    assert caller.read_reply().body == b"early"


@pytest.fixture
def serial_backend():
    """It keeps connections alive, and serves no other until one has closed."""
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(wire.reply(404 if body == b"absent" else 200, body))

        def do_GET(self):
            self.wfile.write(wire.reply(200 if self.path == "/validate" else 404))

    with http.server.HTTPServer(("127.0.0.1", free_port()), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_no_call_starves_behind_a_kept_connection(hookgate, serial_backend):
    """Counted in the calls that overtake one, since a starved call is overtaken for as long as they come."""
    proxy = hookgate.serve(backend=serial_backend, route_method="GET")
    with Load.on(proxy, callers=1, pause=0.02) as load, ThreadPoolExecutor(4) as pool:
        def overtaken(body):
            before = len(load.outcomes)
            assert proxy.call(body=body).body == body
            return len(load.outcomes) - before

        load.advance(3)
        assert max(pool.map(overtaken, [b"present", b"absent"] * 20)) < 50
    assert load.failures == []
    proxy.stop()


def test_the_applications_404_waits_for_a_slow_check(proxy, backend):
    pause, usual = Pause(), backend.answer_check
    answers = iter([pause])
    backend.answer_check = lambda check, on: next(answers, usual)(check, on)
    backend.route(handler=wire.reply(404, b"no such order"))
    assert proxy.call().body == b"no such order"
    pause.release()


def test_a_host_that_answers_no_connection_is_lost(request, tmp_path, hookgate, own):
    if ran_in_own_network(request, tmp_path, f"{program('ip')} address add 192.0.2.1/32 dev lo"):
        return
    backend = own(Backend(host="192.0.2.1")).start()
    proxy = hookgate.serve(backend=backend.url, hold="0s")
    backend.drop_new_connections()
    proxy.wait_unready("connection attempts get no answer")
    wait_until(proxy.refuses)
    backend.stop()
    backend.start()
    assert proxy.wait_ready().call().status == 200
