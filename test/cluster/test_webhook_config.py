"""webhook-config against a real API server, with a service account that may read only the named objects."""

import base64
import itertools
import json
import textwrap

import pytest

from harness.kube import CRDS, RBAC, Webhook, encode, rule
from harness.pki import Authority
from harness.ports import free_port
from harness.proxy import run
from harness.waiting import stays, wait_until
from harness.wire import reply


@pytest.fixture
def follow(kube, tmp_path):
    """`follow(references)` makes an account, and gives the options that stand in for `name` and `route`."""
    def options(*references, granted=True):
        folder = tmp_path / kube.unique("credentials")
        options.account = kube.service_account(folder, [rule(each) for each in references if granted])
        return {"webhook_config": references, "kube_api": kube.url, "kube_credentials": folder, "route": None,
                "route_method": None}
    return options


@pytest.fixture
def port():
    return free_port()


def problem(proxy):
    return (proxy.site()["cluster"][0]["problem"] or {}).get("code")


@pytest.mark.parametrize("order", itertools.permutations(["secret", "bundle", "backend"]), ids="-".join)
def test_a_fresh_install_is_refused_until_all_agree(
        kube, hookgate, follow, own, port, ca, certs, backend, order):
    certs.swap_symlink({})
    backend.stop()
    hook = own(Webhook(kube, port, b"\n"))
    proxy = hookgate.start(port=port, **follow(hook.reference))
    arrive = {"secret": lambda: certs.swap_symlink(ca.issue()), "bundle": lambda: hook.set_bundle(ca.pem),
              "backend": backend.start}
    conditions = {"secret": "certificate", "bundle": "cluster", "backend": "backend"}

    for index, part in enumerate(order):
        unmet = {conditions[each] for each in order[index:]}
        proxy.wait_until(lambda: {line.split(":")[0] for line in proxy.status()["reasons"]} == unmet)
        assert proxy.refuses() and not hook.admitted(hook.submit())
        arrive[part]()
    proxy.wait_ready()
    hook.wait_admitted()
    assert len(proxy.lines("port open")) == 1 and proxy.metric("handshake_failures_total") == 0


def test_a_ca_rotation_with_the_files_5_s_early_fails_admissions_only_without_the_option(
        kube, hookgate, follow, own, ca, certs, backend):
    hook, plain_hook = (own(Webhook(kube, free_port(), ca.pem)) for _ in range(2))
    port, plain_port = (each.object["webhooks"][0]["clientConfig"]["service"]["port"]
                        for each in [hook, plain_hook])
    proxy = hookgate.serve(port=port, **follow(hook.reference))
    hookgate.serve(port=plain_port)
    old, new_ca = proxy.served(), Authority("next root")
    padding = (b"\n" * count for count in itertools.count(1))

    def dial_afresh(bundle):
        spaced = bundle + next(padding)
        for each, its_load in [(hook, load), (plain_hook, plain_load)]:
            each.set_bundle(spaced)
            its_load.advance(4)
        return True

    with hook.load(callers=2, pause=0.03) as load, plain_hook.load(callers=2, pause=0.03) as plain_load:
        dial_afresh(ca.pem)
        assert plain_load.failures == []
        certs.swap_symlink(new := new_ca.issue())
        proxy.wait_metric("certificate_differs_on_disk", 1)
        handshakes = proxy.metric("handshakes_total")
        assert stays(lambda: dial_afresh(ca.pem), 5)
        assert proxy.metric("handshakes_total") > handshakes
        assert proxy.served() == old and "not trusted by the caBundle" in str(proxy.site()["warnings"])

        dial_afresh(ca.pem + new_ca.pem)
        proxy.wait_until(lambda: proxy.site()["certificate"]["served"]["fingerprint"] == new.fingerprint)
        dial_afresh(new_ca.pem)

    assert proxy.lines("cannot follow") == []
    assert [outcome.reply or outcome.error for outcome in load.failures] == []
    assert any("unknown authority" in outcome.reply.text for outcome in plain_load.failures)


def test_a_bundle_that_moves_first_shuts_the_gate_until_the_files_follow(
        kube, hookgate, follow, own, port, ca, certs):
    hook = own(Webhook(kube, port, ca.pem, by_url=True))
    proxy = hookgate.serve(port=port, **follow(hook.reference))
    hook.wait_admitted()
    hook.set_bundle((new_ca := Authority("next root")).pem)
    proxy.wait_unready(f"not trusted by the caBundle of {hook.reference}")
    proxy.wait_until(proxy.refuses)

    certs.swap_symlink(new_ca.issue(names=["hook.default.svc"]))
    proxy.wait_unready("does not cover 127.0.0.1")
    certs.swap_symlink(new_ca.issue(names=["127.0.0.1"]))
    proxy.wait_ready()
    hook.wait_admitted()


def test_every_object_has_its_say(kube, hookgate, follow, own, port, ca, backend):
    validating = own(Webhook(kube, port, ca.pem))
    mutating = Webhook(kube, port, Authority("stale").pem, "mutating", "/mutate", by_url=True)
    proxy = hookgate.start(port=port, **follow(validating.reference, mutating.reference))
    proxy.wait_unready(mutating.reference, "does not exist")
    own(mutating)
    proxy.wait_unready("/mutate gave 404")
    backend.route("/mutate")
    proxy.wait_ready().wait_log("degraded", mutating.name, f"caBundle of {mutating.reference}")
    validating.wait_admitted()
    mutating.set_bundle(ca.pem)
    mutating.wait_admitted()


@pytest.mark.parametrize("path, by_url", [
    ("/a/b/", False), ("/", False), ("", True), ("/a//./x/../b/", True), ("/a%2Fb/%41%20(c)%25+é", True)])
def test_the_route_is_the_path_that_the_api_server_calls(kube, hookgate, follow, own, port, ca, backend, path,
                                                         by_url):
    hook = own(Webhook(kube, port, ca.pem, path=path, by_url=by_url))
    proxy = hookgate.serve(port=port, **follow(hook.reference), no_route_check=True)
    hook.submit()
    assert proxy.site()["backends"][0]["routes"] == [backend.strays[0].path]


def test_a_crd_conversion_needs_only_this_option(kube, hookgate, follow, port, ca, backend):
    def convert(call, wire):
        review = call.json()
        request = review.pop("request")
        objects = [{**each, "apiVersion": request["desiredAPIVersion"], "size": each["size"].upper()}
                   for each in request["objects"]]
        review["response"] = {
            "uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
        return reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})

    group = kube.unique("group") + ".example.com"
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "string"}}}}
    service = {"name": "hook", "namespace": "default", "port": port, "path": "/convert"}
    kube.create(CRDS, {"metadata": {"name": f"things.{group}"}, "spec": {
        "group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
        "versions": [{"name": name, "served": True, "storage": name == "v1", "schema": schema}
                     for name in ["v1", "v2"]]}})
    thing = {"apiVersion": f"{group}/v1", "kind": "Thing", "metadata": {"name": "one"}, "size": "large"}
    wait_until(lambda: kube.request("POST", f"/apis/{group}/v1/things", thing).status == 201)

    proxy = hookgate.start(port=port, **follow(f"crd/things.{group}"), only_routes=True)
    proxy.wait_unready("lists no webhook")
    kube.must("PATCH", f"{CRDS}/things.{group}", {"spec": {"conversion": {"strategy": "Webhook", "webhook": {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"service": service, "caBundle": encode(ca.pem)}}}}})
    proxy.wait_unready("/convert gave 404")
    backend.route("/convert", convert)
    proxy.wait_ready()
    wait_until(lambda: kube.request("GET", f"/apis/{group}/v2/things/one").json().get("size") == "LARGE")
    kube.must("DELETE", f"{CRDS}/things.{group}")
    proxy.wait_until(lambda: problem(proxy) == "not_found")


def test_losing_the_api_server_the_permission_or_the_object_closes_nothing(
        kube, hookgate, follow, own, port, ca, certs):
    hook = own(Webhook(kube, port, ca.pem))
    proxy = hookgate.start(port=port, **follow(hook.reference, granted=False))
    advice = proxy.wait_unready("may not read it")
    assert all(f"{key}: [{', '.join(values)}]" in advice for key, values in rule(hook.reference).items())
    assert proxy.refuses()
    kube.grant(follow.account, [rule(hook.reference)])
    kept = proxy.wait_ready().connect()

    def serves_with(code):
        proxy.wait_until(lambda: problem(proxy) == code, lambda: proxy.site()["cluster"])
        assert proxy.metric("cluster_watch_up", object=hook.reference) == (code is None)
        assert proxy.ready() and kept.call().status == proxy.call().status == 200

    # An open watch outlives its permission, so the loss shows only after the restart.
    role = f"{RBAC}/clusterroles/{follow.account}"
    kube.must("PATCH", role, {"rules": []})
    kube.kill()
    try:
        serves_with("api_unreachable")
    finally:
        kube.start()
    serves_with("forbidden")
    kube.must("PATCH", role, {"rules": [rule(hook.reference)]})
    serves_with(None)
    kube.must("DELETE", hook.path)
    serves_with("not_found")
    own(hook)
    serves_with(None)

    certs.swap_symlink(new := (new_ca := Authority("next root")).issue())
    proxy.wait_metric("certificate_differs_on_disk", 1)
    hook.set_bundle(new_ca.pem)
    proxy.wait_until(lambda: proxy.site()["certificate"]["served"]["fingerprint"] == new.fingerprint)
    hook.wait_admitted()
    assert proxy.lines("port closed") == []


def bundles(pem):
    """What people and scripts put in a caBundle, around one good CA."""
    begin, *body, end = pem.splitlines()
    der, other = base64.b64decode(b"".join(body)), Authority("other").pem

    def block(*lines):
        return b"\n".join([begin, *lines, end, b""])

    return {
        "plain": pem, "no last newline": pem.strip(), "CRLF": pem.replace(b"\n", b"\r\n"),
        "one long line": block(b"".join(body)), "text around": b"# our CA\n" + pem + b"-- end --\n",
        "blanks at line ends": pem.replace(b"\n", b" \t\n"), "blank lines": pem.replace(b"\n", b"\n\n"),
        "indented body": block(*(b"  " + line for line in body)),
        "after bad base64": block(b"!!!!") + pem, "after no certificate": block(b"AAAA") + pem,
        "after an empty block": block() + pem, "before a cut block": pem + other[:200],
        "after a lone end": other[200:] + pem, "after a key": Authority("keyed").key_pem + pem,
        "another CA": other, "DER": der, "base64 twice": base64.b64encode(pem), "BOM": b"\xef\xbb\xbf" + pem,
        "BOM before another": b"\xef\xbb\xbf" + other + pem, "CR": pem.replace(b"\n", b"\r"),
        "indented": textwrap.indent(pem.decode(), "  ").encode(), "joined after": other.strip() + pem,
        "joined before": pem.strip() + other, "on one line": pem.replace(b"\n", b" "),
        "with a header": block(b"Comment: ours", b"", *body), "cut": pem[:-10], "dash": block(*body, b"-"),
        "trusted form": pem.replace(b"CERTIFICATE", b"TRUSTED CERTIFICATE"),
        "bytes after": block(base64.b64encode(der + b"\0\0")), "newline": b"\n", "empty": b"",
    }


def test_check_accepts_exactly_the_bundles_that_the_api_server_does(kube, hookgate, follow, own, ca, certs,
                                                                    tmp_path):
    """The API server calls a proxy that does not follow it, so its verdict is its own."""
    proxy = hookgate.serve()
    hooks = {name: Webhook(kube, proxy.port, bundle) for name, bundle in bundles(ca.pem).items()}
    accepted = {name: own(hook).admitted(hook.submit()) for name, hook in hooks.items()}
    assert accepted["plain"] and accepted["after bad base64"] and not accepted["indented"]

    options = follow(*(hook.reference for hook in hooks.values()))
    (roots := tmp_path / "roots").mkdir()
    env = {"SSL_CERT_DIR": str(roots), "SSL_CERT_FILE": str(Authority("public").save(roots / "root.crt"))}

    def check(hook):
        return run("check", env=env, **{**options, "webhook_config": hook.reference}, cert_dir=certs.path)

    wait_until(lambda: "may not read" not in check(hooks["plain"]).stdout)
    results = {name: check(hook) for name, hook in hooks.items()}
    assert {name: result.returncode for name, result in results.items()} == {
        name: 0 if verdict else 1 for name, verdict in accepted.items()}
    assert "calls hook.default.svc/validate" in results["plain"].stdout
    assert "not trusted by the caBundle" in results["another CA"].stdout
    assert "not indented" in results["indented"].stdout
