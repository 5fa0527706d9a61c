"""A sample admission webhook that allows everything, and knows nothing of TLS.

Like many real ones, it listens before its route exists. SIGUSR1 adds the route.
"""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

routes: set[str] = set()


class Webhook(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        if self.path.partition("?")[0] not in routes:
            self.reply(404)
            return
        try:
            response = {"uid": json.loads(body)["request"]["uid"], "allowed": True}
        except (ValueError, LookupError, TypeError):
            self.reply(400, "The body is not an AdmissionReview.\n")
            return
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        self.reply(200, json.dumps(review) + "\n", "application/json")

    def reply(self, status: int, text: str = "", kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """The story is told by the caller."""


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: routes.add("/validate"))
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook).serve_forever()
