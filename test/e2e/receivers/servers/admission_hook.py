"""An admission webhook with a side effect, which it leaves out on a dry run as Kubernetes requires."""

import os

from flask import Flask, request

app = Flask(__name__)


@app.post("/validate")
def validate():
    review = request.get_json()
    asked = review.pop("request")
    if not asked.get("dryRun"):
        with open(os.environ["RUNS"], "a") as runs:
            print(asked["uid"], file=runs)
    return {**review, "response": {"uid": asked["uid"], "allowed": True}}
