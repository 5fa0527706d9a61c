"""A container's memory limit, without a cgroup: hookgate is told of the limit, and its use is sampled."""

import dataclasses
import json

from .hosts import new_log
from .isolation import namespace
from .process import Process
from .proxy import sanitized

MIB = 1024 * 1024
LIMIT = 30 * MIB
CGROUP = "/sys/fs/cgroup"


def memory_limit():
    """A wrapper under which the cgroup files state the limit. Nothing enforces it."""
    return namespace(f"mount -t tmpfs none {CGROUP}; echo {LIMIT} >{CGROUP}/memory.max", "--mount")


@dataclasses.dataclass
class Usage:
    """What cgroup v2 would charge."""

    anonymous_bytes: int
    socket_bytes: int
    sockets: int

    def is_within_limit(self):
        """A sanitizer's own memory hides the answer."""
        return sanitized() or self.anonymous_bytes + self.socket_bytes < LIMIT

    def __repr__(self):
        anonymous, sockets = self.anonymous_bytes / MIB, self.socket_bytes / MIB
        return (f"{anonymous + sockets:.1f} MiB: {anonymous:.1f} anonymous, "
                f"{sockets:.1f} in {self.sockets} sockets")


class MemorySampler(Process):
    """Samples `process` within the `with` block. `wrapper` enters its network namespace."""

    def __init__(self, crowd, process, wrapper=()):
        super().__init__([*wrapper, crowd.binary, "memory", process.pid], new_log(crowd.folder, "memory"))
        self.wait_until(lambda: self.log)

    def peak(self):
        assert self.running, self.log[-4000:]
        return Usage(**json.loads(self.log.splitlines()[-1]))
