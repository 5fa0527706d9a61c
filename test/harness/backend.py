"""A webhook that records what reaches it, and does what the test says."""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from .ports import free_port, refuses
from .process import Process
from .waiting import PATIENCE, wait_until
from .wire import Wire, reply

CLOSE = object()
ADMITTED = "admitted by the test backend"


def echo(call, wire):
    """Allows an AdmissionReview, with a warning that proves it was asked. Sends any other body back."""
    if b'"AdmissionReview"' not in call.body[:100]:
        return reply(200, call.body)
    review = call.json()
    review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "warnings": [ADMITTED]}
    return reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})


class Backend:
    """Runs on threads of this process. Its address is reserved from the start, and survives restarts.

    routes    path -> handler; any other path gets 404
    calls     the whole requests that a handler was given, each with the number of its `connection`
    strays    the calls that got 404
    checks    hookgate's own requests
    accepted  how many connections have come

    A handler takes the request and its Wire. It returns the reply's bytes, None if it has sent them itself,
    or CLOSE.
    """

    def __init__(self, host="127.0.0.1", port=None, unix=None, tls=None, idle_timeout=None):
        self.host, self.port, self.unix = host, port or free_port(), unix
        self.tls, self.idle_timeout = tls, idle_timeout
        authority = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"unix:{unix}" if unix else f"{'https' if tls else 'http'}://{authority}"
        self.routes = {}
        self.calls, self.strays, self.checks = [], [], []
        self.accepted = 0
        self.handshake_errors = []
        self._streaming = set()
        self._open = set()  # A second descriptor of each connection, which TLS does not take over.
        self._listener = None
        self._draining = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def open_connections(self):
        return len(self._open)

    def route(self, path="/validate", handler=echo, streaming=False):
        """`handler` may be the reply's bytes. A `streaming` one is called with the body still unread."""
        (self._streaming.add if streaming else self._streaming.discard)(path)
        self.routes[path] = handler if callable(handler) else lambda call, wire: handler

    def answer_check(self, check, wire):
        """A test may replace this. A GET, as for `health-path`, goes to the route's handler."""
        handler = self.routes.get(check.path)
        if handler and check.method == "GET":
            return handler(check, wire)
        return reply(200 if handler else 404)

    def start(self, routes=("/validate",)):
        """Listens, with only these routes."""
        self.routes = dict.fromkeys(routes, echo)
        self._draining = False
        if self.unix:
            Path(self.unix).unlink(missing_ok=True)
            self._listener = socket.create_server(str(self.unix), family=socket.AF_UNIX, backlog=4096)
        else:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            self._listener = socket.create_server((self.host, self.port), family=family, backlog=4096)
        self._listener.setblocking(False)
        stop_signal, self._stop_accepting = os.pipe()
        self._acceptor = threading.Thread(target=self._accept, args=[stop_signal], daemon=True)
        self._acceptor.start()
        return self

    def stop(self):
        """Closes the port and every connection at once."""
        self.close_port()
        for handle in list(self._open):
            with contextlib.suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

    def stop_gracefully(self):
        """Closes the port, and answers whatever still comes with `Connection: close`. Loses no call."""
        self.close_port()
        self._draining = True
        wait_until(lambda: not self._open, lambda: "connections to the backend stay open")

    def close_port(self):
        """Leaves open connections as they are."""
        if self._listener:
            os.close(self._stop_accepting)
            self._acceptor.join()
            self._listener = None

    def drop_new_connections(self):
        """They get no answer at all, as from a host that is gone."""
        _drop_new_connections(self._listener)

    def end_connections(self):
        """Leaves the port open, as when a socket-activated server exits."""
        for handle in list(self._open):
            with contextlib.suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

    def _accept(self, stop_signal):
        events = select.poll()
        events.register(self._listener, select.POLLIN)
        events.register(stop_signal, select.POLLIN)
        while stop_signal not in dict(events.poll()):
            self._accept_queued()
        _drop_new_connections(self._listener)
        self._accept_queued()
        self._listener.close()
        os.close(stop_signal)

    def _accept_queued(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                sock = self._listener.accept()[0]
                self.accepted += 1
                handle = sock.dup()
                self._open.add(handle)
                threading.Thread(target=self._serve, args=[sock, handle, self.accepted], daemon=True).start()

    def _serve(self, sock, handle, number):
        try:
            if not self.unix:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with Wire(self._handshake(sock) if self.tls else sock) as wire:
                while self._answer_one(wire, number):
                    pass
        except (OSError, EOFError):
            pass  # The peer left, or stayed idle for too long.
        finally:
            handle.close()
            self._open.remove(handle)

    def _handshake(self, sock):
        try:
            return self.tls.wrap_socket(sock, server_side=True)
        except OSError as error:
            self.handshake_errors.append(error)
            raise

    def _answer_one(self, wire, number):
        wire.socket.settimeout(self.idle_timeout)
        call = wire.read_head()
        call.connection = number
        wire.socket.settimeout(3 * PATIENCE)
        if call.path not in self._streaming:
            wire.read_body(call)
        if call.get("User-Agent") == "hookgate":
            self.checks.append(call)
            answer = self.answer_check(call, wire)
        elif handler := self.routes.get(call.path):
            self.calls.append(call)
            answer = handler(call, wire)
        else:
            self.strays.append(call)
            answer = reply(404, b"no such route")
        if not isinstance(answer, bytes):
            return answer is not CLOSE
        last = self._draining or call.closes
        wire.send(answer.replace(b"\r\n", b"\r\nConnection: close\r\n", 1) if last else answer)
        return not last


def _drop_new_connections(listener):
    """Closing a listener resets its queue. With a least TTL that no peer meets, the queue stays empty.

    A socket filter would do too, but some kernels allow one on TCP only with CAP_NET_ADMIN.
    """
    ip_minttl, ipv6_minhopcount = 21, 73
    if listener.family == socket.AF_INET:
        listener.setsockopt(socket.IPPROTO_IP, ip_minttl, 255)
    elif listener.family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, ipv6_minhopcount, 255)


class Pause:
    """A handler that keeps each call until `release()`, and then echoes it."""

    def __init__(self):
        self._released = threading.Event()
        self.release = self._released.set

    def __call__(self, call, wire):
        self._released.wait(3 * PATIENCE)
        return echo(call, wire)


class BackendProcess:
    """An echoing backend in a process of its own, to be killed. Its journal survives it."""

    def __init__(self, folder, work_time=0.0):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._journal = folder / f"journal-{self.port}"
        self._journal.touch()
        self._command = [sys.executable, "-m", __name__, self.port, self._journal, work_time]
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self, with_route=True):
        log_path = self._journal.with_suffix(".log")
        self.process = Process(self._command, log_path, cwd=Path(__file__).parents[1])
        self.process.wait_until(lambda: not refuses(self.port))
        if with_route:
            self.register_route()
        return self

    def register_route(self):
        self.process.signal(signal.SIGUSR1)

    def kill(self):
        if self.process:
            self.process.kill()

    def bodies(self):
        """The body of each call that a handler has begun, in all its lives."""
        return self._journal.read_bytes().splitlines()


def _main(port, journal_path, work_time):
    journal = open(journal_path, "ab", buffering=0)

    def work(call, wire):
        journal.write(call.body + b"\n")
        time.sleep(float(work_time))
        return echo(call, wire)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    backend = Backend(port=int(port)).start(routes=())
    while signal.sigwait([signal.SIGUSR1]):
        backend.route("/validate", work)


if __name__ == "__main__":
    _main(*sys.argv[1:])
