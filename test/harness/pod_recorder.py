"""Keeps what a node forgets when a pod is deleted: its last status, its logs and its peak memory."""

import contextlib
import dataclasses
import os
import socket
import threading
from pathlib import Path

SAMPLE_SECONDS = 0.2


@dataclasses.dataclass
class Memory:
    """As the container's cgroup counts it. Version 1 leaves socket buffers out."""

    limit_bytes: float
    peak_bytes: int
    oom_kills: int


class PodRecorder:
    """Follows every pod of the node within the `with` block. `pods` maps each uid to the pod as last seen."""

    def __init__(self, node):
        self.node, self.pods = node, {}
        self._memory, self._logs = {}, {}
        self._ended = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._follow, self._sample)]

    def __enter__(self):
        self._connection, self._events = self.node.watch("/api/v1/pods")
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self._ended.set()
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._connection.socket, socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        for file in [self._connection, *self._logs.values()]:
            file.close()

    def containers(self, name=None):
        """Pairs of a pod's name and the status of one of its containers."""
        return [(pod["metadata"]["name"], status) for pod in list(self.pods.values())
                for status in container_statuses(pod) if name in (None, status["name"])]

    def exit_codes(self, name=None):
        """Of the containers that have ended."""
        states = [status["state"] for _, status in self.containers(name)]
        return [state["terminated"]["exitCode"] for state in states if "terminated" in state]

    def memory(self, name):
        """The Memory of each container of that name that has been sampled."""
        ids = [container_id(status) for _, status in self.containers(name)]
        return [self._memory[each] for each in ids if each in self._memory]

    def logs(self):
        """Maps NAMESPACE_POD_UID/CONTAINER/RESTARTS.log to its text."""
        self._open_logs()
        return {name: os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")
                for name, file in list(self._logs.items())}

    def _follow(self):
        while not self._ended.is_set():
            with contextlib.suppress(OSError, EOFError):
                for event in self._events:
                    if event["type"] != "ERROR":
                        self.pods[event["object"]["metadata"]["uid"]] = event["object"]
            # A test may have stopped the API server.
            if not self._ended.wait(SAMPLE_SECONDS):
                self._connection.close()
                with contextlib.suppress(OSError, EOFError):
                    self._connection, self._events = self.node.watch("/api/v1/pods")

    def _sample(self):
        while not self._ended.wait(SAMPLE_SECONDS):
            self._open_logs()
            for name, cgroup in container_cgroups(self.node).items():
                with contextlib.suppress(OSError):  # A cgroup can go at any moment.
                    self._memory[name] = _read_memory(cgroup)

    def _open_logs(self):
        """An open file can still be read once the kubelet has deleted it."""
        folder = self.node.root / "var/log/pods"
        with contextlib.suppress(OSError):
            for path in folder.glob("*/*/*.log"):
                if (name := str(path.relative_to(folder))) not in self._logs:
                    self._logs[name] = open(path, "rb")


def container_statuses(pod):
    return pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])


def container_id(status):
    return status.get("containerID", "").rpartition("/")[2]


def container_cgroups(node):
    """Maps each container's id to its memory cgroup, which is kubepods/[QOS/]podUID/ID."""
    tops = [node.root / "sys/fs/cgroup" / hierarchy / "kubepods" for hierarchy in ("", "memory")]
    return {name: Path(parent, name) for top in tops for parent, names, _ in os.walk(top)
            if Path(parent).name.startswith("pod") for name in names}


def _read_memory(cgroup):
    names = (["max", "peak", "events"] if (cgroup / "memory.max").exists()
             else ["limit_in_bytes", "max_usage_in_bytes", "oom_control"])
    limit, peak, counters = ((cgroup / f"memory.{name}").read_text() for name in names)
    return Memory(float(limit.replace("max", "inf")), int(peak),
                  int(dict(map(str.split, counters.splitlines()))["oom_kill"]))
