"""The node itself: it leaves nothing behind, and says why it cannot run."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from harness.process import Process, program
from harness.sandbox import SCRIPTS, Sandbox
from harness.waiting import wait_until

OWNER = """
import pathlib, signal, sys
from harness.node import Node
Node(pathlib.Path(sys.argv[1])).start()
print("started", flush=True)
signal.pause()
"""


def host_state():
    settings = ["kernel/panic", "kernel/panic_on_oops", "vm/overcommit_memory", "net/ipv4/ip_forward"]
    return ([Path("/proc/sys", name).read_text() for name in settings], os.uname().nodename,
            [os.path.exists(path) for path in ("/var/lib/kubelet", "/run/containerd", "/var/log/pods")])


def test_a_node_goes_when_its_owner_is_killed(tmp_path, own):
    with Sandbox(tmp_path):  # Skips where there can be no node.
        before = host_state()
    owner = own(Process([sys.executable, "-c", OWNER, tmp_path], tmp_path / "owner.log",
                        env={"PYTHONPATH": str(SCRIPTS.parent)}))
    owner.wait_until(lambda: "started" in owner.log, timeout=120)
    cgroups = [Path(line) for line in (tmp_path / "cgroups").read_text().splitlines()]
    processes = {pid for members in cgroups[0].rglob("cgroup.procs") for pid in members.read_text().split()}
    assert len(processes) > 7 and host_state() == before

    owner.signal(signal.SIGKILL)
    wait_until(lambda: not any(path.exists() for path in [*cgroups, *(Path("/proc", p) for p in processes)]))


def test_a_user_other_than_root_is_told_why_there_is_no_node():
    user = [program("unshare"), "--map-user=65534"] if os.geteuid() == 0 else []
    done = subprocess.run([*user, SCRIPTS / "sandbox", "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1, "error: this machine cannot run a Kubernetes node: it needs root\n")
