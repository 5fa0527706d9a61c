"""Upgrades in place."""

import os
import signal
import sys

from . import reaper
from .proxy import BINARY


class Service:
    """A proxy, and each process that follows it."""

    def __init__(self, hookgate, folder, **options):
        self.binary = folder / "installed"
        self.binary.symlink_to(BINARY)
        wrapper = [sys.executable, reaper.__file__, "sh", "-c", 'shift; exec "$0" "$@"', self.binary]
        self.proxy = hookgate.start(wrapper=wrapper, **options)

    @property
    def pid(self):
        return self.proxy.status()["pid"]

    def upgrade(self):
        """Returns the old process's id, once it has let go of the ports."""
        old = self.pid
        before = len(self.proxy.lines("handed over"))
        os.kill(old, signal.SIGUSR2)
        self.proxy.wait_until(lambda: len(self.proxy.lines("handed over")) > before and self.pid != old)
        return old

    def fail_to_upgrade(self, *words):
        old = self.pid
        os.kill(old, signal.SIGUSR2)
        self.proxy.wait_until(lambda: self.proxy.lines("upgrade failed", *words), timeout=40)
        assert (self.pid, self.proxy.metric("upgrade_failed")) == (old, 1)
        assert all(str(word) in self.proxy.status()["warnings"][0] for word in words)

    def wait_gone(self, pid):
        self.proxy.wait_log(f"process {pid} ended with 0")
