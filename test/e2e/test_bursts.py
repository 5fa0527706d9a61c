"""Crowds of new connections: each is answered, whoever else stalls."""

import contextlib
import ssl

from harness import wire
from harness.stalls import STALLS

HANDSHAKE_RECORD = b"\x16"


def hello(ca):
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ca.trust.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=wire.HOST).do_handshake()
    return sent.read()


def test_each_hello_of_a_crowd_that_has_waited_too_long_is_answered(hookgate, ca, own):
    proxy, greeting = hookgate.serve(head_timeout="8s"), hello(ca)
    crowd = [own(wire.connect(proxy.port, preamble=greeting)) for _ in range(500)]
    assert {caller.read(1) for caller in crowd} == {HANDSHAKE_RECORD}


def test_a_caller_gets_in_behind_a_crowd_of_stalled_handshakes(hookgate, own):
    proxy = hookgate.serve(head_timeout="6s")
    for _ in range(600):
        own(STALLS["handshake"](proxy))
    assert proxy.connect().call().status == 200
    assert proxy.metric("handshake_failures_total", cause="timeout") > 0
