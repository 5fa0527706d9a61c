"""A webhook on Stripe's own library."""

import os

import stripe
from flask import Flask, request

app = Flask(__name__)


@app.post("/webhook")
def webhook():
    try:
        event = stripe.Webhook.construct_event(
            request.get_data(), request.headers["Stripe-Signature"], os.environ["SECRET"])
    except stripe.error.SignatureVerificationError:
        return "forged", 400
    with open(os.environ["RUNS"], "a") as runs:
        print(event["id"], file=runs)
    return "", 200
