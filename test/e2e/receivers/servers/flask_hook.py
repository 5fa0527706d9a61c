"""A signed webhook as a Flask user would write it."""

import hmac
import os

from flask import Flask, request

app = Flask(__name__)


@app.post("/hook")
def hook():
    with open(os.environ["RUNS"], "a") as runs:
        print(request.args.get("delivery", ""), file=runs)
    digest = hmac.new(os.environ["SECRET"].encode(), request.get_data(), "sha256").hexdigest()
    return (digest, 200) if hmac.compare_digest(digest, request.headers["X-Signature"]) else ("forged", 401)
