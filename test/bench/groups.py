"""The comparisons. Each group yields its tables."""

import dataclasses
import itertools
import sys
import time

from harness import wire
from harness.files import replace_file

from . import workloads
from .load import measure, target
from .meters import Meter, seconds_until
from .proxies import Setup
from .report import Row, Table

IDLE_CONNECTIONS = 500
SETTLE = 1.0


def wanted(rig, name):
    chosen = not rig.options.work or name in rig.options.work
    if chosen:
        print(f"==> {name}", file=sys.stderr)
    return chosen


def ours(rig):
    return [each for each in rig.options.contenders if each.role == "hookgate"]


def able(rig, setup):
    return [each for each in rig.options.contenders if each.can(setup)]


def interleaved(rounds, entrants, take):
    """`entrants` is by name, and so is the result. The order turns, so that drift favours nobody."""
    results, order = {name: [] for name in entrants}, list(entrants)
    for _ in range(rounds):
        for name in order:
            results[name].append(take(entrants[name]))
        order = order[1:] + order[:1]
    return results


def race(rig, workload, rounds, contenders=None):
    """The samples of each contender that can do this work."""
    workload, setup = workload.varied(rig.options.seed), workload.setup

    def take(running):
        plain = dataclasses.replace(workload, connections=workload.connections * workload.streams, streams=0)
        work = plain if workload.streams and not running.contender.serves_tls else workload
        return measure(rig, work, running.process, target(running.port, scheme=running.scheme))

    with rig.scene():
        backends = [rig.backend(setup, workload.reply)[1] for _ in range(setup.backends)]
        entrants = {each.name: rig.start(each, setup, *backends) for each in contenders or able(rig, setup)}
        return interleaved(rig.options.rounds or rounds, entrants, take)


def row_of(workload, samples, figure, **asked):
    return Row(workload.name, workload.title,
               {name: list(map(figure, rounds)) for name, rounds in samples.items()},
               failed={name: sum(each.failed for each in rounds) for name, rounds in samples.items()},
               **asked)


def compare(rig, name, title, choice):
    results = [(each, race(rig, each, 5)) for each in choice if wanted(rig, each.name)]
    yield Table(name, f"{title}: CPU µs for each call", [
        row_of(each, samples, lambda sample: sample.cpu_us, required=each.required,
               required_of_static=each.required_of_static)
        for each, samples in results])
    yield Table(f"{name}-p99", f"{title}: p99 in ms, at full load", [
        row_of(each, samples, lambda sample: sample.p99_ms) for each, samples in results])


def main(rig):
    """the main workloads, and memory (6 minutes)"""
    yield from compare(rig, "main", "Main", workloads.MAIN)
    if wanted(rig, "memory"):
        taken = interleaved(3, {each.name: each for each in rig.options.contenders if each.serves_tls},
                            lambda contender: _memory(rig, contender))
        rest, idle = ({name: [pair[part] for pair in rounds] for name, rounds in taken.items()}
                      for part in (0, 1))
        yield Table("memory", "Private memory, KiB", [
            Row("memory-rest", "Memory at rest", rest, bound=1.6 * 1024),
            Row("memory-idle", "Memory for each idle connection", idle)])


def _memory(rig, contender):
    """After one call, and then after one call on each of many connections that stay open."""
    with rig.scene() as scene:
        running = rig.start(contender, Setup(), rig.backend(reply_size=workloads.SMALL.reply)[1])
        time.sleep(SETTLE)
        meter, body = Meter(running.process), workloads.review(workloads.SMALL.body)
        rest = meter.private_kib()
        for _ in range(IDLE_CONNECTIONS):
            connection = scene.enter_context(wire.connect(running.port, rig.ca.trust))
            assert connection.call(body=body).status == 200
        time.sleep(SETTLE)
        return rest, (meter.private_kib() - rest) / IDLE_CONNECTIONS


def wide(rig):
    """other sizes, backends and options; start-up, reload and /metrics (25 minutes)"""
    yield from compare(rig, "wide", "Wide", workloads.WIDE)
    operations = {"websocket": _websocket, "start": _start, "reload": _reload, "metrics": _scrape}
    yield Table("operations", "Operations", [
        take(rig, rig.options.rounds or 3) for name, take in operations.items() if wanted(rig, name)])


def _websocket(rig, rounds):
    size = workloads.SMALL.varied(rig.options.seed).body
    frame = b"\x82\xfe" + size.to_bytes(2, "big") + bytes(4 + size)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13,
               "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}

    def take(running):
        with rig.scene() as scene:
            context = rig.context_for(running.contender)
            sockets = [scene.enter_context(wire.connect(running.port, context)) for _ in range(50)]
            assert all(each.call("GET", fields=upgrade).status == 101 for each in sockets)
            meter, messages = Meter(running.process), 0
            cpu, end = meter.cpu_seconds(), time.perf_counter() + rig.options.seconds
            while time.perf_counter() < end:
                messages += sum(each.read(len(frame)) == frame
                                for each in [each.send(frame) for each in sockets])
            return 1e6 * (meter.cpu_seconds() - cpu) / messages

    with rig.scene():
        _, backend = rig.backend()
        entrants = {each.name: rig.start(each, Setup(), backend) for each in rig.options.contenders
                    if each.role != "peer" or each.name.startswith("haproxy")}
        return Row("websocket", "A WebSocket message and its echo, CPU µs",
                   interleaved(rounds, entrants, take), 1.0)


def _start(rig, rounds):
    def take(contender):
        with rig.scene():
            return 1000 * rig.start(contender, Setup(), rig.backend()[1]).seconds_to_start

    entrants = {each.name: each for each in rig.options.contenders if each.serves_tls}
    return Row("start", "From start to the first reply, ms", interleaved(rounds, entrants, take), 1.0)


def _operated(rig):
    setup = Setup(operated=True)
    _, backend = rig.backend()
    return {each.name: rig.start(each, setup, backend) for each in able(rig, setup)}


def _reload(rig, rounds):
    def take(running):
        def is_served():
            try:
                with wire.connect(running.port, rig.ca.trust) as connection:
                    return connection.fingerprint == identity.fingerprint
            except OSError:
                return False

        identity = rig.ca.issue()
        time.sleep(0.2)  # HAProxy ignores a signal that comes hard upon its start.
        start = time.perf_counter()
        replace_file(running.place.pair, identity.chain_pem + identity.key_pem)
        running.contender.reload(running.process, running.place)
        return 1000 * seconds_until(is_served, start)

    with rig.scene():
        return Row("reload", "From reload to a new certificate, ms",
                   interleaved(rounds, _operated(rig), take), 1.0)


def _scrape(rig, rounds):
    def take(running):
        where = target(running.place.probe_port, "127.0.0.1", "/metrics", "http")
        return measure(rig, workloads.SCRAPE, running.process, where)

    with rig.scene():
        entrants = {name: each for name, each in _operated(rig).items() if each.contender.serves_metrics}
        return row_of(workloads.SCRAPE, interleaved(rounds, entrants, take), lambda sample: sample.cpu_us,
                      required=1.0)


def latency(rig):
    """p99 at half of the fastest peer's rate (6 minutes)"""
    rows = []
    peers = [each for each in rig.options.contenders if each.role == "peer"]
    for workload in workloads.MAIN:
        if not wanted(rig, workload.name):
            continue
        rate = max(sample.rate for rounds in race(rig, workload, 1, peers).values() for sample in rounds) / 2
        if workload.fresh:
            rate = 1000 / round(1000 / rate)  # h2load dials at whole milliseconds.
        half = dataclasses.replace(workload, rate=rate, title=f"{workload.title}, {rate:,.0f}/s")
        rows.append(row_of(half, race(rig, half, 5), lambda sample: sample.p99_ms, required=1.0))
    yield Table("latency", "p99 in ms, at half load", rows)


def idle(rig):
    """CPU with no calls (6 seconds)"""
    with rig.scene():
        _, backend = rig.backend()
        meters = {each.name: Meter(rig.start(each, Setup(), backend).process) for each in able(rig, Setup())}
        time.sleep(SETTLE)
        before, seconds = {name: meter.cpu_seconds() for name, meter in meters.items()}, 5
        time.sleep(seconds)
        used = {name: [100 * (each.cpu_seconds() - before[name]) / seconds] for name, each in meters.items()}
    yield Table("idle", "Idle", [Row("idle", "CPU, % of a core", used, bound=1)])


def flat(rig):
    """hookgate's CPU as connections and bodies grow (1 minute)"""
    yield _flatness(rig, "flat-connections", "CPU µs for each call", workloads.BY_CONNECTIONS, lambda _: 1)
    for name, protocol, choice in [("flat-bytes", "HTTP/1.1", workloads.BY_BYTES),
                                   ("flat-h2-bytes", "HTTP/2", workloads.BY_BYTES_HTTP2)]:
        yield _flatness(rig, name, f"CPU µs for each MB, {protocol}", choice,
                        lambda workload: workload.body / workloads.MB)


def _flatness(rig, name, title, choice, units):
    choice = [each.varied(rig.options.seed) for each in choice if wanted(rig, each.name)]
    with rig.scene():
        _, backend = rig.backend(reply_size=workloads.SMALL.reply)
        proxies = {each.name: rig.start(each, Setup(), backend) for each in ours(rig)}
        samples = interleaved(
            rig.options.rounds or 5,
            {(work, proxy): (work, running) for work in choice for proxy, running in proxies.items()},
            lambda pair: measure(rig, pair[0], pair[1].process, target(pair[1].port)))
    rows = [row_of(work, {proxy: samples[work, proxy] for proxy in proxies},
                   lambda sample: sample.cpu_us / units(work)) for work in choice]
    if len(rows) > 1:
        growth = {proxy: [max(later.figure(proxy) / earlier.figure(proxy)
                              for earlier, later in itertools.combinations(rows, 2))] for proxy in proxies}
        rows.append(Row(f"{name}-growth", "Worst row ÷ any above it", growth, bound=1.25))
    return Table(name, f"Flatness: {title}", rows)
