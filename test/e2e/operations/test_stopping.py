"""Stopping loses no call."""

import os
import signal
import socket
import time

import pytest

from harness import wire
from harness.backend import Pause
from harness.callers import assert_invites_retry
from harness.process import Process
from harness.proxy import run
from harness.waiting import stays, wait_until

# Longer than any test waits, so that a delay which should be skipped fails the test.
FOREVER = "10m"


def start_slow_call(proxy, backend):
    backend.route("/slow", pause := Pause())
    connection = proxy.connect().send(wire.request(target="/slow", body=b"in flight"))
    wait_until(lambda: backend.calls)
    return connection, pause


def test_sigterm_fails_readyz_but_keeps_serving_for_the_delay(hookgate):
    proxy = hookgate.serve(drain_delay=FOREVER)
    pooled = proxy.connect()
    assert not pooled.call().closes
    proxy.signal(signal.SIGTERM)
    proxy.wait_unready("stopping: ")
    assert proxy.probe("/livez").status == 200
    assert (proxy.status()["state"], proxy.metric("stopping")) == ("stopping", 1)
    proxy.wait_until(lambda: proxy.call().closes)
    for connection in (pooled, proxy.connect()):
        reply = connection.call()
        assert (reply.status, reply.closes) == (200, True)
        assert connection.ends()
        connection.close()
    assert proxy.stop(signal.SIGINT) == 0


@pytest.mark.parametrize("number, delay, least", [
    (signal.SIGTERM, "300ms", 0.29), (signal.SIGINT, FOREVER, 0)], ids=["sigterm", "sigint"])
def test_port_closes_and_then_calls_in_flight_finish(hookgate, backend, number, delay, least):
    proxy = hookgate.serve(drain_delay=delay, drain_timeout=FOREVER)
    busy, pause = start_slow_call(proxy, backend)
    idle = proxy.connect()
    idle.call()
    began = time.monotonic()
    proxy.signal(number)
    proxy.wait_until(proxy.refuses)
    assert time.monotonic() - began >= least
    assert idle.ends()
    idle.close()
    assert proxy.probe("/livez").status == 200
    pause.release()
    reply = busy.read_reply()
    assert (reply.body, reply.closes) == (b"in flight", True)
    busy.close()
    assert proxy.wait_exit() == 0


def test_connections_in_the_queue_are_served(hookgate, ca, own):
    proxy = hookgate.serve(drain_delay="0s")
    proxy.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, proxy.pid, os.WSTOPPED)
    queued = [own(socket.create_connection(("127.0.0.1", proxy.port), 20)) for _ in range(3)]
    proxy.signal(signal.SIGTERM)
    proxy.signal(signal.SIGCONT)
    proxy.wait_until(proxy.refuses)
    for sock in queued:
        with wire.Wire(ca.trust.wrap_socket(sock, server_hostname=wire.HOST)) as connection:
            assert connection.call().status == 200
    assert proxy.wait_exit() == 0


def test_nothing_is_held_while_stopping(hookgate, backend):
    proxy = hookgate.serve(hold=FOREVER, drain_delay=FOREVER)
    backend.stop()
    connection = proxy.connect().send(wire.request(body=b"held"))
    proxy.wait_metric("held_calls", 1)
    proxy.signal(signal.SIGTERM)
    assert_invites_retry(connection.read_reply())
    assert_invites_retry(proxy.call())


def test_drain_timeout_ends_a_call_that_never_finishes(hookgate, backend):
    proxy = hookgate.serve(drain_delay="0s", drain_timeout="200ms")
    busy, pause = start_slow_call(proxy, backend)
    assert proxy.stop(signal.SIGTERM) == 0
    pause.release()
    assert busy.ends() or busy.read_reply().status >= 500


def test_gate_that_never_opened_skips_the_delay(hookgate, backend):
    backend.stop()
    proxy = hookgate.start(drain_delay=FOREVER)
    proxy.wait_unready(backend.url)
    assert proxy.stop(signal.SIGTERM) == 0


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGXFSZ],
                         ids=lambda each: each.name)
def test_other_signals_disturb_nothing(proxy, number):
    connection = proxy.connect()
    proxy.signal(number)
    assert stays(proxy.ready, 0.2)
    assert not connection.call().closes


def test_the_drain_command_acts_as_sigterm(hookgate):
    proxy = hookgate.serve(drain_delay=FOREVER)
    assert run("drain", probe_listen=proxy.probe_address).returncode == 0
    proxy.wait_unready("stopping: ")
    proxy.wait_until(lambda: proxy.call().closes)
    assert proxy.stop() == 0
    result = run("drain", probe_listen=proxy.probe_address)
    assert result.returncode == 1 and "no proxy answers" in result.stderr


def test_the_drain_command_signals_nothing_but_hookgate(backend, own, tmp_path):
    bystander = own(Process(["sleep", "60"], tmp_path / "log"))
    backend.answer_check = lambda check, wire_: wire.reply(200, b'{"pid": %d}' % bystander.pid)
    result = run("drain", probe_listen=backend.url.removeprefix("http://"))
    assert result.returncode == 1 and "not a hookgate" in result.stderr
    assert bystander.running
