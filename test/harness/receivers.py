"""Real webhook servers, from the sources in ../e2e/receivers/servers."""

import hmac
import json
import shutil
import sys
from pathlib import Path

from . import wire
from .ports import free_port, refuses
from .process import Process, program

REPOSITORY = Path(__file__).parents[2]
NPM_PACKAGES = REPOSITORY / "build/fetched/npm/node_modules"
SECRET = "shared with the sender"

GUNICORN = [sys.executable, "-m", "gunicorn", "--bind=127.0.0.1:{port}"]
# Each binds to loopback, which most would not do unasked.
COMMANDS = {
    "admission": [*GUNICORN, "admission_hook:app"],
    "django": [*GUNICORN, "django_hook:app"],
    "express": ["node", "express_hook.js"],
    "express-cors": ["node", "cors_hook.js"],
    "fastify": ["node", "fastify_hook.js"],
    "flask": [*GUNICORN, "flask_hook:app"],
    "http.server": [sys.executable, "stdlib_hook.py"],
    "index.php": ["php", "-S", "127.0.0.1:{port}", "-t", "php/index"],
    "octokit": ["node", "octokit_hook.mjs"],
    "php": ["php", "-S", "127.0.0.1:{port}", "-t", "php/script"],
    "sinatra": ["ruby", "sinatra_hook.rb", "-o", "127.0.0.1", "-p", "{port}", "-e", "production"],
    "stripe": [*GUNICORN, "stripe_hook:app"],
    "webhook": ["webhook", "-ip", "127.0.0.1", "-port", "{port}", "-hooks", "webhook_hooks.json"],
    "ws": ["node", "socket_page.js"],
}


def signature(body):
    return hmac.new(SECRET.encode(), body, "sha256").hexdigest()


def delivery(path, label, host=wire.HOST, **event):
    """The bytes of a signed call that every receiver accepts, and records in `runs` as `label`."""
    body = json.dumps({"id": label, **event}).encode()
    return wire.request("POST", f"{path}?delivery={label}", body, host=host, fields={
        "Content-Type": "application/json", "X-Signature": signature(body), "X-GitHub-Event": "push",
        "X-GitHub-Delivery": label, "X-Hub-Signature-256": f"sha256={signature(body)}"})


class Receiver(Process):
    """One of COMMANDS, run in `folder`. A successor in the same folder adds to the same log and `runs`."""

    def __init__(self, kind, folder, port=None, env=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.mail, self._runs = folder / "mail", folder / "runs"
        if not folder.exists():
            shutil.copytree(REPOSITORY / "test/e2e/receivers/servers", folder)
            # An ES module finds packages only beside or above itself.
            (folder / "node_modules").symlink_to(NPM_PACKAGES)
            self.mail.mkdir()
            self._runs.touch()
        name, *words = COMMANDS[kind]
        super().__init__(
            [program(name), *(word.format(port=self.port) for word in words)], folder / "log", cwd=folder,
            env={"PORT": str(self.port), "SECRET": SECRET, "RUNS": self._runs, "MAIL": self.mail,
                 "NODE_PATH": "/usr/share/nodejs", **(env or {})})

    @property
    def runs(self):
        """For each time that the hook has run, the delivery's label, or "" if the request had none."""
        return self._runs.read_text().splitlines()

    def wait_listening(self):
        self.wait_until(lambda: not refuses(self.port))
        return self
