"""kill -9, and the order of writes that a power cut depends on. $KILLS sets how many kills there are."""

import collections
import itertools
import os
import random
import re
import signal
import threading
import time

from harness import wire
from harness.backend import echo
from harness.callers import KIB
from harness.process import program
from harness.spool import store
from harness.waiting import wait_until

KILLS = int(os.environ.get("KILLS", 25))
SIZES = [10, 3 * KIB, 8 * KIB, 70 * KIB, 400 * KIB]


def body_of(number):
    return (b"%08d" % number).ljust(SIZES[number % len(SIZES)], b"%d" % (number % 10))


def post_until_cut_off(proxy, numbers, stored):
    try:
        with wire.connect(proxy.port, proxy.ca.trust) as connection:
            for number in numbers:
                if connection.call(body=body_of(number), fields={"X-Request-Id": number}).status == 202:
                    stored.append(number)
    except (OSError, EOFError):
        pass


def test_after_kills_each_stored_call_is_delivered_once_or_parked(hookgate, backend, spool):
    chance, numbers = random.Random(17), itertools.count()
    stored_by_caller = [[], [], []]
    backend.stop()
    for _ in range(KILLS):
        # A round with the receiver away builds the queue that the others deliver.
        is_up, has_callers = chance.choice([(False, True), (True, True), (True, False), (True, False)])
        if is_up:
            backend.start(routes=()).route("/validate", lambda call, connection: wire.reply(200))
        proxy = hookgate.serve(spool=spool.path)
        callers = [threading.Thread(target=post_until_cut_off, args=[proxy, numbers, stored])
                   for stored in stored_by_caller if has_callers]
        for caller in callers:
            caller.start()
        time.sleep(chance.uniform(0, 0.08))  # The moment of the kill is what is being varied.
        proxy.stop(signal.SIGKILL)
        for caller in callers:
            caller.join()
        if is_up:
            backend.stop_gracefully()

    backend.start(routes=()).route("/validate", echo)
    proxy = hookgate.serve(spool=spool.path)
    wait_until(lambda: proxy.metric("spool_waiting") == 0, timeout=20 + KILLS)
    parked = spool.list()
    delivered = [int(call.get("X-Request-Id")) for call in backend.calls]
    stored = set(itertools.chain(*stored_by_caller))
    print(f"{KILLS} kills: {len(stored)} got 202, {len(stored & set(delivered))} of them were delivered, "
          f"and {len(parked)} were parked")
    assert stored and [number for number, times in collections.Counter(delivered).items() if times > 1] == []
    assert stored <= set(delivered) | {int(entry["request_id"]) for entry in parked}
    assert {entry["cause"] for entry in parked} <= {"interrupted"} and len(parked) <= KILLS
    assert all(call.body == body_of(number) for call, number in zip(backend.calls, delivered))


def test_a_trace_shows_the_sync_before_each_202_and_before_each_sending(outage, backend, tmp_path):
    trace = tmp_path / "trace"
    strace = [program("strace"), "-Dfyy", "-s5000", "-o", trace,
              "--trace=pwrite64,fsync,fdatasync,%network,write"]
    proxy = outage(wrapper=strace, popen={"env": {"ASAN_OPTIONS": "detect_leaks=0"}})
    connection = proxy.connect()
    store(connection, b"before the count", *[b"body-%02d" % number for number in range(20)])
    backend.start()
    wait_until(lambda: len(backend.calls) == 21)
    connection.close()
    assert proxy.stop() == 0
    wait_until(lambda: f"{proxy.pid} +++ exited" in re.sub(" +", " ", trace.read_text()))

    # A line's place is where its call began. A sync counts from where it ended.
    written, synced, replies, sendings, has_new_sync = set(), set(), 0, 0, False
    for line in trace.read_text().splitlines():
        if "pwrite64(" in line and "spool.db-wal" in line:
            written.update(re.findall(r"body-(\d\d)", line))
        elif re.search(r"sync\(.*spool.db-wal>\) += 0|sync resumed>\) += 0", line):
            synced, has_new_sync = set(written), True
        elif written and replies < 20 and re.search(rf"(send|write)\w*\(\d+<TCP:\[[\d.]+:{proxy.port}->",
                                                    line):
            assert f"{replies:02}" in synced, line
            replies += 1
        elif re.search(rf"(send|write)\w*\(.*->[\d.]+:{backend.port}\]>.*POST /validate", line):
            assert has_new_sync, line
            sendings, has_new_sync = sendings + 1, False
    assert (replies, sendings) == (20, 21)
