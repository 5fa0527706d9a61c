"""The namespaces and cgroups of ../node/sandbox, and ways into them."""

import concurrent.futures
import contextlib
import ctypes
import os
import socket
import subprocess
from pathlib import Path

import pytest

from .process import Process, program
from .waiting import PATIENCE, wait_until
from .wire import Wire

SCRIPTS = Path(__file__).parents[1] / "node"
CLONE_NEWNET = 0x40000000


class Sandbox(contextlib.ExitStack):
    """Lasts until the `with` block or this process ends. Skips where the machine cannot make one.

    `folder` is /run/node inside, and the working folder of each command. `root` is the inner / from outside.
    """

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        lifeline, held = os.pipe()
        keeper = Process([SCRIPTS / "sandbox", folder], folder / "sandbox.log", stdin=lifeline)
        os.close(lifeline)
        wait_until(lambda: (folder / "init").exists() or not keeper.running, lambda: keeper.log)
        if not keeper.running:
            os.close(held)
            assert "cannot run a Kubernetes node" in keeper.log, keeper.log
            pytest.skip(keeper.log.strip())
        self.callback(self._end, keeper, held)
        init = Path("/proc", (folder / "init").read_text().strip())
        self.root = init / "root"
        # A socket belongs to the network of the thread that made it, whoever uses it afterwards.
        self._insider = self.enter_context(concurrent.futures.ThreadPoolExecutor(
            1, initializer=_join_network, initargs=[init / "ns/net"]))

    def spawn(self, name, *arguments):
        """Starts a daemon, with its output in `folder`."""
        process = Process(self._command(name, arguments), self.folder / f"{name}.log")
        return self.enter_context(process)

    def run(self, name, *arguments, stdin=b"", timeout=3 * PATIENCE):
        """The output of a command, which must succeed."""
        command = self._command(name, arguments)
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
        assert done.returncode == 0, f"{name} {arguments}: {done.stderr.decode()}"
        return done.stdout.decode()

    def connect(self, host, port, context=None, name=None):
        """A Wire to an address inside: plain TCP, or with `context` TLS to the server called `name`."""
        with contextlib.ExitStack() as on_error:
            sock = on_error.enter_context(self._insider.submit(socket.socket).result())
            sock.settimeout(PATIENCE)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.connect((host, port))
            wire = Wire(context.wrap_socket(sock, server_hostname=name or host) if context else sock)
            on_error.pop_all()
            return wire

    def _command(self, name, arguments):
        return [SCRIPTS / "enter", self.folder, program(name), *map(str, arguments)]

    @staticmethod
    def _end(keeper, held):
        os.close(held)
        assert keeper.wait_exit() == 0, keeper.log


def _join_network(path):
    with open(path) as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), f"cannot join {path}")
