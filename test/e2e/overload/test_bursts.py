"""Crowds of new connections: each is answered, whoever else stalls."""

import contextlib
import ssl
from concurrent.futures import ThreadPoolExecutor

from harness import wire
from harness.backend import Pause
from harness.callers import hits
from harness.stalls import STALLS

HANDSHAKE_RECORD = b"\x16"


def hello(ca):
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ca.trust.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=wire.HOST).do_handshake()
    return sent.read()


def test_each_hello_of_a_crowd_is_answered_while_the_others_await_their_round_trip(proxy, ca, own):
    greeting = hello(ca)
    crowd = [own(wire.connect(proxy.port, preamble=greeting)) for _ in range(500)]
    assert {caller.read(1) for caller in crowd} == {HANDSHAKE_RECORD}


def test_a_caller_gets_in_behind_a_crowd_of_stalled_handshakes(hookgate, own):
    proxy = hookgate.serve(head_timeout="1h", max_connections=50)
    for _ in range(600):
        own(STALLS["handshake"](proxy))
    assert proxy.connect().call().status == 200
    assert proxy.metric("handshake_failures_total", cause="timeout") >= 550


def test_callers_past_max_connections_wait_and_are_all_served(hookgate, backend):
    proxy = hookgate.serve(max_connections=4)
    backend.route(handler=(pause := Pause()))
    with ThreadPoolExecutor(40) as threads:
        calls = [threads.submit(proxy.call) for _ in range(40)]
        proxy.wait_until(lambda: hits(proxy, "max-connections") > 0 and len(backend.calls) == 4)
        pause.release()
    assert [call.result().status for call in calls] == [200] * 40
