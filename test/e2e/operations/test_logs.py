"""One line for each change of state, no secrets, and no call waits for the log."""

import json
import os
import re

import pytest

from harness import wire
from harness.waiting import wait_until

HOSTILE = b'\x1b[2J"quoted" \\ \xff\xfe \rforged=1 \x00'


def test_each_change_of_state_is_one_line(hookgate, backend):
    backend.routes.clear()
    proxy = hookgate.start()
    wait_until(lambda: len(backend.checks) >= 5)
    backend.route()
    proxy.wait_ready()
    assert proxy.stop() == 0
    assert len(proxy.lines("warning not ready", "condition=backend", "/validate", "Fix: ")) == 1
    assert len(proxy.lines("info port open", proxy.port)) == len(proxy.lines("info ready")) == 1
    for line in proxy.lines():
        assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (info|warning|error) \S", line)


def test_calls_and_empty_probes_are_counted_but_not_logged(proxy):
    proxy.wait_log("info ready")
    before = proxy.log
    for leave in ("close", "reset") * 3:
        getattr(wire.connect(proxy.port), leave)()
    assert proxy.call().status == 200
    proxy.wait_metric("empty_connections_total", 6)
    assert proxy.metric("handshake_failures_total") == 0
    assert proxy.stop() == 0
    assert not re.search("warning|error| call ", proxy.log[len(before):])


def test_access_log_has_a_line_for_each_call_and_no_secret(hookgate, backend):
    proxy = hookgate.serve(access_log=True)
    backend.route(handler=wire.reply(201, b"secret-reply", {"Set-Cookie": "secret-cookie"}))
    proxy.call("PUT", "/validate?token=secret-query", b"secret-body", {"Authorization": "secret-token"})
    proxy.call("GET", f"https://user:secret-password@{wire.HOST}/validate")
    with proxy.connect() as connection:
        connection.send(b"GET /validate?secret-query HTTP/1.1\r\nsecret-field\r\n\r\n").read_reply()
    assert proxy.stop() == 0
    [line] = proxy.lines("method=PUT")
    assert re.search(r" info call site=default caller=127\.0\.0\.1 method=PUT path=/validate status=201"
                     r" received=11 sent=12 ms=\d+\.\d{3} id=\w+ backend=http://[\d.:]+$", line)
    assert "secret-" not in proxy.log


def test_json_log_has_the_same_fields(hookgate):
    proxy = hookgate.serve(log_format="json", access_log=True)
    proxy.call(body=b"hello")
    assert proxy.stop() == 0
    entries = [json.loads(line) for line in proxy.lines()]
    assert all({"time", "level", "message"} <= set(entry) for entry in entries)
    [call] = [entry for entry in entries if entry["message"] == "call"]
    assert (call["method"], call["path"], int(call["status"])) == ("POST", "/validate", 200)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_text_from_outside_stays_text(hookgate, backend, log_format):
    backend.route("/health", wire.reply(500, HOSTILE))
    proxy = hookgate.start(health_path="/health", log_format=log_format, access_log=True)
    reasons = proxy.wait_unready("quoted")
    assert reasons.rstrip("\n").isprintable()
    assert "quoted" in proxy.status()["reasons"][0]
    backend.route("/health")
    proxy.wait_ready().call(target='/a"b\\c=%0A')
    assert proxy.stop() == 0

    assert len(proxy.lines("quoted")) == len(proxy.lines("%0A")) == 1
    assert re.fullmatch(r"[ -~\n]+", proxy.log)
    for line in proxy.lines():
        if log_format == "json":
            assert "forged" not in json.loads(line)
        else:
            assert not re.search(r'forged|"', re.sub(r'="([^"\\]|\\.)*"', "", line))


@pytest.fixture
def pipe():
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as reading, open(writer, "wb") as writing:
        yield reading, writing


def test_blocked_log_stalls_neither_calls_nor_the_exit(pipe, hookgate, backend):
    proxy = hookgate.serve(access_log=True, popen={"stderr": pipe[1]})
    backend.route(path := "/" + "x" * 2000)
    connection = proxy.connect()
    for _ in range(100):
        connection.send(wire.request(target=path) * 10)
        assert [connection.read_reply().status for _ in range(10)] == [200] * 10
    proxy.wait_until(lambda: proxy.metric("log_lines_dropped_total") > 0)
    assert proxy.stop() == 0


def test_log_whose_reader_has_gone_ends_nothing(pipe, hookgate):
    pipe[0].close()
    proxy = hookgate.serve(access_log=True, popen={"stderr": pipe[1]})
    assert proxy.call().status == 200
    assert proxy.stop() == 0
