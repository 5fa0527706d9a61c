"""One delivery can be followed from its sender to its backend, or to the reason why it failed."""

import email.utils
import re
import time

from harness import wire
from harness.backend import CLOSE
from harness.callers import both_protocols

DELIVERY = [("x-github-delivery", "72d3162e")]


@both_protocols
def test_one_id_is_in_the_request_the_reply_and_the_log(hookgate, backend, caller):
    proxy = hookgate.serve(access_log=True)
    connection = caller(proxy)
    ids = [connection.call(fields=DELIVERY).get("X-Request-Id") for _ in range(50)]
    assert ids == [call.get("X-Request-Id") for call in backend.calls]
    assert len(set(ids)) == 50 and all(re.fullmatch("[0-9a-f]{32}", each) for each in ids)
    proxy.wait_log(" call ", f"id={ids[7]}", "delivery=72d3162e", f"backend={backend.url}")


def test_the_caller_s_own_id_is_kept_and_stays_text(hookgate, backend):
    proxy = hookgate.serve(access_log=True)
    given = 'signed" status=500'
    assert proxy.call(fields={"X-Request-Id": given}).values("X-Request-Id") == [given]
    assert backend.calls[0].values("X-Request-Id") == [given]
    proxy.wait_log(r'id="signed\" status=500"')


def test_a_backend_that_repeats_the_id_gives_no_second_one(proxy, backend):
    backend.route("/validate", lambda call,
                  _: wire.reply(200, b"", {"X-Request-ID": call.get("X-Request-Id")}))
    assert len(proxy.call().values("X-Request-Id")) == 1


def test_each_failed_call_is_logged_without_the_access_log(hookgate, backend):
    proxy = hookgate.serve(hold="0s", max_body_size=10)
    backend.route("/own-error", wire.reply(500))
    backend.route("/dies", lambda call, connection: CLOSE)
    assert proxy.call(target="/own-error").status == 500
    failed = [proxy.call(target="/dies", fields=DELIVERY), proxy.call(body=bytes(11), fields=DELIVERY)]
    for reply, status in zip(failed, [502, 413]):
        proxy.wait_log("a call failed", f"status={status}", f"id={reply.get('X-Request-Id')}",
                       "delivery=72d3162e", reply.text.removeprefix("hookgate: ").strip())
    assert len(proxy.lines("a call failed")) == 2


def test_a_flood_of_failures_writes_a_bounded_log(hookgate):
    proxy = hookgate.serve(only_routes=True)
    connection = proxy.connect()
    assert all(connection.call("GET", f"/{number}").status == 404 for number in range(200))
    proxy.stop()
    assert len(proxy.lines("warning a call failed")) == 50
    assert proxy.lines("repeated: a call failed", "times=150")


def test_the_port_says_how_long_it_was_shut_and_why(hookgate, backend):
    proxy = hookgate.serve(hold="0s")
    backend.stop()
    proxy.wait_until(proxy.refuses)
    backend.start()
    [line] = proxy.wait_log("port open", "shut_for=")
    assert backend.url in line


@both_protocols
def test_own_replies_have_a_date(hookgate, caller):
    reply = caller(hookgate.serve(only_routes=True)).call(target="/other")
    assert abs(email.utils.parsedate_to_datetime(reply.get("Date")).timestamp() - time.time()) < 60


def test_405_says_what_is_allowed(proxy):
    assert "POST" in proxy.call("CONNECT", f"{wire.HOST}:443").get("Allow")
    assert proxy.probe("/readyz", "POST").get("Allow") == "GET, HEAD"
