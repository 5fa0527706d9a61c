"""What goes into the spool, and how it comes out."""

import os
import random
import signal

import pytest

from harness import wire
from harness.backend import Backend, Pause, echo
from harness.callers import KIB, MIB, Http1, both_protocols
from harness.http2 import Http2
from harness.load import Load
from harness.memory import memory_limit
from harness.proxy import sanitized
from harness.receivers import Receiver, delivery
from harness.spool import store, wait_bodies
from harness.waiting import wait_until


@both_protocols
def test_while_the_receiver_is_up_callers_get_its_own_reply(hookgate, spool, caller):
    proxy = hookgate.serve(spool=spool.path)
    reply = caller(proxy).call(body=b"event")
    assert (reply.status, reply.body) == (200, b"event")
    assert spool.list() == [] and proxy.metric("spool_calls_total") == 0


@both_protocols
def test_deliveries_arrive_in_order_as_they_would_have_directly(outage, backend, spool, caller):
    proxy = outage()
    fields = [("x-hub-signature-256", "sha256=ab"), ("x-twice", "1"), ("x-twice", "2"), ("x-request-id", "r")]
    calls = [("POST", "/validate?a=%20b", bytes(range(256))), ("PUT", "/validate", b""),
             ("PATCH", "/validate?c", b"x" * 100 * KIB)]
    connection = caller(proxy)
    assert [connection.call(*call, fields=fields).status for call in calls] == [202] * 3

    backend.start()
    spool.wait_states()
    assert [connection.call(*call, fields=fields).status for call in calls] == [200] * 3
    seen = [(call.line, call.fields, call.body) for call in backend.calls]
    assert seen[:3] == seen[3:] and [call.body for call in backend.calls[:3]] == [call[2] for call in calls]


def test_the_callers_address_is_kept(outage, backend):
    proxy = outage()
    store(proxy.connect(source="127.0.0.7"), b"event", fields={"X-Forwarded-For": "192.0.2.1"})
    backend.start()
    wait_bodies(backend, b"event")
    assert backend.calls[0].get("X-Forwarded-For") == backend.calls[0].get("X-Real-IP") == "127.0.0.7"


def test_the_port_stays_open_and_status_tells_the_truth(hookgate, backend, spool):
    proxy = hookgate.serve(spool=spool.path, hold="0s")
    backend.stop()
    store(proxy, b"event")
    proxy.wait_until(lambda: proxy.site()["backends"][0]["state"] == "down")
    site = proxy.site()
    assert proxy.ready() and "connection refused" in site["warnings"][0]
    assert (site["spools"][0]["waiting"], site["spools"][0]["parked"]) == (1, 0)
    assert (proxy.metric("backend_up"), proxy.metric("spool_waiting")) == (0, 1)
    proxy.wait_until(lambda: proxy.metric("spool_oldest_age_seconds") > 0)
    assert not proxy.lines("port closed")


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_other_methods_are_refused_and_never_stored(outage, spool, method):
    assert outage().call(method).status == 503
    assert spool.list() == []


def test_a_new_call_queues_behind_those_that_wait(outage, backend, spool):
    proxy = outage()
    store(proxy, b"1", b"2")
    backend.start(routes=()).route("/validate", pause := Pause())
    wait_bodies(backend, b"1")
    store(proxy, b"3")
    pause.release()
    wait_bodies(backend, b"1", b"2", b"3")
    spool.wait_states()
    assert proxy.call(body=b"4").status == 200
    assert proxy.metric("spool_calls_total", result="delivered") == 3


@pytest.mark.workers
def test_no_call_is_lost_or_repeated_across_restarts_of_the_receiver(hookgate, backend, spool):
    proxy = hookgate.serve(spool=spool.path, workers=3)
    with Load.on(proxy, pause=0.03, accept=lambda reply, body: reply.status in (200, 202)) as load:
        for _ in range(3):
            load.advance()
            backend.stop_gracefully()
            load.advance()
            backend.start()
    spool.wait_states()
    assert not load.failures and {outcome.reply.status for outcome in load.outcomes} == {200, 202}
    assert sorted(call.body for call in backend.calls) == sorted(outcome.body for outcome in load.outcomes)


def test_a_host_that_answers_nothing_costs_a_caller_only_a_moment(hookgate, backend, spool):
    proxy = hookgate.serve(spool=spool.path, backend_timeout="1h", route=None, no_route_check=True)
    backend.drop_new_connections()
    store(proxy, b"event")
    backend.stop()
    backend.start()
    wait_bodies(backend, b"event")


def test_a_receiver_that_is_only_busy_gives_its_own_replies(hookgate, backend, spool):
    proxy = hookgate.serve(spool=spool.path, max_backend_connections=1)
    backend.route("/validate", pause := Pause())
    callers = [proxy.connect().send(wire.request(body=b"event")) for _ in range(2)]
    wait_until(lambda: backend.calls)
    callers[1].socket.settimeout(1.5)
    with pytest.raises(TimeoutError):
        callers[1].read_reply()
    pause.release()
    assert [caller.read_reply().status for caller in callers] == [200, 200]


def test_a_call_that_meets_a_missing_route_is_stored(hookgate, backend, spool):
    proxy = hookgate.serve(spool=spool.path)
    del backend.routes["/validate"]
    store(proxy, b"event")
    backend.route()
    wait_bodies(backend, b"event")


def test_any_backend_of_the_path_gets_the_deliveries(outage, backend, own):
    other = own(Backend())
    store(outage(backend=[backend.url, other.url]), b"1", b"2")
    other.start()
    wait_bodies(other, b"1", b"2")


@both_protocols
@pytest.mark.parametrize("is_sized", [True, False])
def test_large_bodies_stream_in_and_out_in_little_memory(outage, backend, spool, caller, is_sized):
    proxy = outage(wrapper=memory_limit())
    before = proxy.usage("VmHWM")
    body = random.Random(1).randbytes(25 * MIB)
    call = caller(proxy).begin(length=len(body) if is_sized else None).send(body)
    assert (call if is_sized and caller is Http1 else call.end()).reply().status == 202
    backend.start()
    wait_until(lambda: backend.calls)
    assert backend.calls[0].body == body and backend.calls[0].get("Content-Length") == str(len(body))
    assert sanitized() or proxy.usage("VmHWM") - before < 8 * KIB
    wait_until(lambda: spool.size() < 256 * KIB, spool.size)


def test_many_streams_on_one_connection_are_all_stored(outage, backend):
    connection = Http2(outage(wrapper=memory_limit()))
    bodies = [b"%03d" % number * 30 * KIB for number in range(90)]
    assert {call.reply().status for call in [connection.post(body=body) for body in bodies]} == {202}
    backend.start()
    wait_until(lambda: len(backend.calls) == len(bodies))
    assert sorted(call.body for call in backend.calls) == bodies


def test_a_caller_that_expects_100_gets_it(outage):
    call = Http1(outage()).begin(fields=[("Expect", "100-continue")], length=5)
    assert call.reply().status == 100
    assert call.send(b"event").reply().line == "HTTP/1.1 202 Accepted"


@both_protocols
def test_an_upload_that_is_cut_short_leaves_nothing_and_blocks_nothing(outage, backend, spool, caller):
    proxy = outage()
    call = caller(proxy).begin(length=2 * MIB).send(b"unfinished" * 100 * KIB)
    proxy.wait_until(lambda: proxy.metric("spool_bytes") > 512 * KIB)
    store(proxy, b"whole")
    backend.start()
    wait_bodies(backend, b"whole")
    call.cancel()
    wait_until(lambda: not spool.contains(b"unfinished"))
    assert len(backend.calls) == 1


def test_an_upload_that_stalls_gets_408(outage, spool):
    call = Http1(outage(body_timeout="300ms")).begin(length=MIB).send(b"x" * 100 * KIB)
    assert call.reply().status == 408 and spool.list() == []


def test_a_receiver_that_answers_early_still_gets_the_whole_body(outage, backend, spool):
    def answer_first(call, connection):
        connection.send(wire.reply(200))
        connection.read_body(call)

    body = os.urandom(8 * MIB)
    store(outage(), body)
    backend.start(routes=()).route("/validate", answer_first, streaming=True)
    spool.wait_states()
    wait_until(lambda: backend.calls[0].body == body)


def test_a_frozen_receiver_gets_no_more_calls(hookgate, own, spool, tmp_path):
    receiver = own(Receiver("flask", tmp_path / "flask")).wait_listening()
    proxy = hookgate.serve(spool=spool.path, backend=receiver.url, route=None, no_route_check=True)
    os.killpg(receiver.pid, signal.SIGSTOP)
    proxy.wait_metric("backend_up", 0)
    store(proxy, b"event")
    assert [entry["state"] for entry in spool.list()] == ["waiting"]


def test_octokit_verifies_every_delivery_after_an_outage(hookgate, own, spool, tmp_path):
    first = own(Receiver("octokit", tmp_path / "octokit")).wait_listening()
    proxy = hookgate.serve(spool=spool.path, backend=first.url, route=None, no_route_check=True)
    connection, labels = proxy.connect(), [f"d{number}" for number in range(40)]

    def send(label):
        return connection.send(delivery("/api/github/webhooks", label, text="grüße")).read_reply().status

    assert [send(label) for label in labels[:5]] == [200] * 5
    first.kill()
    assert [send(label) for label in labels[5:]] == [202] * 35
    second = own(Receiver("octokit", tmp_path / "octokit", first.port))
    spool.wait_states()
    assert second.runs == labels


def test_the_access_log_follows_a_delivery_by_its_ids(outage, backend):
    proxy = outage(access_log=True)
    request_id = proxy.call(fields={"X-GitHub-Delivery": "72d3"}).get("X-Request-Id")
    backend.start(routes=()).route("/validate", echo)
    assert proxy.wait_log("delivered", f"id={request_id}", "delivery=72d3", "status=200", backend.url)
    assert proxy.lines("status=202", f"id={request_id}")
    assert backend.calls[0].get("X-Request-Id") == request_id
