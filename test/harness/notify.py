"""The socket on which systemd hears from a service."""

import contextlib
import re
import socket

from .waiting import PATIENCE


class Manager(socket.socket):
    def __init__(self, address):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.bind(re.sub("^@", "\0", address))
        self.settimeout(PATIENCE)
        self.environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}

    def fill_queue(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other, contextlib.suppress(BlockingIOError):
            for _ in range(190):
                other.sendto(b"", socket.MSG_DONTWAIT, self.getsockname())

    def hear(self, pattern):
        """Everything up to the first message with a line that matches."""
        heard = []
        while not any(re.fullmatch(pattern, line) for line in heard):
            assert len(heard) < 200, f"no {pattern} in {heard}"
            heard += self.recv(65536).decode().splitlines()
        return heard
