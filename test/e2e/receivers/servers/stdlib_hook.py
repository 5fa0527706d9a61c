"""A signed webhook on http.server: HTTP/1.0, one call at a time, and no chunked bodies."""

import hmac
import os
from http.server import BaseHTTPRequestHandler, HTTPServer


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        digest = hmac.new(os.environ["SECRET"].encode(), body, "sha256").hexdigest()
        genuine = hmac.compare_digest(digest, self.headers["X-Signature"])
        self.send_response(200 if genuine else 401)
        self.end_headers()
        self.wfile.write(digest.encode() if genuine else b"forged")


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Hook).serve_forever()
