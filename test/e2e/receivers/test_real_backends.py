"""Servers that know nothing of hookgate work behind it, and signatures still verify."""

import random

import pytest

from harness import wire
from harness.load import Load
from harness.ports import free_port
from harness.receivers import Receiver, signature


def signed(body):
    return [("Content-Type", "application/json"), ("X-Signature", signature(body))]


def deliver(connection, body):
    return connection.call("POST", "/hook?delivery=1", body, signed(body))


def verified(reply, body):
    return (reply.status, reply.text) == (200, signature(body))


@pytest.mark.parametrize("server", ["flask", "express", "http.server"])
def test_signed_deliveries_verify(hookgate, own, tmp_path, server):
    port = free_port()
    # http.server answers OPTIONS with 501 on every path, which tells nothing.
    check = {"route_method": None, "no_route_check": True} if server == "http.server" else {}
    proxy = hookgate.start(backend=f"http://127.0.0.1:{port}", route="/hook", **check)
    proxy.wait_unready(port)
    own(Receiver(server, tmp_path / server, port)).wait_until(proxy.ready)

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
