"""HTTP/2 from callers: translation, flow control, the gate's promises, and curl and nghttp as peers."""

import os
import signal
import subprocess
import threading

import pytest

from harness import http2
from harness.backend import CLOSE, Pause, echo
from harness.callers import KIB, MIB, assert_invites_retry, hits
from harness.http2 import Http2, RawHttp2, StreamReset
from harness.load import Load
from harness.process import program
from harness.waiting import PATIENCE, stays, wait_until
from harness.wire import CHUNKED, HOST, chunk, reply


def test_alpn_chooses_the_protocol(proxy, ca):
    for offered, chosen in [(["http/1.1", "h2"], "h2"), (["http/1.1"], "http/1.1"), (None, None)]:
        assert proxy.connect(ca.client_context(alpn=offered)).socket.selected_alpn_protocol() == chosen


def test_a_request_is_translated(proxy, backend):
    fields = [("cookie", "a=1"), ("x-twice", "1"), ("host", HOST), ("cookie", "b=2"), ("x-twice", "2"),
              ("te", "trailers"), ("x-forwarded-for", "192.0.2.1")]
    assert Http2(proxy).call("PUT", "/validate?a=%2F&b", b"\0\xff", fields).body == b"\0\xff"
    call, = backend.calls
    assert call.line == "PUT /validate?a=%2F&b HTTP/1.1"
    names = ("host", "cookie", "x-twice", "te", "x-forwarded-for", "content-length")
    assert list(map(call.values, names)) == [[HOST], ["a=1; b=2"], ["1", "2"], [], ["127.0.0.1"], ["2"]]


def test_only_methods_that_expect_a_body_get_a_length_of_zero(proxy, backend):
    connection = Http2(proxy)
    assert [connection.call(method).status for method in ("POST", "GET")] == [200, 200]
    assert [call.get("Content-Length") for call in backend.calls] == ["0", None]


def test_a_reply_is_translated(proxy, backend):
    fields = [("Set-Cookie", "a"), ("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5"),
              ("Set-Cookie", "b"), ("X-Large", "x" * 60 * KIB), *CHUNKED]
    backend.route(handler=reply(103, None, {"Link": "</a>"}) + reply(201, None, fields) + chunk(b"one")
                  + chunk(b"two") + b"0\r\nX-Trailer: 1\r\n\r\n")
    stream = Http2(proxy).post()
    answer = stream.reply()
    assert [(each.status, each.fields) for each in stream.interim] == [(103, [("link", "</a>")])]
    assert (answer.status, answer.body) == (201, b"onetwo")
    assert answer.fields.pop()[0] == "x-request-id"
    assert answer.fields == [("set-cookie", "a"), ("set-cookie", "b"), ("x-large", "x" * 60 * KIB)]


def test_replies_with_no_body(proxy, backend):
    connection = Http2(proxy)
    for method, status, length in [("HEAD", 200, "7"), ("POST", 204, None), ("GET", 304, None)]:
        backend.route(handler=reply(status, None, {"Content-Length": length} if length else ()))
        answer = connection.call(method)
        assert (answer.status, answer.get("Content-Length"), answer.body) == (status, length, b"")


def test_expect_continue(proxy):
    connection = Http2(proxy)
    for length in (4, None):
        stream = connection.begin(fields=[("expect", "100-continue")], length=length)
        connection.wait_until(lambda: stream.interim)
        assert (stream.interim[0].status, stream.send(b"body").end().reply().body) == (100, b"body")


def test_streams_run_side_by_side_and_each_gets_its_own_reply(proxy, backend):
    together = threading.Barrier(100, timeout=PATIENCE)
    backend.route(handler=lambda call, wire: (together.wait(), echo(call, wire))[1])
    connection = Http2(proxy)
    bodies = [b"%d," % number * (number + 1) * 20 for number in range(100)]
    streams = [connection.post(body=body) for body in bodies]
    assert [stream.reply().body for stream in streams] == bodies


def test_a_call_overtakes_an_upload_that_has_paused(proxy):
    caller = Http2(proxy)
    upload = caller.begin(length=2 * MIB).send(bytes(MIB))
    assert caller.call(body=b"small").body == b"small"
    assert len(upload.send(bytes(MIB)).end().reply().body) == 2 * MIB


def test_a_cancelled_stream_frees_its_backend_connection_and_spares_the_others(proxy, backend):
    dropped = []
    backend.route("/slow", lambda call, wire: dropped.append(wire.ends()) or CLOSE)
    connection = Http2(proxy)
    stream = connection.post("/slow")
    wait_until(lambda: backend.calls)
    stream.cancel()
    wait_until(lambda: dropped == [True])
    assert connection.call(body=b"next").body == b"next"
    assert proxy.metric("calls_total", code=499) == 1


def test_an_early_refusal_stops_the_upload_and_spares_the_connection(proxy, backend):
    backend.route("/no", reply(401, b"who?"), streaming=True)
    connection = Http2(proxy)
    stream = connection.begin(target="/no", length=100 * MIB).send(b"x" * KIB)
    assert (stream.reply().status, stream.body) == (401, b"who?")
    connection.wait_until(lambda: stream.reset_code == 0)
    assert connection.call(body=b"next").body == b"next"


# Flow control


def test_an_upload_gets_window_only_as_the_backend_reads(proxy, backend):
    body, awake = os.urandom(MIB) * 24, threading.Event()

    def read_late(call, wire):
        awake.wait(PATIENCE)
        return reply(200, b"intact" if wire.read_body(call).body == body else b"damaged")

    backend.route("/late", read_late, streaming=True)
    connection = Http2(proxy)
    stream, sent = connection.begin(target="/late", length=len(body)), 0

    def stays_shut():
        return stays(lambda: connection.round_trip() or stream.window == 0, 0.2)

    while not stays_shut():
        piece = body[sent:sent + stream.window]
        sent += len(piece)
        assert sent < len(body), "all was taken, though the backend read nothing"
        stream.send(piece)
    assert proxy.metric("buffered_bytes") < 128 * KIB
    assert connection.call(body=b"beside it").body == b"beside it"
    awake.set()
    assert stream.send(body[sent:]).end().reply().body == b"intact"


def test_a_reply_is_read_only_as_the_caller_opens_its_window(proxy, backend):
    body, written = os.urandom(MIB) * 24, []
    backend.route("/large", lambda call, wire: written.append(wire.send(reply(200, body))))
    connection = Http2(proxy, window=MIB)
    stream = connection.post("/large")
    stream.reading = False
    connection.wait_until(lambda: len(stream.body) == MIB)
    assert connection.call(body=b"beside it").body == b"beside it"
    assert stays(lambda: not written, 0.2)
    assert proxy.metric("buffered_bytes") < 512 * KIB
    assert stream.read_on().reply().body == body


def test_a_window_of_one_byte(proxy):
    assert Http2(proxy, window=1).call(body=b"0123456789" * 20).body == b"0123456789" * 20


def test_discarded_uploads_give_their_window_back(hookgate):
    """Together they are more than the connection's window."""
    connection = Http2(hookgate.serve(max_body_size="64KiB"))
    for _ in range(300):
        assert connection.begin(length=MIB).send(bytes(http2.FIRST_WINDOW)).reply().status == 413
    assert connection.call(body=b"next").body == b"next"


def test_a_stream_past_max_streams_is_refused(hookgate, backend):
    proxy = hookgate.serve(max_streams=2)
    backend.route(handler=(pause := Pause()))
    caller = RawHttp2(proxy).send(b"".join(http2.headers(http2.pseudo(), stream=n) for n in (1, 3, 5)))
    assert caller.verdict(5) == "reset REFUSED_STREAM"
    pause.release()
    assert caller.verdict(1) == 200
    assert hits(proxy, "max-streams") == 1
    connection = Http2(proxy)
    connection.round_trip()
    assert connection.state.remote_settings.max_concurrent_streams == 2


# The gate


def test_calls_are_held_for_a_lost_backend(hookgate, backend):
    proxy = hookgate.serve(hold="20s")
    connection = Http2(proxy)
    backend.stop()
    bodies = [b"small", os.urandom(50 * KIB), b"given up"]
    *streams, cancelled = [connection.post(body=body) for body in bodies]
    large = connection.begin(length=MIB).send(bytes(http2.FIRST_WINDOW))
    proxy.wait_metric("held_calls", 4)
    cancelled.cancel()
    proxy.wait_metric("held_calls", 3)
    backend.start()
    assert large.send(bytes(MIB - http2.FIRST_WINDOW)).end().reply().body == bytes(MIB)
    assert [stream.reply().body for stream in streams] == bodies[:2]
    assert len(backend.calls) == 3


def test_after_the_hold_callers_are_sent_elsewhere(hookgate, backend):
    proxy = hookgate.serve(hold="200ms")
    connection = Http2(proxy)
    backend.stop()
    assert_invites_retry(connection.call(body=b"held"))
    connection.wait_until(lambda: len(connection.goaways) == 2)
    assert connection.goaways == [(http2.LARGEST, 0), (1, 0)]
    proxy.wait_until(proxy.refuses)


def test_a_404_from_a_missing_route_is_withheld(hookgate, backend):
    proxy = hookgate.serve(hold="20s")
    del backend.routes["/validate"]
    stream = Http2(proxy).post(body=b"early")
    proxy.wait_metric("held_calls", 1)
    backend.route()
    assert (stream.reply().status, stream.body) == (200, b"early")
    assert (len(backend.strays), len(backend.calls)) == (1, 1)


def test_the_applications_own_404_passes(proxy, backend):
    page = os.urandom(200 * KIB)
    backend.route(handler=reply(404, page))
    answer = Http2(proxy).call(body=b"once")
    assert (answer.status, answer.body, len(backend.calls)) == (404, page, 1)


def test_a_drain_warns_first_and_loses_no_stream(hookgate, backend):
    proxy = hookgate.serve(drain_delay="0s")
    backend.route(handler=(pause := Pause()))
    connection = Http2(proxy)
    first = connection.post(body=b"in flight")
    wait_until(lambda: backend.calls)
    proxy.signal(signal.SIGTERM)
    proxy.wait_until(proxy.refuses)
    second = connection.post(body=b"on its way")
    connection.wait_until(lambda: len(connection.goaways) == 2)
    assert connection.goaways == [(http2.LARGEST, 0), (second.number, 0)]
    pause.release()
    assert [first.reply().body, second.reply().body] == [b"in flight", b"on its way"]
    assert connection.wire.ends()
    connection.close()
    assert proxy.wait_exit() == 0


def test_a_stream_right_behind_the_answer_to_the_warning_is_not_forwarded(hookgate, backend):
    proxy = hookgate.serve(drain_delay="60s")
    caller = RawHttp2(proxy).send(http2.headers(http2.pseudo()))
    assert caller.verdict() == 200
    proxy.signal(signal.SIGTERM)
    assert caller.verdict() == "goaway NO_ERROR"
    caller.send(http2.frame(http2.PING, 1, 0, bytes(8)) + http2.headers(http2.pseudo(), stream=3))
    assert caller.verdict(3) == "goaway NO_ERROR"
    proxy.stop()
    assert len(backend.calls) == 1


def test_a_caller_that_ignores_the_warning_does_not_hold_up_the_stop(hookgate):
    proxy = hookgate.serve(drain_delay="0s", drain_timeout="60s")
    caller = RawHttp2(proxy).send(http2.headers(http2.pseudo()))
    assert caller.verdict() == 200
    proxy.signal(signal.SIGTERM)
    caller.wire.read_to_end()
    caller.wire.close()
    assert proxy.wait_exit() == 0


def test_a_stream_cut_by_the_drain_timeout_does_not_look_whole(hookgate, backend):
    proxy = hookgate.serve(drain_delay="0s", drain_timeout="100ms")
    backend.route(handler=reply(200, None, CHUNKED) + chunk(b"half"))
    connection = Http2(proxy)
    stream = connection.post()
    connection.wait_until(lambda: stream.body)
    assert proxy.stop(signal.SIGTERM) == 0
    with pytest.raises((StreamReset, EOFError, OSError)):
        stream.reply()


# Other people's clients


@pytest.mark.parametrize("client", ["curl", "nghttp"])
def test_a_client_works_through_rotation_and_drain(hookgate, backend, certs, ca, tmp_path, client):
    proxy = hookgate.serve(drain_delay="60s")
    url = f"https://127.0.0.1:{proxy.port}"
    # Each ends at the first sign of HTTP/1: nghttp cannot speak it, and curl reports its version.
    options, suffix = {
        "curl": (["-sS", "--noproxy", "*", "--cacert", ca.save(tmp_path / "ca.crt"), "-w", "%{http_version}",
                  "--data-binary", "@-"], b"2"),
        "nghttp": (["--no-verify-peer", "-d", "-"], b""),
    }[client]

    def call(body, path="/validate"):
        result = subprocess.run([program(client), *options, url + path], input=body, capture_output=True,
                                timeout=PATIENCE)
        assert (result.returncode, result.stderr, result.stdout == body + suffix) == (0, b"", True)

    call(os.urandom(3 * MIB))
    backend.route("/slow", pause := Pause())
    in_flight = threading.Thread(target=call, args=[b"outlives both", "/slow"])
    in_flight.start()
    wait_until(lambda: len(backend.calls) == 2)
    certs.swap_symlink(renewed := ca.issue())
    proxy.wait_served(renewed)
    call(b"after the rotation")
    proxy.signal(signal.SIGTERM)
    proxy.wait_unready("stopping")
    call(b"during the drain")
    proxy.signal(signal.SIGINT)
    proxy.wait_until(proxy.refuses)
    pause.release()
    in_flight.join()
    assert proxy.wait_exit() == 0


def test_steady_callers_lose_nothing_to_rotation_or_drain(hookgate, certs, ca):
    proxy = hookgate.serve(drain_delay="60s")
    with Load(lambda: Http2(proxy)) as load:
        load.advance()
        certs.swap_symlink(renewed := ca.issue())
        proxy.wait_served(renewed)
        proxy.signal(signal.SIGTERM)
        proxy.wait_unready("stopping")
        load.advance(40)
    assert load.failures == []
    assert load.outcomes[-1].reply.closes
