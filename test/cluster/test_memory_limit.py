"""With 30 MiB for the process and its sockets together, callers may wait but no call fails.

`pytest -rP` shows each test's latencies and peak memory.
"""

import collections
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.backend import echo
from harness.crowd import BURST_HEAD_TIMEOUT, CrowdBackend
from harness.files import replace_file
from harness.hosts import Host
from harness.http2 import Http2
from harness.kube import Webhook
from harness.memory import MIB, MemorySampler, memory_limit
from harness.pki import NAME
from harness.proxy import sanitized
from harness.stalls import STALLS

SMALL_SOCKET_BUFFERS = "echo 4096 65536 65536 | tee /proc/sys/net/ipv4/tcp_[rw]mem"
# Timeouts that cannot be what frees a connection.
NO_TIMEOUTS = {"head_timeout": "1h", "body_timeout": "1h", "idle_timeout": "1h"}


class Container:
    """hookgate under the limit, by default in front of the crowd's backend. `network` is a Host's wrapper."""

    def __init__(self, hookgate, crowd, network=(), stall=None, backend=None, **options):
        self._crowd, self._network = crowd, network
        backend = backend or hookgate.enter_context(CrowdBackend(crowd, network, stall))
        self.proxy = hookgate.spawn(wrapper=[*network, *memory_limit()], backend=backend.url, **options)
        self.proxy.wait_log("port open")
        self._memory = hookgate.enter_context(MemorySampler(crowd, self.proxy, network))

    def assert_serves(self, **options):
        """Takes the options of `Crowd.call`."""
        outcome = self._crowd.call(self.proxy.port, wrapper=self._network, **options)
        print(outcome)
        self.assert_no_failures_within_limit(outcome.failures)

    def assert_no_failures_within_limit(self, failures):
        peak = self._memory.peak()
        print("peak", peak)
        assert not failures
        assert peak.is_within_limit()


def test_2000_fresh_small_calls_at_once(hookgate, crowd):
    Container(hookgate, crowd, head_timeout=BURST_HEAD_TIMEOUT).assert_serves(calls=2000)


def test_500_admissions_at_once_with_a_webhook_that_takes_a_second(kube, hookgate, crowd, backend, ca, own):
    container = Container(hookgate, crowd, backend=backend, name=NAME)
    connections = [own(kube.connect()) for _ in range(500)]
    together = threading.Barrier(500)

    def submit(connection):
        together.wait()
        return webhook.submit(connection)

    with Webhook(kube, container.proxy.port, ca.pem) as webhook, ThreadPoolExecutor(500) as threads:
        backend.route(handler=lambda call, wire: time.sleep(1) or echo(call, wire))
        answers = list(threads.map(submit, connections))
    container.assert_no_failures_within_limit(collections.Counter(
        answer.json().get("message", "not asked").rpartition(": ")[2]
        for answer in answers if not webhook.admitted(answer)))


@pytest.mark.parametrize("buffers", ["default", "capped"])
@pytest.mark.parametrize("streams", [0, 1, 100], ids=["http1", "http2", "multiplexed"])
def test_200_uploads_behind_a_backend_that_stalls(hookgate, crowd, own, tmp_path, streams, buffers):
    network = ()
    if buffers == "capped":
        host = own(Host(tmp_path, SMALL_SOCKET_BUFFERS))
        host.ip("link set lo mtu 9000")  # These buffers would not hold one segment of the usual size.
        network = host.wrapper
    container = Container(hookgate, crowd, network, stall="5s")
    container.assert_serves(calls=200, size=MIB if sanitized() else 7 * MIB, streams=streams)


@pytest.mark.parametrize("streams", [0, 1, 20], ids=["http1", "http2", "multiplexed"])
def test_20_uploads_of_unknown_length(hookgate, crowd, streams):
    Container(hookgate, crowd).assert_serves(calls=20, size=3_000_000, chunked=True, streams=streams)


@pytest.mark.parametrize("calls, size, streams", [(1000, 1000, 0), (200, MIB, 0), (200, MIB, 100)])
def test_passthrough_to_a_backend_that_stalls(hookgate, crowd, ca, own, tmp_path, calls, size, streams):
    pair = replace_file(tmp_path / "pair.pem", (identity := ca.issue()).pem + identity.key_pem)
    backend = own(CrowdBackend(crowd, stall="4s", pair=pair))
    container = Container(hookgate, crowd, backend=backend, passthrough=True, cert_dir=None)
    container.assert_serves(calls=calls, size=size, streams=streams)


def test_300_slow_but_steady_senders(hookgate, crowd):
    Container(hookgate, crowd).assert_serves(calls=300, size=40_000, bytes_per_second=8000)


def test_newcomers_are_served_when_idle_callers_have_every_connection(hookgate, crowd):
    container = Container(hookgate, crowd, **NO_TIMEOUTS)
    proxy = container.proxy
    pool = [proxy.connect() for _ in range(int(proxy.metric("max_connections")))]
    # Now none has been idle for long, as in a pool just after a burst.
    assert {connection.call().status for connection in pool} == {200}
    container.assert_serves(calls=50)


@pytest.mark.parametrize(
    "kind", ["handshake", "head", "body", "chunks", "reader", "http2 body", "http2 window"])
def test_newcomers_are_served_when_stalled_callers_have_every_connection(hookgate, crowd, own, kind):
    container = Container(hookgate, crowd, **NO_TIMEOUTS)
    for _ in range(int(container.proxy.metric("max_connections")) + 20):
        with contextlib.suppress(ConnectionError, EOFError):  # hookgate may evict it at any point.
            own(STALLS[kind](container.proxy))
    container.assert_serves(calls=50, timeout="30s")


def test_first_windows_of_200_warm_connections_are_held_through_an_outage(hookgate, backend):
    proxy = hookgate.serve(wrapper=memory_limit(), hold="1m")
    callers = [Http2(proxy) for _ in range(200)]
    assert {caller.call().status for caller in callers} == {200}
    backend.stop()
    streams = [caller.post(body=bytes(64_000)) for caller in callers]
    proxy.wait_metric("held_calls", 200)
    backend.start()
    assert {len(stream.reply().body) for stream in streams} == {64_000}
