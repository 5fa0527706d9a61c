"""hookgate sends a backend few requests of its own, and only those that are known to be harmless."""

import json
import time

import pytest

from harness import wire
from harness.backend import CLOSE, echo
from harness.mock_api import MockApi, client_config
from harness.pki import NAME
from harness.proxy import run
from harness.sites import SettingsFile
from harness.waiting import stays, wait_until

MADE_UP = "/hookgate-no-such-path"


def asked(backend):
    return [check.path for check in backend.checks]


def check(hookgate, **options):
    return run("check", **{**hookgate.site, **options})


@pytest.mark.parametrize("command", [[], ["check"]], ids=["serve", "check"])
def test_a_route_with_no_way_to_check_it_is_a_settings_error(hookgate, backend, command):
    result = run(*command, **{**hookgate.site, "route_method": None})
    assert result.returncode == 2 and backend.accepted == 0
    for choice in ["--health-path", "--admission", "--route-method", "--no-route-check"]:
        assert choice in result.stderr


@pytest.mark.parametrize("options, allowed", [
    ({"no_route_check": True}, set()),
    ({"no_route_check": True, "admission": True}, set()),
    ({"health_path": "/health", "route_method": None}, {"/health"}),
    ({"route": "/hooks/*", "health_path": "/health"}, {"/health"}),
], ids=["no-route-check", "no-route-check-admission", "health-path", "pattern"])
def test_other_routes_are_never_asked_for(hookgate, backend, options, allowed):
    backend.route("/health")
    assert "not asked for" in check(hookgate, **options).stdout
    proxy = hookgate.serve(**options)
    for answer in [wire.reply(404), wire.reply(503), lambda call, connection: CLOSE]:
        backend.route(handler=answer)
        assert proxy.call().status in (404, 503, 502)
    backend.stop()
    proxy.wait_unready("refused")
    backend.start(["/health"])
    proxy.wait_ready()
    assert set(asked(backend)) == allowed


@pytest.mark.parametrize("name, certified, host", [
    ("localhost", [NAME, "localhost"], "localhost"),
    (None, ["*.example.com", "hooks.example.com"], "hooks.example.com"),
    ("*.example.com", ["*.example.com"], "hookgate.example.com"),
    ("::1", ["::1"], "[::1]"),
])
def test_checks_carry_the_sites_name_and_the_forwarding_fields(hookgate, backend, certs, ca, name, certified,
                                                               host):
    certs.swap_symlink(ca.issue(names=certified))
    backend.route("/health")
    hookgate.serve(name=name, health_path="/health")
    assert set(asked(backend)) == {"/health", "/validate", MADE_UP}
    fields = {"Host": host, "X-Forwarded-Host": host, "X-Forwarded-Proto": "https", "User-Agent": "hookgate",
              "Forwarded": f'for=127.0.0.1;host="{host}";proto=https'}
    assert all(fields.items() <= dict(request.fields).items() for request in backend.checks)


def test_no_request_is_sent_before_the_name_is_known(hookgate, backend, certs, ca):
    certs.remove()
    proxy = hookgate.start()
    proxy.wait_unready("wait for a name")
    assert backend.checks == []
    certs.swap_symlink(ca.issue())
    proxy.wait_ready()


def test_each_site_is_checked_under_its_own_name(hookgate, backend, certs, ca, tmp_path):
    names = ["a.example.com", "b.example.com"]
    certs.swap_symlink(ca.issue(names=names))
    backend.answer_check = lambda request, _: wire.reply(
        200 if (request.get("Host"), request.path) == (names[1], "/validate") else 404)
    proxy = hookgate.start(config=SettingsFile(tmp_path).write(
        site=[{**hookgate.site, "name": name} for name in names]))
    proxy.wait_unready(f"{names[0]}: backend", "404")
    proxy.wait_until(lambda: proxy.probe(f"/readyz/{names[1]}").status == 200)


def test_an_admission_route_gets_one_dry_run_review(hookgate, backend):
    backend.answer_check = echo  # For any path, as many small webhooks do.
    hookgate.serve(admission=True, route_method=None)
    [request] = backend.checks
    assert (request.line, request.get("Content-Type")) == (
        "POST /validate?timeout=3s HTTP/1.1", "application/json")
    review = request.json()
    assert (review["apiVersion"], review["kind"]) == ("admission.k8s.io/v1", "AdmissionReview")
    assert review["request"]["dryRun"] is True and len(review["request"]["uid"]) == 36


def test_a_conversion_route_gets_a_review_of_no_objects(hookgate, backend, ca, own, tmp_path):
    api = own(MockApi(tmp_path)).start()
    proxy = hookgate.start(**{**api.options, "webhook_config": "crd/things.example.com"})
    api.show({"metadata": {}, "spec": {"conversion": {"strategy": "Webhook", "webhook": {
        "clientConfig": client_config(ca.pem), "conversionReviewVersions": ["v2", "v1beta1"]}}}})
    proxy.wait_ready()
    review = json.loads(backend.checks[0].body)
    assert (review["apiVersion"], review["kind"], review["request"]["objects"]) == (
        "apiextensions.k8s.io/v1beta1", "ConversionReview", [])


def test_a_route_is_not_asked_for_again_while_another_is_awaited_or_calls_succeed(hookgate, backend):
    proxy = hookgate.start(route=["/validate", "/mutate"])
    wait_until(lambda: asked(backend).count("/mutate") >= 10)
    backend.route("/mutate")
    proxy.wait_ready()
    so_far = len(backend.checks)
    assert stays(lambda: proxy.call().status == 200, 11)
    assert asked(backend).count("/validate") == 1 and len(backend.checks) == so_far


@pytest.mark.parametrize("route, made_up", [
    ("/api/hook/", "/api" + MADE_UP), ("/hook.php", MADE_UP + ".php"), ("/", MADE_UP)])
def test_the_made_up_path_lies_beside_the_route(hookgate, backend, route, made_up):
    backend.route(route)
    assert f"has {route}" in check(hookgate, route=route).stdout
    assert asked(backend) == [route, made_up]


@pytest.mark.parametrize("status", [200, 204, 301, 401, 501])
def test_check_cannot_tell_a_route_from_an_answer_to_every_path(hookgate, backend, status):
    backend.answer_check = lambda request, _: wire.reply(status)
    result = check(hookgate)
    assert result.returncode == 1 and "cannot tell" in result.stdout and "health-path" in result.stdout


def test_a_catch_all_is_waited_out_until_the_route_shows(hookgate, backend):
    backend.answer_check = lambda request, _: wire.reply(200, b"starting")
    proxy = hookgate.start()
    proxy.wait_unready("cannot tell")
    assert proxy.refuses()
    del backend.answer_check
    assert proxy.wait_ready().site()["warnings"] == []


def test_routes_that_cannot_be_verified_are_served_in_the_end_and_at_once_after_a_restart(hookgate, backend):
    backend.route("/drops")
    backend.answer_check = lambda request, _: CLOSE if request.path == "/drops" else wire.reply(204, None)
    proxy = hookgate.start(route=["/validate", "/drops"], hold="0s")
    proxy.wait_unready("/validate gave 204", "/drops gave no answer")
    proxy.wait_ready()
    assert [proxy.call(target=path).status for path in ("/validate", "/drops")] == [200, 200]
    assert proxy.metric("degraded", reason="route_unverifiable") == 1 and len(backend.checks) < 50

    backend.stop()
    proxy.wait_unready("refused")
    so_far = len(backend.checks)
    backend.start()
    assert proxy.wait_ready().call().status == 200
    assert asked(backend)[so_far:].count("/validate") == 1


def test_a_route_that_could_not_be_verified_is_asked_for_again(hookgate, backend):
    answer, backend.answer_check = backend.answer_check, lambda *_: wire.reply(500)
    proxy = hookgate.serve()
    assert proxy.metric("degraded", reason="route_unverifiable") == 1
    backend.answer_check = answer
    wait_until(lambda: proxy.site()["warnings"] == [])


def test_what_one_process_answered_proves_nothing_about_the_next(proxy, backend):
    backend.stop()
    proxy.wait_unready("refused")
    backend.answer_check = lambda *_: wire.reply(204, None)
    backend.start(routes=[])
    proxy.wait_unready("cannot tell")


def test_calls_cannot_have_the_health_path_asked_for_without_limit(hookgate, backend):
    backend.route("/healthz")
    backend.route(handler=wire.reply(404, b"no such order"))
    caller = hookgate.serve(health_path="/healthz").connect()
    so_far, began = len(backend.checks), time.monotonic()
    assert {caller.call().status for _ in range(200)} == {404}
    times_asked = sum(check.path == "/healthz" for check in backend.checks[so_far:])
    assert times_asked <= 2 + 10 * (time.monotonic() - began)


def test_a_certificate_with_no_host_name_does_not_stop_the_checks(hookgate, backend, certs, ca):
    certs.swap_symlink(ca.issue((), "Webhook Server"))
    hookgate.serve(legacy_callers=True)
    assert {check.get("Host") for check in backend.checks} == {"localhost"}
