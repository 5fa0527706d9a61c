"""Drives h2load, and sets a proxy's CPU against the calls that succeeded meanwhile."""

import dataclasses
import math
import time

from harness.process import program
from harness.waiting import PATIENCE, wait_until
from harness.wire import HOST

from .meters import Meter, seconds_until
from .rig import LOAD_CORES
from .workloads import MB, review

CIPHER, GROUP = "TLS_AES_128_GCM_SHA256", "X25519"
WARM_UP = 0.2


@dataclasses.dataclass
class Sample:
    cpu_us: float  # For each successful call. Infinite if there was none, or too few to keep the pace.
    p99_ms: float
    rate: float
    failed: int


def target(port, name=HOST, path="/validate", scheme="https"):
    return [f"--connect-to=127.0.0.1:{port}", f"{scheme}://{name}:{port}{path}?timeout=10s"]


def h2load(rig, workload, where):
    """The command, without how many calls it is to make."""
    body = rig.folder / f"body-{workload.body}"
    if workload.body and not body.exists():
        body.write_bytes(review(workload.body))
    fields = ["Content-Type: application/json", "Accept: application/json, */*",
              *(f"X-Field-{number}: value of field {number}" for number in range(workload.extra_fields)),
              *(["Connection: close"] if workload.fresh else [])]
    return [
        program("h2load"), f"--tls13-ciphers={CIPHER}", f"--groups={GROUP}",
        *(f"--header={field}" for field in fields),
        *([f"--max-concurrent-streams={workload.streams}"] if workload.streams else ["--h1"]),
        *([f"--data={body}"] if workload.body else []), *where]


def _pace(workload, seconds):
    """The options that say how many calls to make, how fast, and for how long after the warm-up."""
    if workload.fresh and workload.rate:
        # h2load keeps no pace when it dials again, so each call has a client of its own.
        calls = math.ceil(workload.rate * (seconds + 3 * WARM_UP))
        return [f"--clients={calls}", f"--requests={calls}", "--rate=1",
                f"--rate-period={1000 / workload.rate:.0f}ms"]
    # h2load never exits if its time ends while a client is dialling again. Such a run is cut short instead,
    # once the buffered log has passed the end of the round.
    overrun = 4 * PATIENCE if workload.fresh or workload.crowded else 0.05
    return [f"--clients={workload.connections}", f"--warm-up-time={WARM_UP * 1000:.0f}ms",
            f"--duration={(seconds + overrun) * 1000:.0f}ms",
            *([f"--rps={workload.rate / workload.connections}"] if workload.rate else [])]


def measure(rig, workload, process, where):
    """One round. The handshakes of kept connections fall into the warm-up."""
    # A call more or less must not show in the figure.
    seconds = rig.options.seconds * (2 if workload.body > 5 * MB else 1)
    log, meter = rig.new_folder() / "calls", Meter(process)
    with rig.scene() as scene:
        scene.callback(log.unlink, missing_ok=True)
        pace = _pace(workload, seconds)
        load = rig.spawn([*h2load(rig, workload, where), f"--log-file={log}", *pace], LOAD_CORES)
        time.sleep(WARM_UP)
        if "--rate=1" not in pace:
            seconds_until(lambda: not load.running or "Main benchmark duration is started" in load.log)
        if workload.crowded:
            load.wait_until(lambda: log.read_bytes().count(b"\n") > 40 * workload.connections, timeout=60)
        start, cpu = time.time(), meter.cpu_seconds()
        time.sleep(seconds)
        end, cpu = time.time(), meter.cpu_seconds() - cpu
        logged = log.stat().st_size
        wait_until(lambda: not load.running or log.stat().st_size > logged, timeout=2 * PATIENCE)
        assert process.running, process.log[-2000:]
        _check_terms(workload, load.log)
        calls = [tuple(map(int, line.split()[:3])) for line in log.read_text().split("\n")[:-1]]

    times = sorted(took for began, status, took in calls
                   if status in (200, 202) and start <= (began + took) / 1e6 <= end)
    # h2load logs no status for a call whose reply began during the warm-up.
    failed = sum(status not in (200, 202) for began, status, _ in calls if start <= began / 1e6 <= end)
    if len(times) <= 0.9 * (workload.rate or 0) * (end - start):
        return Sample(math.inf, math.inf, 0, failed)
    return Sample(1e6 * cpu / len(times), times[len(times) * 99 // 100] / 1000, len(times) / (end - start),
                  failed)


def _check_terms(workload, said):
    if "Cipher:" in said:
        terms = [f"Cipher: {CIPHER}", f"Temp Key: {GROUP}", *(["protocol: h2"] if workload.streams else [])]
        assert all(term in said for term in terms), f"the proxy did not agree to {terms}:\n{said[:2000]}"
