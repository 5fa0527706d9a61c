"""Calls the sample webhook over both protocols until SIGINT, and fails if any call did.

One more call is in flight throughout: its body ends only then.
"""

import json
import signal
import ssl
import sys
import types

from harness import wire
from harness.http2 import Http2
from harness.load import Load
from harness.waiting import PATIENCE


def review(uid):
    return json.dumps({"request": {"uid": uid.decode()}}).encode()


def main(ca_file):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

    class Trust:
        @staticmethod
        def client_context(identity=None, alpn=("http/1.1",)):
            context = ssl.create_default_context(cafile=ca_file)
            context.set_alpn_protocols(alpn)
            return context

    http1 = Trust.client_context()
    proxy = types.SimpleNamespace(ca=Trust, connect=lambda context=http1: wire.connect(7443, context))
    options = {"pause": 0.01, "send": lambda connection, uid: connection.call(body=review(uid)),
               "accept": lambda reply, uid: reply.status == 200 and uid in reply.body}
    slow = proxy.connect().send(wire.request(body=None, fields=wire.CHUNKED) + wire.chunk(review(b"slow")))
    with Load(proxy.connect, **options) as first, Load(lambda: Http2(proxy), **options) as second:
        print("calling", flush=True)
        # Enough, and often enough, for body-timeout.
        while not signal.sigtimedwait([signal.SIGINT], PATIENCE / 2):
            slow.send(wire.chunk(b" " * 20_000))
    reply = slow.send(wire.chunk(b"")).read_reply()
    failures = first.failures + second.failures
    print(len(first.outcomes), "and", len(second.outcomes), "calls; failed:", failures[:5], "slow:",
          reply.status)
    return int(bool(failures) or reply.status != 200)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
