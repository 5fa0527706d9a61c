"""The recipes of docs/receivers.md, run against the real software with only addresses and folders moved."""

import json
import re

import pytest

from harness import wire
from harness.files import replace_file
from harness.ports import free_port
from harness.proxy import run
from harness.receivers import REPOSITORY, Receiver, delivery

PUBLIC = "hooks.example.com"
SECTIONS = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (REPOSITORY / "docs/receivers.md").read_text(), re.M)
RECIPES = {(heading, index): recipe for heading, text in SECTIONS
           for index, recipe in enumerate(re.findall(r"```toml\n(.*?)```", text, re.DOTALL))}
# The heading, which of its recipes, the receiver, and the path of its hook.
CASES = [
    ("webhook", 0, "webhook", "/hooks/deploy"),
    ("PHP", 0, "php", "/deploy.php"),
    ("Django", 0, "django", "/hook/"),
    ("Django", 1, "django", "/hook/"),
    ("Flask and Express", 0, "flask", "/hook"),
    ("Flask and Express", 0, "express", "/hook"),
    ("Express with cors()", 0, "express-cors", "/hook"),
    ("Fastify", 0, "fastify", "/hook"),
    ("Octokit", 0, "octokit", "/api/github/webhooks"),
    ("Sinatra", 0, "sinatra", "/hook"),
]
ADMISSION = ("An admission webhook", 0)


@pytest.fixture
def follow(hookgate, own, tmp_path, certs, ca):
    """Starts a proxy from a recipe, and then its receiver. `check` must pass, and no hook may have run."""
    # The public name is not the first, which checks would carry if the recipe named none.
    certs.swap_symlink(ca.issue(names=[wire.HOST, PUBLIC]))

    def start(recipe, kind):
        port = free_port()
        text = re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{port}", recipe)
        config = replace_file(tmp_path / "recipe.toml", text.replace("/etc/hookgate/tls", str(certs.path)))
        proxy = hookgate.start(config=config)
        proxy.wait_unready(port)
        assert proxy.refuses()

        receiver = own(Receiver(kind, tmp_path / kind, port))
        receiver.wait_until(proxy.ready, lambda: proxy.log + receiver.log)
        result = run("check", config=config)
        assert (result.returncode, "warning" in result.stdout) == (0, False), result.stdout
        assert receiver.runs == []
        return proxy, receiver
    return start


def test_every_recipe_is_run():
    assert set(RECIPES) == {case[:2] for case in CASES} | {ADMISSION}


@pytest.mark.parametrize("heading, index, kind, path", CASES, ids=[f"{case[2]}-{case[1]}" for case in CASES])
def test_recipe_delivers_a_call_and_runs_nothing_else(follow, certs, heading, index, kind, path):
    proxy, receiver = follow(RECIPES[heading, index], kind)
    connection = proxy.connect(name=PUBLIC)
    assert connection.send(delivery(path, "real", PUBLIC)).read_reply().status == 200
    assert connection.send(delivery("/elsewhere", "stray", PUBLIC)).read_reply().status == 404
    assert receiver.runs == ["real"]

    if kind == "django":
        assert not list(receiver.mail.iterdir())
        # Without the recipe's name there is a DisallowedHost, and its email shows.
        assert run("check", cert_dir=certs.path, backend=receiver.url, health_path="/healthz").returncode == 1
        [letter] = receiver.mail.iterdir()
        assert "Invalid HTTP_HOST header" in letter.read_text()


def test_admission_recipe_delivers_a_review_and_has_no_other_effect(follow):
    proxy, receiver = follow(RECIPES[ADMISSION], "admission")
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "real"}}
    reply = proxy.call(body=json.dumps(review).encode(), fields={"Content-Type": "application/json"})
    assert reply.json()["response"] == {"uid": "real", "allowed": True}
    assert receiver.runs == ["real"]


@pytest.mark.parametrize("env", [{"NO_ROUTES": "1"}, {}], ids=["no routes", "with its route"])
def test_check_cannot_tell_behind_cors(own, tmp_path, certs, env):
    receiver = own(Receiver("express-cors", tmp_path / "cors", env=env)).wait_listening()
    result = run("check", cert_dir=certs.path, backend=receiver.url, route="/hook", route_method="OPTIONS")
    assert result.returncode == 1
    assert re.search("cannot tell whether a route is there.*\n.*Fix: .*no-route-check", result.stdout)
    assert receiver.runs == []
