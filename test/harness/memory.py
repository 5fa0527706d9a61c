"""A container's memory limit, without a cgroup: hookgate is told of the limit, and its use is sampled."""

import json

from .hosts import new_log
from .isolation import namespace
from .process import Process

MIB = 1024 * 1024


def memory_limit(size):
    """A wrapper under which the cgroup files state this limit. Nothing enforces it."""
    return namespace(f"mount -t tmpfs none /sys/fs/cgroup\necho {size} >/sys/fs/cgroup/memory.max", "--mount")


class MemorySampler(Process):
    """Anonymous memory and open sockets, as cgroup v2 charges them. `wrapper` enters the process's network."""

    def __init__(self, crowd, process, wrapper=()):
        super().__init__([*wrapper, crowd.binary, "memory", process.pid], new_log(crowd.folder, "memory"))
        self.wait_until(lambda: self.log)

    def peak(self):
        """The most bytes in any sample so far, and a sentence on what they were."""
        assert self.running, self.log[-4000:]
        sample = json.loads(self.log.splitlines()[-1])
        anonymous, sockets = sample["anonymous_bytes"], sample["socket_bytes"]
        return anonymous + sockets, (
            f"peak {(anonymous + sockets) / MIB:.1f} MiB: {anonymous / MIB:.1f} anonymous, "
            f"{sockets / MIB:.1f} in {sample['sockets']} sockets")
