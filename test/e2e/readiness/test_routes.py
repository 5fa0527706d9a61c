"""A route or a webhook that is broken breaks only itself."""

import pytest

from harness import wire
from harness.backend import Pause
from harness.callers import assert_invites_retry
from harness.mock_api import MockApi, client_config, webhook, webhooks
from harness.pki import Authority
from harness.sites import SettingsFile
from harness.waiting import stays, wait_until

BOTH = ["/validate", "/mutate"]


@pytest.fixture
def api(own, tmp_path):
    return own(MockApi(tmp_path)).start()


def remove_in_place(backend):
    del backend.routes["/mutate"]


def remove_by_restart(backend):
    backend.stop()
    backend.start(["/validate"])


@pytest.mark.parametrize("remove", [remove_in_place, remove_by_restart])
def test_a_lost_route_holds_and_refuses_only_its_own_calls(hookgate, backend, remove):
    backend.route("/mutate")
    proxy = hookgate.serve(route=BOTH, hold="2s")
    remove(backend)
    held = proxy.connect().send(wire.request(target="/mutate"))
    proxy.wait_log("degraded", "/mutate gave 404")
    assert proxy.call().status == 200
    assert_invites_retry(held.read_reply())
    assert stays(lambda: proxy.ready() and proxy.call().status == 200, 0.5)
    assert proxy.metric("degraded", reason="route_missing") == 1

    backend.route("/mutate")
    assert proxy.call(target="/mutate").status == 200
    assert proxy.site()["warnings"] == proxy.lines("port closed") == []


def test_at_start_the_port_opens_once_no_more_routes_come(hookgate, backend, tmp_path):
    file, site = SettingsFile(tmp_path), {**hookgate.site, "route": [*BOTH, "/late"], "hold": "1h"}
    proxy = hookgate.start(config=file.write(**site))
    proxy.wait_unready("/mutate gave 404", "/late gave 404")
    assert stays(proxy.refuses, 3)
    backend.route("/late")
    assert stays(proxy.refuses, 8)
    proxy.wait_ready()
    assert_invites_retry(proxy.call(target="/mutate"))
    assert (proxy.call().status, backend.strays) == (200, [])
    assert len(proxy.wait_log("degraded", "/mutate gave 404")) == 1

    file.reload(proxy, **{**site, "hold": "2h"})
    assert proxy.ready() and proxy.call().status == 200


def test_with_no_route_there_the_port_stays_shut(hookgate, backend):
    backend.routes.clear()
    proxy = hookgate.start(route=BOTH)
    assert stays(proxy.refuses, 11)


def test_a_route_whose_check_hangs_does_not_hold_up_another(hookgate, backend):
    backend.route("/mutate")
    proxy = hookgate.serve(route=BOTH)
    pause, answer = Pause(), backend.answer_check
    backend.answer_check = lambda check, on: (pause if check.path == "/mutate" else answer)(check, on)
    backend.route("/mutate", wire.reply(503))
    backend.route(handler=wire.reply(404, b"no such order"))
    assert proxy.call(target="/mutate").status == 503
    assert proxy.call().body == b"no such order"
    assert stays(proxy.ready, 10)
    pause.release()


def test_a_pattern_serves_only_routes(hookgate, backend):
    for path in ["/hooks/42", "/hooks/a/b", "/hooks", "/admin", "/hooks/../admin"]:
        backend.route(path)
    proxy = hookgate.serve(route="/hooks/*", no_route_check=True, only_routes=True)
    assert {path: proxy.call(target=path).status for path in backend.routes} == {
        "/validate": 404, "/hooks/42": 200, "/hooks/a/b": 200, "/hooks": 404, "/admin": 404,
        "/hooks/../admin": 404}


def test_an_ignored_webhook_never_delays_the_gate_or_invites_a_retry(hookgate, api, ca, backend):
    proxy = hookgate.start(**api.options, give_up_after="8s")
    api.show(webhooks(webhook("needed", client_config(ca.pem)),
                      webhook("spare", client_config(b"", path="/spare"), "Ignore")))
    answer = proxy.wait_ready().call(target="/spare")
    assert (answer.status, answer.get("Retry-After"), backend.strays) == (503, None, [])
    proxy.wait_log("degraded", "/spare gave 404")


def test_ignored_webhooks_alone_delay_nothing(hookgate, api):
    proxy = hookgate.start(**api.options, give_up_after="8s")
    api.show(webhooks(webhook("spare", client_config(Authority("stranger").pem, path="/spare"), "Ignore")))
    assert proxy.wait_ready().wait_log("degraded", "calls to spare will fail", "not trusted")


@pytest.mark.parametrize("bundle, words", [
    (b"", "whose caBundle is empty"), (b"junk", "no certificate"), (Authority("stranger").pem, "not trusted"),
], ids=["empty", "junk", "foreign"])
def test_a_bad_bundle_is_named_and_shuts_nothing_while_another_is_served(hookgate, api, ca, bundle, words):
    proxy = hookgate.start(**api.options)
    bad = webhook("bad.example.com", client_config(bundle))
    watch = api.show(webhooks(bad, webhook("good.example.com", client_config(ca.pem))))
    assert proxy.wait_ready().call().status == 200
    [warning] = proxy.site()["warnings"]
    assert "bad.example.com" in warning and words in warning and "good.example.com" not in warning

    watch.event("MODIFIED", webhooks(bad, version="2"))
    proxy.wait_until(proxy.refuses)


def test_a_renewal_waits_until_it_would_serve_as_many_webhooks(hookgate, api, ca, certs):
    successor = Authority("successor")

    def trusting(*bundles):
        return webhooks(*(webhook(f"hook{index}", client_config(each)) for index, each in enumerate(bundles)))

    proxy = hookgate.start(**api.options)
    watch = api.show(trusting(ca.pem + successor.pem, ca.pem))
    old = proxy.wait_ready().served()
    certs.swap_symlink(renewed := successor.issue())
    proxy.wait_log("certificate refused", "calls to hook1 will fail")
    assert proxy.served() == old

    watch.event("MODIFIED", trusting(ca.pem + successor.pem, successor.pem))
    proxy.wait_metric("certificate_loads_total", 2)
    proxy.wait_served(renewed, context=successor.trust)
    assert proxy.site()["warnings"] == proxy.lines("port closed") == []


@pytest.mark.parametrize("routes", [["/validate"], ["/validate", "/hooks/*"]])
def test_after_a_restart_patterns_and_other_paths_wait_for_the_first_route(hookgate, backend, routes):
    backend.route("/hooks/42")
    caller = hookgate.serve(route=routes, hold="1m").connect()
    for _ in range(5):
        backend.stop()
        backend.start(routes=[])
        checks = len(backend.checks)
        caller.send(wire.request(target="/hooks/42"))
        wait_until(lambda: len(backend.checks) > checks + 1)
        backend.route("/hooks/42")
        backend.route()
        assert caller.read_reply().status == 200
    assert backend.strays == []


def test_a_pattern_is_served_while_the_route_beside_it_is_lost(hookgate, backend):
    backend.route("/hooks/42")
    proxy = hookgate.serve(route=["/validate", "/hooks/*"], hold="0s")
    del backend.routes["/validate"]
    assert_invites_retry(proxy.call())
    assert proxy.call(target="/hooks/42").status == 200


def test_ignored_webhooks_whose_checks_hang_do_not_delay_the_gate(hookgate, api, ca, backend):
    pause, answer = Pause(), backend.answer_check
    backend.answer_check = lambda check, on: (pause if check.path.startswith("/spare") else answer)(check, on)
    proxy = hookgate.start(**{**api.options, "route": None, "route_method": None})
    spares = [webhook(f"spare{n}", client_config(ca.pem, path=f"/spare{n}"), "Ignore") for n in range(8)]
    api.show(webhooks(*spares, webhook("needed", client_config(ca.pem))))
    proxy.wait_ready()
    assert "/validate" in [check.path for check in backend.checks[:4]]
    pause.release()
