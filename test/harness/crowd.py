"""The Go program in ../crowd: thousands of callers that never retry, and their backend."""

import dataclasses
import fcntl
import json
import os
import statistics
import subprocess
from pathlib import Path

from .go import SOURCE as PEER_SOURCE
from .hosts import new_log
from .ports import free_port
from .process import Process, program
from .proxy import flags

SOURCES = sorted(Path(__file__).parents[1].glob("crowd/*.go"))


@dataclasses.dataclass
class Outcome:
    failures: dict  # How many calls failed in each way.
    seconds: list  # For each call that succeeded.

    @property
    def failed(self):
        return sum(self.failures.values())

    def __str__(self):
        times = self.seconds or [0]
        return (f"{len(self.seconds)} succeeded, median {statistics.median(times):.2f} s, "
                f"slowest {max(times):.2f} s; {self.failed} failed {self.failures or ''}")


class Crowd:
    """Builds the program. Unless `optimised`, it reuses the standard library as compiled for the peer."""

    def __init__(self, folder, ca, optimised=False):
        self.folder, self.binary, self._ca_file = folder, folder / "crowd", ca.save(folder / "ca.crt")
        options = [] if optimised else ["-gcflags=all=-N -l -dwarf=false"]
        with open(PEER_SOURCE) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run([program("go"), "build", *options, "-o", self.binary, *SOURCES], check=True,
                           env={**os.environ, "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"})

    def call(self, port, host="127.0.0.1", wrapper=(), **options):
        """Returns once every call has ended. The options are the flags in call.go."""
        words = flags(ca=self._ca_file, **options)
        command = [*wrapper, self.binary, "call", *words, f"https://{host}:{port}/validate"]
        return Outcome(**json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


class CrowdBackend(Process):
    """Has the routes /validate and /endless, and listens by the time it is made. See serve.go for `stall`."""

    def __init__(self, crowd, wrapper=(), stall=None, pair=None):
        self.port = free_port()
        self.url = f"{'https' if pair else 'http'}://127.0.0.1:{self.port}"
        words = [*flags(stall=stall, pair=pair), f"127.0.0.1:{self.port}"]
        super().__init__([*wrapper, crowd.binary, "serve", *words], new_log(crowd.folder, "backend"))
        self.wait_until(lambda: "listening" in self.log)
