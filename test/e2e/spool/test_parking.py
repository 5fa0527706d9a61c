"""Deliveries that are parked, and the commands that look after them."""

import json
import os
import subprocess

import pytest

from harness.backend import CLOSE, Pause, echo
from harness.callers import KIB, MIB
from harness.proxy import BINARY, run
from harness.sites import SettingsFile
from harness.spool import store, wait_bodies
from harness.waiting import stays, wait_until
from harness.wire import reply


def fails_on(body, failure):
    return lambda call, wire: failure(call, wire) if call.body == body else echo(call, wire)


@pytest.mark.parametrize("failure, cause, reason", [
    (lambda call, wire: reply(401, b"bad signature\nmore"), "refused",
     "the receiver answered 401: bad signature"),
    (lambda call, wire: reply(503), "refused", "the receiver answered 503"),
    (lambda call, wire: reply(302), "refused", "the receiver answered 302"),
    (lambda call, wire: reply(404), "refused", "the receiver answered 404"),
    (lambda call, wire: CLOSE, "unanswered", "the receiver failed, and may have acted on it"),
    (Pause(), "unanswered", "the receiver did not answer in time, and may have acted on it"),
], ids=["401", "503", "302", "404", "close", "timeout"])
def test_a_failed_delivery_is_parked_and_blocks_no_other(outage, backend, spool, failure, cause, reason):
    proxy = outage(backend_timeout="1s")
    store(proxy, b"1", b"2", b"3")
    backend.start(routes=()).route("/validate", fails_on(b"2", failure))
    [parked] = spool.wait_states("parked")
    assert (parked["id"], parked["cause"], parked["reason"]) == (2, cause, reason)
    assert proxy.wait_log("a delivery was parked", f"cause={cause}", parked["request_id"])
    proxy.wait_metric("spool_parked", 1)
    proxy.wait_metric("degraded", 1, reason="spool_parked")
    assert proxy.call(body=b"4").status == 200
    wait_bodies(backend, b"1", b"2", b"3", b"4")

    backend.route()
    assert spool.json("retry", 2) == {"retried": [2]}
    wait_bodies(backend, b"1", b"2", b"3", b"4", b"2")
    proxy.wait_metric("degraded", 0)


def test_a_delivery_that_met_no_handler_is_tried_again(outage, backend, spool):
    def lose_route(call, wire):
        del backend.routes["/validate"]
        return reply(200)

    store(outage(), b"1", b"2" * MIB)
    backend.start(routes=()).route("/validate", lose_route)
    wait_until(lambda: backend.strays)
    spool.wait_states("waiting")
    backend.route()
    wait_bodies(backend, b"1", b"2" * MIB)


def test_an_old_delivery_is_parked_and_a_retry_gives_it_new_time(outage, backend, spool):
    proxy = outage(spool_max_age="1500ms")
    store(proxy, b"old")
    [parked] = spool.wait_states("parked")
    assert parked["cause"] == "expired" and "spool-max-age" in parked["reason"]
    backend.start()
    proxy.wait_metric("backend_up", 1)
    assert stays(lambda: not backend.calls, 0.3)
    assert spool.json("retry", "--parked", "refused") == {"retried": []}
    assert spool.json("retry", "--parked", "expired") == {"retried": [1]}
    wait_bodies(backend, b"old")


def test_a_retried_delivery_takes_its_old_place(outage, backend, spool):
    proxy = outage()
    store(proxy, b"1", b"2")
    spool.execute("UPDATE deliveries SET state = 'parked' WHERE id = 1")
    assert spool.run("retry", 1).stdout == "1 retried\n"
    backend.start()
    wait_bodies(backend, b"1", b"2")


def test_list_and_show_keep_a_callers_text_as_text(outage, spool):
    body = b"line\n\x1b[31m\xff" + os.urandom(200 * KIB)
    store(outage(), body, target="/validate?\xe2\x80\xae", fields={"X-GitHub-Delivery": "d\xff1"})
    listed, shown = spool.run("list").stdout, spool.run("show", 1).stdout
    assert "POST /validate?\\xe2\\x80\\xae [d\\xff1]" in listed.splitlines()[1] and "waiting" in listed
    assert "X-GitHub-Delivery: d\\xff1\n" in shown and "line\n\\x1b[31m\\xff" in shown and "\x1b" not in shown
    entry = spool.json("show", 1)
    assert (entry["size"], entry["caller"], entry["body_is_exact"]) == (len(body), "127.0.0.1", False)
    raw = subprocess.run([BINARY, "spool", "show", "1", "--body", "--spool", spool.path], capture_output=True)
    assert (raw.returncode, raw.stdout == body) == (0, True)


def test_a_dropped_delivery_is_gone_from_the_disk_and_never_sent(outage, backend, spool):
    proxy = outage()
    store(proxy, b"secret" * 100 * KIB, b"2", b"secret")
    assert spool.json("drop", 1, 3) == {"dropped": [1, 3]}
    proxy.wait_metric("spool_waiting", 1)
    wait_until(lambda: not spool.contains(b"secret"))
    backend.start()
    wait_bodies(backend, b"2")


def test_dropping_the_last_one_lets_calls_pass_again(outage, backend, spool):
    proxy = outage()
    store(proxy, b"1")
    spool.json("drop", 1)
    backend.start()
    proxy.wait_metric("backend_up", 1)
    assert proxy.call(body=b"2").status == 200


def test_a_command_says_which_deliveries_it_could_not_change(outage, backend, spool):
    store(outage(), b"1", b"2")
    backend.start(routes=()).route("/validate", pause := Pause())
    spool.wait_states("sending", "waiting")
    for words, message in [(["drop", 1], "delivery 1 is being sent"),
                           (["retry", 2], "delivery 2 is not parked"),
                           (["show", 9], "no delivery 9"), (["drop", 9, 2], "no delivery 9")]:
        result = spool.run(*words)
        assert result.returncode == 1 and message in result.stderr, result
    pause.release()
    spool.wait_states()
    wait_bodies(backend, b"1")


def test_the_commands_work_with_no_proxy_and_on_many_deliveries(outage, backend, spool):
    proxy = outage(spool_max_age="1ms")
    store(proxy.connect(), *[b"%d" % number for number in range(250)])
    proxy.wait_metric("spool_parked", 250)
    assert proxy.stop() == 0
    assert [entry["id"] for entry in spool.json("list", "--parked", "all")] == list(range(1, 251))
    assert spool.run("drop", "--parked", "all").stdout == "250 dropped\n"
    assert spool.list() == [] and spool.size() < 200 * KIB


def test_the_settings_file_names_the_spools(hookgate, backend, certs, tmp_path):
    backend.stop()
    paths = [{"prefix": f"/{name}", "backend": backend.url, "spool": name} for name in "ab"]
    file = SettingsFile(tmp_path).write(cert_dir=certs.path, no_route_check=True, path=paths)
    proxy = hookgate.serve(config=file)
    store(proxy, b"1", target="/a")
    store(proxy, b"2", target="/b")
    listed = json.loads(run("spool", "list", "--json", config=file).stdout)
    assert [(entry["target"], entry["spool"]) for entry in listed] == [
        ("/a", f"{tmp_path}/a"), ("/b", f"{tmp_path}/b")]
    result = run("spool", "drop", 1, config=file)
    assert result.returncode == 2 and "choose one with --spool" in result.stderr
    assert "1 waiting and 0 parked" in run("check", config=file).stdout


@pytest.mark.parametrize("words, code, message", [
    ([], 2, "write hookgate spool list, show, retry or drop"),
    (["lsit"], 2, "is not a command"),
    (["drop"], 2, "needs either deliveries or --parked"),
    (["drop", "1", "--parked", "all"], 2, "needs either deliveries or --parked"),
    (["retry", "--parked", "old"], 2, "is not a cause"),
    (["show", "x"], 2, "is not a delivery's number"),
    (["list", "--body"], 2, "this flag is for hookgate spool show"),
    (["show", "1", "--body", "--json"], 2, "remove --json"),
    (["list"], 1, "there is no spool here"),
])
def test_a_wrong_command_says_what_to_do_and_makes_nothing(spool, words, code, message):
    result = spool.run(*words)
    assert result.returncode == code and message in result.stderr, result
    assert not spool.path.exists()
