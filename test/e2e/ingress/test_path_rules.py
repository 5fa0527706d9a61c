"""What each path may set for itself: strip-prefix, and who may send what."""

import posixpath
import random
import re
import time
import urllib.parse

import pytest

from harness import wire
from harness.backend import Backend, Pause
from harness.callers import both_protocols
from harness.receivers import Receiver, delivery, signature
from harness.sites import SettingsFile

FRIEND, STRANGER = "127.0.0.5", "127.0.0.6"


@pytest.fixture
def serve(hookgate, tmp_path, certs, backend):
    def start(*paths, **site):
        return hookgate.serve(config=SettingsFile(tmp_path).write(
            **{"cert_dir": certs.path, "no_route_check": True, **site},
            path=[{"backend": backend.url, **path} for path in paths]))
    return start


@both_protocols
def test_strip_prefix_changes_nothing_but_the_prefix(serve, backend, caller):
    connection = caller(serve({"prefix": "/a/b", "strip_prefix": True}))
    for target, stripped in {"/a/b": "/", "/a/b/": "/", "/a/b?q=/a/b": "/?q=/a/b", "/a/b/a/b": "/a/b",
                             "/a/b/x%2Fy//z?%zz": "/x%2Fy//z?%zz"}.items():
        connection.call(target=target, fields=[("x-forwarded-prefix", "/forged")])
        assert (backend.strays[-1].target, backend.strays[-1].get("X-Forwarded-Prefix")) == (stripped, "/a/b")


def test_routes_are_written_whole_and_checked_stripped(serve, backend):
    proxy = serve({"prefix": "/app", "strip_prefix": True, "route": "/app/validate",
                   "route_method": "OPTIONS"},
                  no_route_check=None)
    assert proxy.call(target="/app/validate").status == 200
    assert not any(check.path.startswith("/app") for check in backend.checks)


def test_an_inner_path_strips_only_what_the_outer_one_does(serve, backend):
    proxy = serve({"prefix": "/app", "allow_from": FRIEND}, {"prefix": "/app/hook"}, strip_prefix=True)
    assert proxy.call(target="/app/flows").status == 403
    proxy.call(target="/app/hook/flows")
    assert [(call.target, call.get("X-Forwarded-Prefix")) for call in backend.strays] == [("/hook/flows",
                                                                                           "/app")]


def test_a_browser_is_sent_to_the_prefix_with_its_slash(serve, backend):
    backend.route("/")
    proxy = serve({"prefix": "/app", "strip_prefix": True})
    reply = proxy.call("GET", "/app?tab=1", fields={"Accept": "text/html,*/*"})
    assert (reply.status, reply.get("Location")) == (308, "/app/?tab=1")
    assert proxy.call("GET", "/app").status == proxy.call("POST", "/app",
                                                          fields={"Accept": "text/html"}).status == 200


def test_two_slashes_are_refused_only_where_they_could_lead_to_another_path(serve, backend):
    proxy = serve({"prefix": "/admin", "allow_from": FRIEND}, backend=backend.url)
    assert [proxy.call(target=target).status for target in ["//x/admin", "/\\x/admin",
                                                            "//hook"]] == [400, 400, 404]
    assert [call.target for call in backend.strays] == ["//hook"]


def test_signatures_of_github_and_stripe_verify_behind_strip_prefix(serve, own, tmp_path):
    github, stripe = (own(Receiver(kind, tmp_path / kind)).wait_listening() for kind in ["octokit", "stripe"])
    proxy = serve({"prefix": "/github", "backend": github.url}, {"prefix": "/stripe", "backend": stripe.url},
                  strip_prefix=True)
    push = delivery("/github/api/github/webhooks", "push", text="grüße")
    assert proxy.connect().send(push).read_reply().status == 200

    body, now = '{"id": "evt_1",\r\n "name":  "grüße"}'.encode(), b"%d" % time.time()
    fields = {"Stripe-Signature": f"t={now.decode()},v1={signature(now + b'.' + body)}"}
    assert proxy.call(target="/stripe/webhook", body=body, fields=fields).status == 200
    assert proxy.call(target="/stripe/webhook", body=body + b" ", fields=fields).status == 400
    assert (github.runs, stripe.runs) == (["push"], ["evt_1"])


def test_a_path_replaces_what_its_site_sets(serve, backend):
    proxy = serve({"prefix": "/usual"}, {"prefix": "/wide", "allow_from": "127.0.0.0/8", "max_body_size": 20},
                  {"prefix": "/hooks", "only_routes": True, "route": "/hooks/*/push"},
                  allow_from=FRIEND, max_body_size=10)

    def refusal(source, target, size=0):
        reply = proxy.connect(source=source).call(target=target, body=bytes(size))
        return reply.text.startswith("hookgate: ") and reply.status

    assert [refusal(FRIEND, "/usual", size) for size in (10, 11)] == [False, 413]
    assert [refusal(STRANGER, "/wide", size) for size in (20, 21)] == [False, 413]
    assert [refusal(STRANGER, path) for path in ("/usual", "/hooks/a/push", "/hooks/admin")] == [403] * 3
    assert [refusal(FRIEND, path) for path in ("/hooks/a/push", "/hooks/admin")] == [False, 404]


def test_a_chunked_body_meets_its_path_s_limit(serve, backend):
    proxy = serve({"prefix": "/validate", "max_body_size": 10})
    call = wire.request(body=None, fields=wire.CHUNKED) + wire.chunk(bytes(11)) + wire.chunk(b"")
    assert proxy.connect().send(call).read_reply().status == 413
    assert backend.calls == []


def test_each_path_has_its_own_backend_timeout(serve, backend):
    slow = Pause()
    for path in ["/brief", "/patient"]:
        backend.route(path, slow)
    proxy = serve({"prefix": "/brief"}, {"prefix": "/patient", "backend_timeout": "1m"},
                  backend_timeout="300ms")
    patient = proxy.connect().send(wire.request(target="/patient"))
    assert [proxy.call(target="/brief").status for _ in range(2)] == [504, 504]
    slow.release()
    assert patient.read_reply().status == 200


def readings(target):
    """Each path that some server would take the target for."""
    sent = target.partition("?")[0]
    found = {sent}
    steps = [urllib.parse.unquote, str.lower, lambda path: path.replace("\\", "/"),
             lambda path: re.sub(";[^/]*", "", path), lambda path: re.sub("/+", "/", path),
             lambda path: path.partition("\0")[0], posixpath.normpath,
             lambda path: re.sub(r"^[/\\]{2,}[^/\\]+", "", path) if path == sent else path]
    while new := {step(path) for path in found for step in steps} - found:
        found |= new
    return found


@pytest.mark.parametrize("seed", [1, 2])
def test_no_spelling_escapes_its_prefix_or_its_allow_from(serve, own, seed):
    """The open path and the private one lead to one server, which has its admin pages under /app/admin."""
    server, stripped = own(Backend()).start([]), own(Backend()).start([])
    proxy = serve({"prefix": "/app", "backend": server.url},
                  {"prefix": "/app/admin", "backend": server.url, "allow_from": FRIEND},
                  {"prefix": "/cut", "backend": stripped.url, "strip_prefix": True},
                  {"prefix": "/cut/admin", "backend": stripped.url, "allow_from": FRIEND})
    generator = random.Random(seed)

    def spelt(word):
        ways = [str, str, str, str, str, str, str.upper, lambda letter: f"%{ord(letter):02x}",
                lambda letter: f"%25{ord(letter):02X}"]
        odd = "".join(generator.choice(ways)(letter) for letter in word)
        return odd if generator.random() < 0.4 else word

    connection, statuses = proxy.connect(source=STRANGER), []
    for _ in range(1500):
        target = "/" + generator.choice(["app", "cut"])
        for _ in range(generator.randint(1, 4)):
            target += generator.choice(["/"] * 8 + ["//", "\\", "%2f", "%5C", "%252f"])
            target += spelt(generator.choice(["admin", "admin", "app", "cut", "x", "..", ".", ""]))
            target += generator.choice([""] * 8 + [";a", "%3ba", "%00"])
        reply = connection.call("GET", target)
        statuses.append(reply.status)
        if reply.closes:
            connection.close()
            connection = proxy.connect(source=STRANGER)

    assert min(len(server.strays), len(stripped.strays), statuses.count(400), statuses.count(403)) > 20
    for call in server.strays:
        assert all(re.match("/app(/|$)", path) and not re.match("/app/admin(/|$)", path)
                   for path in readings(call.target)), call.target
    for call in stripped.strays:
        assert not any(re.match("/admin(/|$)", path) for path in readings(call.target)), call.target
