"""Servers that know nothing of hookgate work behind it, and signatures still verify."""

import hmac
import random
import sys
from pathlib import Path

import pytest

from harness import wire
from harness.load import Load
from harness.ports import free_port
from harness.process import Process

SECRET = "shared with the sender"
SERVERS = {
    # gunicorn binds to every address when it is given only $PORT.
    "flask": [sys.executable, "-m", "gunicorn", "--bind=127.0.0.1:{port}", "flask_hook:app"],
    "express": ["node", "express_hook.js"],
    "http.server": [sys.executable, "stdlib_hook.py"],
}


def signature(body):
    return hmac.new(SECRET.encode(), body, "sha256").hexdigest()


def signed(body):
    return [("Content-Type", "application/json"), ("X-Signature", signature(body))]


def deliver(connection, body):
    return connection.call("POST", "/hook?delivery=1", body, signed(body))


def verified(reply, body):
    return (reply.status, reply.text) == (200, signature(body))


@pytest.mark.parametrize("server", SERVERS)
def test_signed_deliveries_verify(hookgate, own, tmp_path, server):
    port = free_port()
    proxy = hookgate.start(backend=f"http://127.0.0.1:{port}", route="/hook")
    proxy.wait_unready(port)
    env = {"PORT": str(port), "SECRET": SECRET, "NODE_PATH": "/usr/share/nodejs"}
    process = own(Process([word.format(port=port) for word in SERVERS[server]], tmp_path / "server.log", env,
                          cwd=Path(__file__).parent / "backends"))
    process.wait_until(proxy.ready)

    connection = proxy.connect()
    untidy = '{ "b":1,\r\n\t"a" : "caf\u00e9\\u00e9" }\n'.encode()
    for body in (untidy, random.Random(1).randbytes(2 << 20)):
        assert verified(deliver(connection, body), body)
        chunks = b"".join(map(wire.chunk, [body[:7], body[7:], b""]))
        connection.send(wire.request("POST", "/hook", None, signed(body) + wire.CHUNKED) + chunks)
        assert verified(connection.read_reply(), body)
    assert connection.call("POST", "/hook", untidy + b" ", signed(untidy)).status == 401

    with Load.on(proxy, send=deliver, accept=verified) as load:
        load.advance(60)
    assert load.failures == []
