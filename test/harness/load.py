"""Callers that verify the certificate and the reply, and never retry."""

import dataclasses
import itertools
import threading
import time

from . import wire
from .waiting import wait_until

_serials = itertools.count()


@dataclasses.dataclass
class Outcome:
    body: bytes  # Unique to the call.
    reply: wire.Message = None
    error: Exception = None
    ok: bool = False


class Load:
    """Calls an echoing backend until the `with` block ends.

    Every other caller dials for each call; the rest keep their connection until they are told to close it.
    `dial()` gives a Wire. `send(connection, body)` gives the reply, and `accept(reply, body)` its verdict.
    """

    def __init__(self, dial, callers=4, pause=0.002, send=None, accept=None):
        self.outcomes = []
        self._dial, self._pause = dial, pause
        self._send = send or (lambda connection, body: connection.call(body=body))
        self._accept = accept or (lambda reply, body: (reply.status, reply.body) == (200, body))
        self._ended = threading.Event()
        self._threads = [threading.Thread(target=self._keep_calling, args=[number % 2 == 0], daemon=True)
                         for number in range(callers)]

    @classmethod
    def on(cls, proxy, **options):
        return cls(lambda: wire.connect(proxy.port, proxy.ca.trust), **options)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self._ended.set()
        for thread in self._threads:
            thread.join()

    @property
    def failures(self):
        return [outcome for outcome in self.outcomes if not outcome.ok]

    def advance(self, calls=20):
        """Waits until that many more calls have ended."""
        goal = len(self.outcomes) + calls
        wait_until(lambda: len(self.outcomes) >= goal, lambda: f"calls have stalled: {self.outcomes[-3:]}")

    def _keep_calling(self, keep_alive):
        connection = None
        while not self._ended.is_set():
            outcome = Outcome(b"call-%d" % next(_serials))
            try:
                connection = connection or self._dial()
                outcome.reply = self._send(connection, outcome.body)
                outcome.ok = self._accept(outcome.reply, outcome.body)
            except (OSError, EOFError) as error:
                outcome.error = error
            self.outcomes.append(outcome)
            if connection and (outcome.error or outcome.reply.closes or not keep_alive):
                connection.close()
                connection = None
            time.sleep(self._pause)
        if connection:
            connection.close()
