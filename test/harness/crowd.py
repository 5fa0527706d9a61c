"""The Go program in ../crowd: thousands of callers that never retry, and their backend."""

import dataclasses
import json
import statistics
import subprocess
from pathlib import Path

from .go import build_go
from .hosts import new_log
from .ports import free_port
from .process import Process
from .proxy import flags

SOURCES = sorted(Path(__file__).parents[1].glob("crowd/*.go"))
# The crowd shares its processors with hookgate, so on a busy machine its last handshakes take over 10 s.
BURST_HEAD_TIMEOUT = "1m"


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
    def __init__(self, folder, ca):
        self.folder, self._ca_file = folder, ca.save(folder / "ca.crt")
        self.binary = build_go(folder / "crowd", *SOURCES)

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
