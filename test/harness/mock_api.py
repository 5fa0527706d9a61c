"""An API server for what the real one will not do on demand. The test answers each request in turn."""

import json
import queue
import threading
import time
import urllib.parse

from .backend import CLOSE, Backend
from .files import CertFolder
from .kube import encode
from .pki import Authority
from .waiting import PATIENCE
from .wire import CHUNKED, chunk, reply


def client_config(bundle, service="hook", path="/validate"):
    return {"service": {"name": service, "namespace": "default", "path": path}, "caBundle": encode(bundle)}


def webhook(name, config, policy="Fail"):
    return {"name": name, "clientConfig": config, "failurePolicy": policy}


def webhooks(*configs, version="1"):
    """A validating or mutating configuration, of whole webhooks or of their clientConfig alone."""
    return {"metadata": {"name": "hook", "resourceVersion": version},
            "webhooks": [each if "clientConfig" in each else {"clientConfig": each} for each in configs]}


class Request:
    def __init__(self, message, wire):
        self.message, self.wire, self.time = message, wire, time.monotonic()
        self.query = dict(urllib.parse.parse_qsl(message.target.partition("?")[2]))
        self.token = message.get("Authorization").removeprefix("Bearer ")
        self.over = threading.Event()

    def answer(self, status, body, fields=()):
        self.wire.send(reply(status, body if isinstance(body, bytes) else json.dumps(body).encode(), fields))
        self.over.set()

    def stream(self):
        self.wire.send(reply(200, None, CHUNKED))
        return self

    def send(self, data):
        self.wire.send(chunk(data))
        return self

    def event(self, kind, body):
        return self.send(json.dumps({"type": kind, "object": body}).encode() + b"\n")

    def end(self):
        self.send(b"").over.set()


class MockApi(Backend):
    """`options` point a proxy at it."""

    def __init__(self, folder):
        self.ca = Authority("mock cluster")
        super().__init__(tls=self.ca.issue().server_context())
        self.credentials = CertFolder(folder / "account")
        self.set_token("first")
        self.options = {"kube_api": self.url, "kube_credentials": self.credentials.path,
                        "webhook_config": "validating/hook", "route": None, "route_method": None}
        self._waiting, self.requests = queue.Queue(), []

    def stop(self):
        super().stop()
        for request in self.requests:
            request.over.set()

    def set_token(self, token):
        self.credentials.swap_symlink({"token": token.encode(), "ca.crt": self.ca.pem})

    def answer_check(self, check, wire):
        self.requests.append(request := Request(check, wire))
        self._waiting.put(request)
        request.over.wait(3 * PATIENCE)
        return CLOSE

    def next_get(self):
        request = self._waiting.get(timeout=PATIENCE)
        assert (request.message.method, request.query) == ("GET", {})
        return request

    def next_watch(self):
        request = self._waiting.get(timeout=PATIENCE)
        assert (request.message.method, request.query.get("watch")) == ("GET", "true")
        return request

    def show(self, body):
        """Answers a get and the watch after it as the real server does, and returns that watch."""
        self.next_get().answer(200, body)
        return self.next_watch().stream().event("ADDED", body)
