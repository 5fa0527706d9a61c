"""Builds the tests' Go programs, and runs the one in ../peer."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

from .files import CertFolder
from .ports import free_port
from .process import Process, program

SOURCE = Path(__file__).parents[1] / "peer/main.go"


def build_go(binary, *sources):
    """Test processes take turns, so that a cold cache compiles the standard library only once."""
    with open(SOURCE) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([program("go"), "build", "-gcflags=all=-dwarf=false", "-o", binary, *sources],
                       check=True, env={**os.environ, "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"})
    return binary


def build_peer(folder, source=SOURCE):
    return build_go(folder / "peer", source)


def go_verdicts(peer, calls):
    """For each (port, name, bundle's path), "ok" or Go's error."""
    lines = "".join(f"127.0.0.1:{port} {name} {bundle}\n" for port, name, bundle in calls)
    done = subprocess.run([peer, "call"], input=lines, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


class GoBackend(Process):
    """net/http's TLS server, listening by the time it is made."""

    def __init__(self, peer, folder, identity):
        certs = CertFolder(Path(tempfile.mkdtemp(dir=folder)))
        certs.rename(identity)
        address = f"127.0.0.1:{free_port()}"
        self.url = f"https://{address}"
        super().__init__([peer, "serve", address, certs.path], certs.path / "log")
        self.wait_until(lambda: "listening" in self.log)

    @property
    def connections_ended(self):
        return self.log.splitlines().count("closed")

    @property
    def complaints(self):
        return [line for line in self.log.splitlines() if line not in ("listening", "closed", "asked")]
