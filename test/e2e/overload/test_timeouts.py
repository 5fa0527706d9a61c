"""Each state in which hookgate waits ends by itself, though no peer ever moves or leaves.

The states of a backend connection are in test/upstream/attempt_test.cpp.
"""

import signal

import pytest

from harness import http2, wire
from harness.backend import Pause
from harness.callers import KIB, MIB, Http1, assert_invites_retry, hits
from harness.http2 import RawHttp2, headers, pseudo
from harness.sites import SettingsFile, Site
from harness.stalls import STALLS, endless_reply, raw
from harness.waiting import wait_until

SHORT = {f"{name}_timeout": "300ms" for name in ("head", "idle", "body", "backend")}
SHUT_WINDOW = http2.frame(http2.SETTINGS, payload=b"\0\4\0\0\0\0")


def sends(request):
    return lambda proxy: proxy.connect().send(request)


# Those of STALLS are, in the code's words: awaiting_hello, handshake, idle, reading_head, a request that is
# streaming or buffering, and a reply that waits for its reader.
WAITS = {
    **STALLS,
    "headers": sends(wire.request(body=b"hello")[:-5]),
    "discarding": sends(wire.request(target="/early", body=None, fields={"Content-Length": MIB})),
    "awaiting the backend": sends(wire.request(target="/stuck")),
    "lingering": sends(wire.request(fields={"Connection": "close"}) + b"more"),
    "lingering_long": sends(wire.request(body=None, fields={"Content-Length": 1 << 40}) + bytes(256 * KIB)),
    "http2 complete": raw(SHUT_WINDOW, headers(pseudo(), flags=0), http2.data(b"small")),
}


@pytest.mark.parametrize("state", WAITS)
def test_a_caller_that_stops(hookgate, backend, own, state):
    backend.route("/endless", endless_reply)
    backend.route("/early", wire.reply(200, fields={"Connection": "close"}), streaming=True)
    backend.route("/stuck", pause := Pause())
    proxy = hookgate.serve(**SHORT)
    own(WAITS[state](proxy))
    proxy.call()  # Connections are accepted in order, so the first is counted by now.
    for gauge in ("connections", "buffered_bytes", "window_bytes"):
        proxy.wait_metric(gauge, 0)
    pause.release()


def test_proxy_header(hookgate, own):
    proxy = hookgate.serve(**SHORT, proxy_protocol_from="127.0.0.1")
    assert own(wire.connect(proxy.port, preamble=b"PROXY TCP4 ")).ends()


def test_held(hookgate, backend):
    proxy = hookgate.serve(hold="300ms")
    caller = proxy.connect()
    backend.stop()
    assert_invites_retry(caller.call())


def test_memory(hookgate, backend):
    proxy = hookgate.serve(max_buffer_memory="1MiB", hold="1h", backend_timeout="300ms")
    backend.stop()
    proxy.wait_unready("refused")
    Http1(proxy).begin().send(bytes(900 * KIB)).end()
    proxy.wait_metric("held_calls", 1)
    assert_invites_retry(Http1(proxy).begin().send(bytes(120 * KIB)).reply())
    assert hits(proxy, "max-buffer-memory") > 0


def goaways_until_the_last(caller):
    """Reads on without answering any ping. Gives the last stream that hookgate will serve."""
    while True:
        kind, _, _, payload = http2.read_frame(caller.wire)
        if kind == http2.GOAWAY and (last := int.from_bytes(payload[:4], "big")) != http2.LARGEST:
            return last


def test_drain_notice_ends_calls_to_a_removed_site(hookgate, tmp_path, ca, own):
    kept, removed = (Site(name, tmp_path, ca, own) for name in ("kept.test", wire.HOST))
    file = SettingsFile(tmp_path)
    proxy = hookgate.serve(config=file.write(site=[kept.options, removed.options]))
    removed.backend.route("/stuck", pause := Pause())
    caller = RawHttp2(proxy).send(headers(pseudo(path="/stuck")))
    wait_until(lambda: removed.backend.calls)

    file.reload(proxy, site=[kept.options])
    assert goaways_until_the_last(caller) == 1
    caller.send(headers(pseudo(), stream=3))
    pause.release()
    assert caller.verdict(1) == 200
    proxy.wait_metric("connections", 0)
    assert len(removed.backend.calls) == 1


def test_drain_notice_does_not_delay_the_exit(hookgate):
    proxy = hookgate.serve(drain_delay="0s", drain_timeout="1h")
    caller = RawHttp2(proxy).send(headers(pseudo()))
    assert caller.verdict() == 200
    proxy.signal(signal.SIGTERM)
    assert proxy.wait_exit() == 0
