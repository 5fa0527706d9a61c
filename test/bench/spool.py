"""The spool, on the disk that holds $TMPDIR."""

import contextlib
import os
import statistics
import subprocess
import time

from harness import wire
from harness.files import replace_file
from harness.ports import free_port
from harness.proxy import toml
from harness.receivers import Receiver, delivery

from .groups import SETTLE, able, wanted
from .load import h2load, measure, target
from .meters import Meter, seconds_until
from .promises import run_trials
from .proxies import Place, Setup
from .report import Row, Table
from .rig import CORES, LOAD_CORES
from .workloads import KB, Workload

INTAKE = Workload("", "", body=8 * KB, connections=100)
OUTAGE_SECONDS, OUTAGE_RATE = 60, 20


def settings(trial, away):
    """/validate has a spool and no receiver, and /other a receiver and no spool."""
    paths = [{"prefix": "/validate", "backend": f"http://127.0.0.1:{away}", "spool": trial.rig.new_folder(),
              "spool_max_size": "8GiB"}, {"prefix": "/other", "backend": trial.backend_url()}]
    text = toml(cert_dir=trial.certificates().path, no_route_check=True, path=paths)
    return replace_file(trial.rig.new_folder() / "hookgate.toml", text)


def serve(trial, file):
    return trial.start(config=file).wait_ready()


def disk_rate(folder):
    """Deliveries a second, if each sync took the bodies of all callers and nothing else were written."""
    batch, times = bytes(INTAKE.body * INTAKE.connections), []
    with open(folder / "probe", "wb", 0) as file:
        for _ in range(100):
            start = time.perf_counter()
            file.write(batch)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return INTAKE.connections / statistics.median(times)


def intake(trial):
    rig, rounds = trial.rig, trial.rig.options.rounds or 5
    proxy = serve(trial, settings(trial, free_port()))
    samples = [measure(rig, INTAKE, proxy, target(proxy.port)) for _ in range(rounds)]
    yield "8 KB from 100 callers: stored each second", statistics.median(s.rate
                                                                         for s in samples), {"floor": 5000}
    yield "Of those, failed", sum(sample.failed for sample in samples), {"bound": 0}
    yield "Their p99, ms", statistics.median(sample.p99_ms for sample in samples), {}
    yield "What the disk alone allows each second", disk_rate(rig.new_folder()), {}

    def other_p99():
        other = Workload("", "", connections=5, rate=500)
        return measure(rig, other, proxy, target(proxy.port, path="/other")).p99_ms

    # The callers start one after another, so that their calls come evenly and not in volleys. They
    # share a core with the other path's caller and backend, and must not delay those themselves.
    callers = ["chrt", "--idle", "0", *h2load(rig, INTAKE, target(proxy.port)), "--clients=100", "--rate=1",
               "--rate-period=1ms", "--rps=50", "--requests=100000"]
    quiet, loaded, rates = [], [], []
    for _ in range(rounds):
        time.sleep(2 * SETTLE)
        quiet.append(other_p99())
        with rig.scene():
            rig.spawn(callers, LOAD_CORES)
            time.sleep(SETTLE / 2)
            start, before = time.perf_counter(), proxy.metric("spool_waiting")
            loaded.append(other_p99())
            rates.append((proxy.metric("spool_waiting") - before) / (time.perf_counter() - start))
    yield "Another path's p99, ms", statistics.median(quiet), {}
    yield "Stored each second at a steady pace", statistics.median(rates), {"floor": 4900}
    rise = statistics.median(loaded) - statistics.median(quiet)
    yield "The rise in that p99 meanwhile, ms", rise, {"bound": 1}


def fill(rig, proxy, count, body):
    work = Workload("", "", body=body, streams=100)
    subprocess.run([*h2load(rig, work, target(proxy.port)), f"--clients={min(count, 10)}",
                    f"--requests={count}"],
                   check=True, stdout=subprocess.DEVNULL)
    assert proxy.metric("spool_waiting") == count


def depth(trial):
    memory = {}
    for count in (10, 1_000_000):
        file = settings(trial, free_port())
        proxy = serve(trial, file)
        fill(trial.rig, proxy, count, body=200)
        assert proxy.stop() == 0
        start = time.perf_counter()
        proxy = serve(trial, file)
        yield f"{count:,} waiting: from start to ready, ms", 1000 * (time.perf_counter() - start), {
            "bound": 1000}
        assert proxy.call().status == 202
        time.sleep(3 * SETTLE)
        memory[count] = Meter(proxy).private_kib()
        yield f"{count:,} waiting: private memory, KiB", memory[count], {}
    yield "Memory with a million ÷ with ten", memory[1_000_000] / memory[10], {"bound": 1.05}


def draining(trial):
    port, count = free_port(), 5000
    proxy = serve(trial, settings(trial, port))
    fill(trial.rig, proxy, count, body=8 * KB)
    trial.rig.backend(address=port)
    seconds_until(lambda: proxy.metric("spool_waiting") < count)
    start, left = time.perf_counter(), proxy.metric("spool_waiting")
    proxy.wait_until(lambda: proxy.metric("spool_waiting") == 0, timeout=300)
    yield "8 KB to a receiver that takes no time: delivered each second", left / (
        time.perf_counter() - start), {}


def outage(rig):
    """Each proxy has an Octokit receiver of its own. The sender never retries, as GitHub does not."""
    with rig.scene() as scene:
        entrants = {}
        for contender in able(rig, Setup()):
            if contender.role != "hookgate" and contender.name not in ("nginx", "caddy"):
                continue
            folder = rig.new_folder() / "octokit"
            receiver = scene.enter_context(Receiver("octokit", folder)).wait_listening()
            place = Place(rig.new_folder(), rig.write_pair(rig.identity("ecdsa")), rig.ca_file,
                          str(receiver.port))
            setup = Setup(spool=True)
            rig.spawn(contender.command(setup, place), CORES, contender.environment(setup, place))
            entrants[contender.name] = place.port, receiver, folder
        time.sleep(SETTLE)

        def send(label):
            for port, _, _ in entrants.values():
                with contextlib.suppress(OSError), wire.connect(port, rig.ca.trust) as connection:
                    connection.send(delivery("/api/github/webhooks", label)).read_reply()

        labels = [f"d{number}" for number in range(OUTAGE_SECONDS * OUTAGE_RATE)]
        for _, receiver, _ in entrants.values():
            receiver.kill()
        start = time.perf_counter()
        for number, label in enumerate(labels):
            time.sleep(max(0, start + number / OUTAGE_RATE - time.perf_counter()))
            send(label)
        receivers = {name: scene.enter_context(Receiver("octokit", folder, gone.port))
                     for name, (_, gone, folder) in entrants.items()}
        time.sleep(10)
        in_order = {name: [sum(run == label for run, label in zip(each.runs, labels))]
                    for name, each in receivers.items()}
        others = {name: [len(each.runs) - in_order[name][0]] for name, each in receivers.items()}
    lost = {name: [len(labels) - count] for name, [count] in in_order.items()}
    title = f"Octokit is down for {OUTAGE_SECONDS} s, at {OUTAGE_RATE} deliveries a second"
    return Table("spool-outage", title, [
        Row("spool-lost", f"Lost, of {len(labels):,}", lost, bound=0),
        Row("spool-wrong", "Repeated, out of order or not verified", others, bound=0)])


TRIALS = {"spool-intake": intake, "spool-depth": depth, "spool-draining": draining}


def spool(rig):
    """the spool: intake, a million waiting, draining, and an outage beside nginx and Caddy (4 minutes)"""
    yield from run_trials(rig, TRIALS, "Spool")
    if wanted(rig, "spool-outage"):
        yield outage(rig)
