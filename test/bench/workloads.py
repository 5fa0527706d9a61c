"""The calls that are made. Outside MAIN, sizes are nominal: each run varies them by its seed."""

import dataclasses
import json
import random

from .proxies import Setup

KB, MB = 1000, 1000_000


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    title: str
    required: float = 1.0  # The best peer's figure, divided by hookgate's.
    required_of_static: float = None  # Where more is asked of the image's binary.
    body: int = 1500  # 0 makes it a GET.
    reply: int = 200
    connections: int = 50
    streams: int = 0  # For each connection, over HTTP/2. 0 means HTTP/1.1.
    fresh: bool = False
    extra_fields: int = 0
    rate: float = None  # Calls a second, in all. None means as many as will go.
    setup: Setup = Setup()

    @property
    def crowded(self):
        return self.connections > 100

    def varied(self, seed):
        """Within a quarter either way. One nominal size comes out the same in every workload."""
        if self.required_of_static:
            return self  # The figure is asked at this very size.

        def vary(size):
            return round(size * random.Random(f"{seed} {size}").uniform(0.75, 1.25))
        return dataclasses.replace(self, body=vary(self.body), reply=vary(self.reply))


def review(size):
    """An AdmissionReview of `size` bytes. If they fit, it has the fields that the API server writes."""
    kind = {"group": "apps", "version": "v1", "kind": "Deployment"}
    resource = {"group": "apps", "version": "v1", "resource": "deployments"}
    user = {"username": "system:serviceaccount:ci:deployer",
            "groups": ["system:serviceaccounts", "system:authenticated"]}
    fields = {"uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "kind": kind, "resource": resource,
              "requestKind": kind, "requestResource": resource, "name": "shop", "namespace": "prod",
              "operation": "CREATE", "userInfo": user} if size > KB else {}

    def padded(padding):
        request = {**fields, "object": {"data": {"text": "x" * padding}}}
        return json.dumps({"kind": "AdmissionReview", "request": request}, separators=(",", ":")).encode()
    return padded(size - len(padded(0)))


SMALL = Workload("small", "HTTP/1.1, small POST")

MAIN = [
    Workload("h1-3kb", "HTTP/1.1, 2.9 KB", 1.1, 1.35, body=2900),
    Workload("h2-3kb", "HTTP/2, 2.9 KB", 1.1, 1.35, body=2900, connections=5, streams=10),
    Workload("h1-45kb", "HTTP/1.1, 45 KB", 1.1, 1.3, body=45 * KB),
    Workload("h2-37kb", "HTTP/2, 37 KB", 1.1, 1.3, body=37 * KB, connections=5, streams=10),
    Workload("h1-130kb", "HTTP/1.1, 130 KB", 1.1, 1.4, body=130 * KB, connections=8),
    Workload("h2-700kb", "HTTP/2, 700 KB", 1.1, 1.7, body=700 * KB, connections=2, streams=3),
    Workload("fresh-ecdsa", "Fresh connection, ECDSA", 1.1, 1.25, fresh=True, connections=16,
             setup=Setup(full_handshakes=True)),
]

WIDE = [
    Workload("body-200b", "Body of 200 B", body=200),
    Workload("body-12kb", "Body of 12 KB", body=12 * KB),
    Workload("body-80kb", "Body of 80 KB", body=80 * KB, connections=20),
    Workload("body-1mb", "Body of 1 MB", body=MB, connections=8),
    Workload("body-25mb", "Body of 25 MB", body=25 * MB, connections=1),
    Workload("h2-25mb", "HTTP/2, body of 25 MB", body=25 * MB, connections=1, streams=1),
    Workload("h2-streams", "HTTP/2, 100 streams on 1 connection", connections=1, streams=100),
    Workload("h2-connections", "HTTP/2, 1 stream on each of 50 connections", streams=1),
    Workload("reply-30kb", "Reply of 30 KB", reply=30 * KB),
    Workload("h1-reply", "Reply of 1 MB", reply=MB, connections=8),
    Workload("h2-reply", "HTTP/2, reply of 1 MB", reply=MB, connections=2, streams=4),
    Workload("fresh-rsa", "Fresh connection, RSA-2048", fresh=True, connections=16,
             setup=Setup(key="rsa", full_handshakes=True)),
    Workload("resumed", "Fresh connection, resumed session", fresh=True, connections=16),
    Workload("fields", "60 headers", extra_fields=55),
    Workload("connections-1", "1 connection", connections=1),
    Workload("connections-2000", "2,000 connections", connections=2000),
    Workload("unix", "Unix backend", setup=Setup(transport="unix")),
    Workload("tls", "TLS backend", setup=Setup(transport="https")),
    Workload("closing", "Backend closes after each reply", setup=Setup(backend_manner="close")),
    Workload("client-kept", "Client certificate, kept connection", setup=Setup(client_certificates=True)),
    Workload("client-fresh", "Client certificate, fresh connection", fresh=True, connections=16,
             setup=Setup(client_certificates=True)),
    Workload("workers", "Two workers", setup=Setup(workers=2)),
    Workload("backends", "Three backends", setup=Setup(backends=3)),
    Workload("rate-limit", "A rate limit", setup=Setup(rate_limit=True)),
    Workload("admission-log", "Access log, with each admission's fields", body=6 * KB,
             setup=Setup(access_log=True, admission=True)),
    Workload("spool-up", "A spool, with the receiver up", setup=Setup(spool=True)),
    Workload("passthrough", "Passthrough, 5 KB", body=5 * KB,
             setup=Setup(transport="https", passthrough=True)),
    Workload("passthrough-1mb", "Passthrough, 1 MB", body=MB, connections=8,
             setup=Setup(transport="https", passthrough=True)),
]

BY_CONNECTIONS = [Workload(f"flat-{count}", f"{count:,} connections", connections=count)
                  for count in (50, 500, 2000)]

SIZES = {"100 KB": 100 * KB, "1 MB": MB, "7 MB": 7 * MB, "25 MB": 25 * MB}
BY_BYTES, BY_BYTES_HTTP2 = ([
    Workload(f"flat-{prefix}{name.replace(' ', '').lower()}", f"Body of {name}", body=size, connections=1,
             streams=streams) for name, size in SIZES.items()] for prefix, streams in [("", 0), ("h2-", 1)])

SCRAPE = Workload("metrics", "A scrape of /metrics, CPU µs", body=0, connections=1)
