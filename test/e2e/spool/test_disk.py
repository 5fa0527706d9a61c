"""The spool's files: their limits, their privacy, their format, and a disk that fails."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness.callers import KIB, MIB, assert_invites_retry
from harness.isolation import namespace, unprivileged
from harness.process import program
from harness.proxy import run
from harness.spool import store, wait_bodies
from harness.waiting import stays, wait_until

SAMPLES = Path(__file__).parents[2] / "spool"


def fill(proxy):
    """Posts until a call is refused, and returns the bodies that were stored."""
    bodies = []
    while (reply := proxy.call(body=(body := os.urandom(100 * KIB)))).status == 202:
        bodies.append(body)
        assert len(bodies) < 200
    assert_invites_retry(reply)
    assert bodies and "the spool is full" in reply.text
    return bodies


def test_files_are_the_owners_alone(outage, spool):
    store(outage(popen={"umask": 0}), b"event")
    assert spool.path.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in spool.path.iterdir()} == {0o600}


def test_a_delivered_body_leaves_the_disk_though_others_stay(outage, backend, spool):
    proxy = outage()
    store(proxy, b"stays", b"secret", b"secret" * MIB, b"secret" * KIB, b"stays too")
    spool.execute("UPDATE deliveries SET state = 'parked' WHERE id IN (1, 5)")
    backend.start()
    spool.wait_states("parked", "parked")
    wait_until(lambda: spool.size() < 256 * KIB and not spool.contains(b"secret"), spool.size)
    assert spool.json("show", 5)["body"] == "stays too"


def test_past_the_size_limit_callers_get_503_and_nothing_is_harmed(outage, backend, spool):
    proxy = outage(spool_max_size="1MiB")
    assert proxy.call(body=b"x" * 2 * MIB).status == 503
    bodies = fill(proxy)
    assert 0.8 * MIB < proxy.metric("spool_bytes") <= MIB
    proxy.wait_metric("degraded", 1, reason="spool_full")
    assert proxy.metric("spool_calls_total", result="refused") == 2
    backend.start()
    wait_bodies(backend, *bodies)


def test_a_body_of_unknown_length_cannot_pass_the_limit(outage, spool):
    proxy = outage(spool_max_size="1MiB")
    chunks = b"".join([b"%x\r\n%s\r\n" % (64 * KIB, b"x" * 64 * KIB)] * 20) + b"0\r\n\r\n"
    connection = proxy.connect().send(
        b"POST /validate HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert connection.send(chunks).read_reply().status == 503
    proxy.wait_until(lambda: proxy.metric("spool_bytes") < 100 * KIB)


@pytest.mark.parametrize("by_another", [False, True], ids=["by the spool", "by another program"])
def test_on_a_full_disk_callers_get_503_and_what_is_stored_is_delivered(outage, backend, spool, by_another):
    disk = spool.path.parent
    disk.mkdir()
    proxy = outage(wrapper=namespace(f"mount -t tmpfs -o size=6m none {disk}", "--mount"))
    bodies = [os.urandom(100 * KIB) for _ in range(10)]
    store(proxy, *bodies)
    if by_another:
        with contextlib.suppress(OSError), open(f"/proc/{proxy.pid}/root{disk}/filler", "wb", 0) as filler:
            while filler.write(bytes(4 * KIB)):
                pass
        assert_invites_retry(proxy.call(body=bytes(MIB)))
    else:
        bodies += fill(proxy)
    proxy.wait_metric("degraded", 1, reason="spool_disk_full")
    backend.start()
    wait_bodies(backend, *bodies)
    proxy.wait_metric("spool_waiting", 0)
    assert proxy.call(body=b"after").status == 200


def test_a_file_size_limit_is_a_full_disk(outage, backend):
    proxy = outage(wrapper=[program("prlimit"), f"--fsize={2 * MIB}"])
    bodies = fill(proxy)
    backend.start()
    wait_bodies(backend, *bodies)


def test_a_call_whose_sync_fails_gets_503_and_is_not_delivered(outage, backend, spool, hookgate, tmp_path):
    proxy = outage()
    store(proxy, b"before")
    assert proxy.stop() == 0
    failing = [program("strace"), "-Dfo", tmp_path / "trace", "--inject=fsync,fdatasync:error=EIO:when=3+",
               "--trace=fsync,fdatasync"]
    proxy = outage(wrapper=failing, popen={"env": {"ASAN_OPTIONS": "detect_leaks=0"}})
    assert_invites_retry(proxy.call(body=b"refused"))
    proxy.wait_metric("degraded", 1, reason="spool_failing")
    assert proxy.stop() == 0
    backend.start()
    hookgate.serve(spool=spool.path)
    spool.wait_states()
    wait_bodies(backend, b"before")


@pytest.mark.parametrize("options, status", [
    ({"allow_from": "127.0.0.2/32", "forwarded_from": "127.0.0.1/32"}, 403), ({"only_routes": True}, 404),
    ({"max_body_size": 4}, 413)], ids=["allow-from", "only-routes", "max-body-size"])
def test_a_paths_rules_come_before_the_spool(outage, spool, options, status):
    assert outage(**options).call(target="/other", body=b"event").status == status
    assert spool.list() == []


def test_the_rate_limit_comes_before_the_spool(outage, spool):
    proxy = outage(rate_limit="2/h")
    assert [proxy.call(body=b"event").status for _ in range(3)] == [202, 202, 429]
    assert len(spool.list()) == 2


def overwrite(file, offset, data):
    with open(file, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)


DAMAGE = {
    "not a database": (lambda spool: spool.file.write_text("notes\n" * 999), "it is not a SQLite database"),
    "cut short": (lambda spool: os.truncate(spool.file, 20 * KIB), "it is damaged"),
    "a page of noise": (lambda spool: overwrite(spool.file, 20 * KIB, b"\xff" * 4 * KIB), "it is damaged"),
    "newer": (lambda spool: spool.execute("PRAGMA user_version = 2"),
              "a newer hookgate wrote it, in format 2"),
    "another program's": (lambda spool: spool.execute("PRAGMA application_id = 0"), "another program's"),
}


@pytest.mark.parametrize("harm, words", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_or_newer_file_is_left_alone_and_calls_still_pass(outage, hookgate, backend, spool, harm,
                                                                    words):
    proxy = outage()
    store(proxy, b"event" * 10 * KIB)
    assert proxy.stop() == 0
    harm(spool)
    before = hashlib.sha256(spool.file.read_bytes()).digest()

    backend.start()
    proxy = hookgate.serve(spool=spool.path)
    assert proxy.call(body=b"new").status == 200
    assert proxy.wait_log("the spool cannot be used", spool.file, words, "Fix: ")
    assert words in proxy.site()["warnings"][0] and not proxy.site()["spools"][0]["usable"]
    for result in [spool.run("list"), spool.run("drop", 1), run("check", **hookgate.site, spool=spool.path)]:
        assert result.returncode == 1 and words in result.stdout + result.stderr
    assert hashlib.sha256(spool.file.read_bytes()).digest() == before

    spool.path.rename(spool.path.with_name("aside"))
    proxy.wait_until(lambda: proxy.site()["spools"][0]["usable"])
    backend.stop()
    store(proxy, b"later")


def test_damage_deep_in_a_large_file_ends_all_writing_to_it(outage, hookgate, backend, spool):
    proxy = outage()
    store(proxy, *[bytes(MIB)] * 34)
    assert proxy.stop() == 0
    overwrite(spool.file, 3 * MIB, b"\xff" * 160 * KIB)
    backend.start()
    proxy = hookgate.serve(spool=spool.path)
    proxy.wait_log("the spool cannot be used", "it is damaged")
    before = spool.file.stat().st_mtime_ns
    assert proxy.stop() == 0
    hookgate.serve(spool=spool.path).wait_log("the spool cannot be used", "it is damaged")
    assert "it is damaged" in spool.run("drop", 30).stderr
    assert spool.file.stat().st_mtime_ns == before


def test_a_lock_file_that_is_deleted_is_made_again(outage, hookgate, spool):
    proxy = outage()
    store(proxy, b"1")
    (spool.path / "spool.lock").unlink()
    proxy.wait_until(lambda: (spool.path / "spool.lock").exists() and proxy.metric("spool_waiting") == 1)
    assert hookgate.spawn(spool=spool.path).wait_exit() == 1


def test_a_log_whose_database_is_missing_is_kept(outage, hookgate, spool):
    proxy = outage()
    store(proxy, b"event")
    proxy.stop(9)
    spool.file.unlink()
    hookgate.start(spool=spool.path).wait_log("the log of a spool.db that is missing")
    assert spool.contains(b"event")


@pytest.mark.parametrize("size", [KIB, MIB])
def test_a_body_whose_bytes_have_changed_is_never_delivered(outage, hookgate, backend, spool, size):
    proxy = outage()
    store(proxy, b"a" * size + b"marker", b"sound")
    assert proxy.stop() == 0
    overwrite(spool.file, spool.file.read_bytes().rindex(b"marker"), b"market")
    backend.start()
    hookgate.serve(spool=spool.path)
    assert spool.wait_states("parked")[0]["cause"] == "damaged"
    assert "damaged" in spool.run("show", 1, "--body").stderr
    wait_bodies(backend, b"sound")


def test_a_folder_that_is_deleted_under_the_proxy_takes_no_more_calls(outage, backend, spool):
    proxy = outage()
    store(proxy, b"deleted")
    shutil.rmtree(spool.path)
    proxy.wait_log("moved or deleted while in use")
    proxy.wait_until(lambda: proxy.ready() and proxy.site()["spools"][0]["usable"])
    store(proxy, b"kept")
    assert [entry["size"] for entry in spool.list()] == [4]


def test_a_folder_that_cannot_be_made_stops_the_start(hookgate, tmp_path):
    (tmp_path / "closed").mkdir(0o500)
    proxy = hookgate.spawn(spool=tmp_path / "closed/spool", wrapper=unprivileged())
    assert proxy.wait_exit() == 1
    assert proxy.lines("cannot start", "closed/spool", "permission denied")


def test_format_1_opens_whole(hookgate, backend, spool):
    """The sample was written by hookgate, which was killed while it sent the second delivery."""
    spool.path.mkdir(parents=True)
    shutil.copy(SAMPLES / "version-1.db", spool.file)
    with contextlib.closing(sqlite3.connect(spool.file)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    assert [(entry["state"], entry["cause"], entry["delivery_id"]) for entry in spool.list()] == [
        ("parked", "refused", "d1"), ("sending", None, "d2"), ("waiting", None, "d3"),
        ("waiting", None, "d4")]

    hookgate.serve(spool=spool.path, spool_max_age="3650d")
    assert [entry["cause"] for entry in spool.wait_states("parked", "parked")] == ["refused", "interrupted"]
    assert stays(lambda: len(backend.calls) == 2, 0.1)
    spool.json("retry", "--parked", "all")
    wait_bodies(backend, bytes(range(256)) * 260, b"", b"one", b"two")
    assert [call.get("X-GitHub-Delivery") for call in backend.calls] == ["d3", "d4", "d1", "d2"]
    assert {(call.target, call.get("X-Forwarded-For")) for call in backend.calls} == {
        ("/validate?sample", "127.0.0.1")}
