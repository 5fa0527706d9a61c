"""What the callers, the backends and the schedule wrote down. Times are seconds of CLOCK_MONOTONIC."""

import collections
import contextlib
import json
from dataclasses import dataclass, field


@dataclass
class Call:
    """A call as its caller saw it."""

    id: str
    backend: str  # The host and path that were called, which also name the backend.
    protocol: str
    size: int
    has_length: bool
    digest: str  # Of the method, host, target and body.
    start: float
    end: float
    reused: bool  # Whether the connection had carried a call before.
    certificate: str
    status: int  # 0 if no head came.
    error: str
    timed_out: bool
    reply_id: str
    reply_backend: str
    reply_size: int
    reply_digest: str
    expected_digest: str  # Of as much of the request's body as came back, so a cut reply can be checked too.

    @property
    def outcome(self):
        if self.error:
            return "cut" if self.status else "no reply"
        return str(self.status)

    def overlaps(self, start, end):
        return self.start <= end and start <= self.end


@dataclass
class Entry:
    """A step that a backend took with a request."""

    backend: str
    event: str  # "began", "replying" and "finished" from the handler; "unrouted" for a 404 before it exists.
    id: str  # Empty for hookgate's checks.
    pid: int
    digest: str = ""  # With "replying": of the request as it arrived.


@dataclass
class Fault:
    """Something that the schedule did. It took effect between `start` and `end`."""

    kind: str
    target: str
    start: float
    end: float  # For a kill or a stop, the process had exited. For a freeze, it was about to be thawed.
    pid: int = 0
    restarted: float = 0.0  # For a kill or a stop, the next process was about to start.
    recovered: float = 0.0  # A call had reached that process.
    detail: str = ""  # For a rotation, the new fingerprint.


@dataclass
class Ledgers:
    calls: list[Call]
    entries: list[Entry]
    faults: list[Fault]
    _by_id: dict = field(init=False, repr=False)

    def __post_init__(self):
        self._by_id = collections.defaultdict(list)
        for entry in self.entries:
            self._by_id[entry.id].append(entry)

    def entries_of(self, call, event):
        return [entry for entry in self._by_id[call.id] if entry.event == event]

    def faults_of(self, backend, *kinds):
        return [fault for fault in self.faults if fault.target == backend and fault.kind in kinds]


def read_calls(path):
    """The last line is left out if it is still being written."""
    return [Call(**json.loads(line)) for line in path.read_text().split("\n")[:-1]]


def read_entries(backend, path):
    """A line that a kill cut short is left out. The handler went no further, so nothing is hidden."""
    entries = []
    for line in path.read_text().splitlines():
        with contextlib.suppress(json.JSONDecodeError):
            entries.append(Entry(backend, **json.loads(line)))
    return entries
