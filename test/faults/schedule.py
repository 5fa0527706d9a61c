"""The faults. The seed fixes each thread's sequence; how the threads and calls interleave is left to chance.

Each site has one thread for its backends, so one of them is always up. The site therefore keeps accepting
connections, and a failed one is never excused.
"""

import concurrent.futures
import dataclasses
import json
import random
import signal
import threading
import time

from harness.files import CertFolder

from .ledgers import Fault

HOLDS = ("300ms", "600ms", "1s")
# Back at once, within most holds, or after every hold has run out.
DOWNTIMES = (0, 0.2, 1.3)
ROUTE_DELAYS = (0.02, 0.1, 0.4)
# The longest outlasts the 3 s for which a check waits.
FREEZES = (0.1, 0.3, 0.6, 1.2, 3.5)


def _shuffled_rounds(chance, choices):
    """Each choice comes once in each round, so that even a short run has them all."""
    while True:
        yield from chance.sample(choices, len(choices))


class Schedule:
    """Applies faults until the `with` block ends, and leaves every backend running."""

    def __init__(self, deployment, seed):
        self.faults = []
        self._deployment, self._proxy, self._seed = deployment, deployment.proxy, seed
        self._ended = threading.Event()
        self._pool = concurrent.futures.ThreadPoolExecutor(len(deployment.sites) + 2)

    def __enter__(self):
        sequences = [(self._rotate,), (self._reload,),
                     *((self._disturb_backends, site) for site in self._deployment.sites)]
        self._threads = [self._pool.submit(sequence, random.Random(f"{self._seed} {number}"), *arguments)
                         for number, (sequence, *arguments) in enumerate(sequences)]
        return self

    def __exit__(self, *error):
        self._ended.set()
        self._pool.shutdown()
        lines = [json.dumps(dataclasses.asdict(fault)) + "\n" for fault in self.faults]
        (self._deployment.folder / "faults.ledger").write_text("".join(lines))
        for thread in self._threads:
            thread.result()

    def run_for(self, seconds):
        """Raises as soon as a fault cannot be applied, or hookgate does not recover from one."""
        failed, _ = concurrent.futures.wait(self._threads, seconds, concurrent.futures.FIRST_COMPLETED)
        for thread in failed:
            thread.result()

    def _pause(self, chance):
        """Returns whether to go on."""
        return not self._ended.wait(chance.uniform(0.1, 0.8))

    def _disturb_backends(self, chance, site):
        kinds = _shuffled_rounds(chance, ["kill", "kill", "kill while frozen", "stop", "freeze"])
        downtimes = _shuffled_rounds(chance, DOWNTIMES)
        while self._pause(chance):
            backend, kind = chance.choice(site.backends), next(kinds)
            if kind == "freeze":
                self._freeze(backend, chance.choice(FREEZES))
                continue
            if kind == "kill while frozen":
                # Calls then die in the backend's kernel, acknowledged but unread.
                backend.process.signal(signal.SIGSTOP)
                time.sleep(0.2)
            self._restart(backend, kind.split()[0], next(downtimes), chance.choice(ROUTE_DELAYS))

    def _freeze(self, backend, seconds):
        start = time.monotonic()
        backend.process.signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.faults.append(Fault("freeze", backend.name, start, time.monotonic(), backend.process.pid))
        backend.process.signal(signal.SIGCONT)

    def _restart(self, backend, kind, downtime, route_delay):
        assert backend.process.running, f"{backend.name} ended by itself:\n{backend.process.log}"
        start = time.monotonic()
        if kind == "kill":
            backend.process.kill()
        else:
            backend.stop()
        fault = Fault(kind, backend.name, start, time.monotonic(), backend.process.pid)
        self.faults.append(fault)
        time.sleep(downtime)
        fault.restarted = time.monotonic()
        backend.start(route_delay)
        backend.wait_called()
        fault.recovered = time.monotonic()

    def _rotate(self, chance):
        ways = _shuffled_rounds(chance, CertFolder.WAYS)
        while self._pause(chance):
            site, way = chance.choice(self._deployment.sites), next(ways)
            identity = self._deployment.ca.issue(names=[site.name])
            start = time.monotonic()
            if way == "swap_symlink":
                site.certs.remove()  # The other ways leave plain files where the links belong.
            getattr(site.certs, way)(identity)
            self._proxy.wait_served(identity, name=site.name)
            self.faults.append(
                Fault("rotation", site.name, start, time.monotonic(), detail=identity.fingerprint))

    def _reload(self, chance):
        """Changes options of the process, of sites and of backends, and the order of the sites."""
        while self._pause(chance):
            sites = [site.settings(chance.choices(HOLDS, k=2), only_routes=chance.random() < 0.5)
                     for site in self._deployment.sites]
            chance.shuffle(sites)
            self._deployment.write_settings(
                access_log=chance.random() < 0.5, max_backend_connections=chance.choice([3, 256]), site=sites)
            start, before, applied = time.monotonic(), self._reloads(), self._reloads(result="applied")
            self._proxy.signal(signal.SIGHUP)
            self._proxy.wait_until(lambda: self._reloads() > before)
            # hookgate refuses a reload if a changed backend that is up then fails its new check.
            kind = "reload" if self._reloads(result="applied") > applied else "refused reload"
            self.faults.append(Fault(kind, "hookgate", start, time.monotonic()))

    def _reloads(self, **labels):
        return self._proxy.metric("settings_reloads_total", **labels)
