"""A spool's folder, as an operator sees it through the commands."""

import contextlib
import json
import sqlite3

from .proxy import run
from .waiting import wait_until


class Spool:
    def __init__(self, path):
        self.path = path
        self.file = path / "spool.db"

    def run(self, *words):
        return run("spool", *words, spool=self.path)

    def json(self, *words):
        result = self.run(*words, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def list(self):
        return self.json("list")

    def wait_states(self, *states):
        """Waits until it holds deliveries in just these states, and returns them."""
        def matching():
            entries = self.list()
            return [entry["state"] for entry in entries] == list(states) and [entries]
        return wait_until(matching, lambda: self.list()[:20])[0]

    def size(self):
        return sum(file.stat().st_size for file in self.path.iterdir())

    def contains(self, text):
        return any(text in file.read_bytes() for file in self.path.iterdir())

    def execute(self, script):
        with contextlib.closing(sqlite3.connect(self.file)) as database:
            database.executescript(script)


def store(connection, *bodies, **options):
    """Posts each body, which must get 202. `connection` may be a Proxy."""
    for body in bodies:
        reply = connection.call(body=body, **options)
        assert reply.status == 202, reply


def wait_bodies(backend, *bodies):
    wait_until(lambda: len(backend.calls) >= len(bodies), lambda: f"only {len(backend.calls)} have come")
    assert [call.body for call in backend.calls] == list(bodies)
