"""Guards against hostile callers must spare honest ones, and leave no way round the memory budget."""

import contextlib
import hmac
import ssl

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import wire
from harness.backend import CLOSE, Pause
from harness.callers import KIB, Http2, hits
from harness.http2 import GOAWAY, SETTINGS, RawHttp2, frame, headers, pseudo
from harness.stalls import WIDE_OPEN, endless_reply
from harness.waiting import stays, wait_until


def test_every_stream_of_a_steady_reader_lives(hookgate, backend):
    proxy = hookgate.serve(body_timeout="1s")
    backend.route("/endless", endless_reply)
    requests = b"".join(headers(pseudo(path="/endless"), stream=stream) for stream in (1, 3, 5, 7))
    caller = RawHttp2(proxy).send(WIDE_OPEN + requests)
    assert stays(lambda: caller.wire.socket.recv(16 * KIB), 3)
    assert hits(proxy, "body-timeout") == 0


def test_cancelling_replies_is_not_a_flood(hookgate, backend):
    def begin_reply(call, connection):
        connection.send(wire.reply(200, None, wire.CHUNKED) + wire.chunk(b"x")).ends()
        return CLOSE

    proxy = hookgate.serve(max_streams=2)
    backend.route("/events", begin_reply)
    caller = Http2(proxy)
    for _ in range(120):
        stream = caller.post("/events")
        caller.wait_until(lambda: stream.body)
        stream.cancel()
    assert caller.post(body=b"still here").reply().body == b"still here"


def test_a_huge_goaway_is_not_buffered(proxy):
    caller = RawHttp2(proxy).send(frame(SETTINGS, 1) + frame(GOAWAY, 0, 0, bytes(8 * KIB))[:-1])
    wait_until(lambda: proxy.lines("flooding"))
    caller.wire.close()


@pytest.mark.workers
def test_a_worker_with_no_room_passes_a_caller_on(hookgate, backend):
    proxy = hookgate.serve(workers=2, max_connections=8)
    backend.route("/slow", pause := Pause())
    callers = [proxy.connect() for _ in range(8)]
    for caller in callers[::2]:
        caller.send(wire.request(target="/slow"))
    wait_until(lambda: len(backend.calls) == 4)
    for _ in range(4):
        callers.append(proxy.connect())
        assert callers[-1].call().status == 200
    pause.release()


def test_callers_that_resume_keep_getting_tickets_among_many_that_do_not(proxy, ca):
    context = ca.client_context()

    def visit(session=None):
        plain = wire.connect(proxy.port).socket
        with wire.Wire(context.wrap_socket(plain, server_hostname=wire.HOST, session=session)) as caller:
            assert caller.call().status == 200
            return caller.socket.session, caller.socket.session_reused

    sessions = [visit()[0] for _ in range(288)]
    assert [session.has_ticket for session in sessions].count(True) == 256 + 2
    assert visit(sessions[0])[1]
    assert visit()[0].has_ticket


def test_a_second_hello_is_refused_before_it_is_buffered(proxy, ca, tmp_path):
    context = ca.client_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.keylog_filename = str(tmp_path / "keys")
    incoming, outgoing, heard = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
    tls = context.wrap_bio(incoming, outgoing, server_hostname=wire.HOST)
    with wire.connect(proxy.port) as plain:
        while not tls.version():
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            if not tls.version():
                plain.send(outgoing.read())
                incoming.write(piece := plain.socket.recv(65536))
                heard += piece

        # No client library sends half a hello, so the record is sealed by hand (RFC 5246, 6.3; RFC 5288).
        client_random, secret = map(bytes.fromhex, (tmp_path / "keys").read_text().split()[-2:])
        link = seed = b"key expansion" + heard[11:43] + client_random
        keys = b""
        while len(keys) < 40:
            link = hmac.digest(secret, link, "sha256")
            keys += hmac.digest(secret, link + seed, "sha256")
        number, start_of_hello = (1).to_bytes(8, "big"), b"\x01\x01\xff\x00"
        sealed = AESGCM(keys[:16]).encrypt(keys[32:36] + number, start_of_hello, number + b"\x16\3\3\0\4")
        plain.send(b"\x16\3\3\0\x1c" + number + sealed)
        assert plain.socket.recv(100) == b""
