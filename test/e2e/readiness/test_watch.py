"""webhook-config against a scripted API server: the rules for watches, and whatever else may come."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.mock_api import MockApi, client_config, webhook, webhooks
from harness.pki import Authority
from harness.proxy import run, sanitized
from harness.sites import SettingsFile

KIB, MIB = 2**10, 2**20
EXPIRED = {"kind": "Status", "metadata": {}, "code": 410, "message": "too old resource version"}


@pytest.fixture
def api(own, tmp_path):
    return own(MockApi(tmp_path)).start()


@pytest.fixture
def good(ca):
    return webhooks(client_config(ca.pem))


@pytest.fixture
def foreign():
    """An object under which the test's certificate is not trusted."""
    return webhooks(client_config(Authority("stranger").pem), version="2")


@pytest.fixture
def following(hookgate, api, good):
    """A ready proxy, and its open watch."""
    proxy = hookgate.start(**api.options)
    watch = api.show(good)
    return proxy.wait_ready(), watch


def wait_problem(proxy, code):
    proxy.wait_until(lambda: (proxy.site()["cluster"][0]["problem"] or {}).get("code") == code)
    assert proxy.metric("cluster_watch_up", object="validating/hook") == (code is None)


def test_without_the_option_the_api_server_is_left_alone(hookgate, api):
    proxy = hookgate.serve(kube_api=api.url, kube_credentials=api.credentials.path)
    assert proxy.call().status == 200
    assert (api.accepted, proxy.site()["cluster"]) == (0, [])


def test_a_watch_resumes_from_the_last_event_or_bookmark_with_the_newest_token(following, api, foreign):
    proxy, watch = following
    collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    assert [request.message.path for request in api.requests] == [f"{collection}/hook", collection]
    assert int(watch.query.pop("timeoutSeconds")) > 0
    assert watch.query == {
        "watch": "true", "allowWatchBookmarks": "true", "fieldSelector": "metadata.name=hook"}

    watch.end()
    watch = api.next_watch()
    assert (watch.query["resourceVersion"], watch.token) == ("1", "first")
    api.set_token("second\n")
    watch.stream().event("BOOKMARK", {"metadata": {"resourceVersion": "op&que 7"}}).end()
    watch = api.next_watch()
    assert (watch.query["resourceVersion"], watch.token) == ("op&que 7", "second")
    assert proxy.ready() and proxy.lines("cannot follow") == []

    watch.stream()
    line = json.dumps({"type": "MODIFIED", "object": foreign}).encode() + b"\n"
    for start in range(0, len(line), 50):
        watch.send(line[start:start + 50])
    proxy.wait_unready("not trusted by the caBundle of validating/hook")
    assert "second" not in proxy.log + proxy.probe("/status").text


@pytest.mark.parametrize("as_event", [True, False])
def test_410_starts_afresh_and_is_no_problem(following, api, foreign, as_event):
    proxy, watch = following
    watch.end()
    watch = api.next_watch()
    watch.stream().event("ERROR", EXPIRED) if as_event else watch.answer(410, EXPIRED)
    get = api.next_get()
    assert proxy.ready() and proxy.lines("cannot follow") == []
    get.answer(200, foreign)
    assert "resourceVersion" not in api.next_watch().query
    proxy.wait_unready("not trusted")


def test_a_server_that_cannot_start_from_the_present_is_watched_from_its_cache(hookgate, api, good, foreign):
    proxy = hookgate.start(**api.options)
    api.next_get().answer(200, good)
    api.next_watch().stream().event("ERROR", {"code": 500, "message": "RequestWatchProgress is disabled"})
    watch = api.next_watch()
    assert watch.query["resourceVersion"] == "0" and "allowWatchBookmarks" not in watch.query
    proxy.wait_ready()
    watch.stream().event("ADDED", foreign).end()
    proxy.wait_unready("not trusted")
    assert {"resourceVersion": "2", "allowWatchBookmarks": "true"}.items() <= api.next_watch().query.items()
    assert proxy.lines("cannot follow") == []


def test_a_cache_that_lags_does_not_turn_the_state_back(hookgate, api, ca, foreign, backend):
    proxy = hookgate.start(**api.options)
    api.next_get().answer(200, webhooks(client_config(ca.pem), version="9"))
    api.next_watch().stream().event("ERROR", {"code": 429, "message": "slow down"})
    api.next_get().answer(200, webhooks(client_config(ca.pem), version="9"))
    api.next_watch().stream().event("ERROR", {"code": 500, "message": "RequestWatchProgress is disabled"})
    api.next_watch().stream().event("ADDED", foreign).end()
    watch = api.next_watch()
    assert len(proxy.lines("read the cluster's")) == 1 and proxy.wait_ready()
    watch.stream().event("MODIFIED", {**foreign, "metadata": {"resourceVersion": "10"}})
    proxy.wait_unready("not trusted")


def test_429_is_waited_out(following, api, good):
    proxy, watch = following
    watch.end()
    watch = api.next_watch()
    watch.answer(429, {"message": "too many requests"}, {"Retry-After": 1})
    wait_problem(proxy, "api_error")
    assert proxy.call().status == 200
    api.show(good)
    assert api.requests[-2].time - watch.time >= 1
    wait_problem(proxy, None)


def test_failures_are_retried_ever_more_slowly(hookgate, api, good):
    proxy = hookgate.start(**api.options)
    for _ in range(3):
        api.next_get().answer(503, {"message": "etcd is\nunwell"})
    assert proxy.wait_unready("503", "unwell").count("\n") == 1
    api.show(good)
    proxy.wait_ready()
    times = [request.time for request in api.requests]
    assert all(times[index + 1] - times[index] >= least for index, least in enumerate([0.09, 0.19, 0.39]))


def test_a_rejected_token_is_read_again(hookgate, api, good):
    proxy = hookgate.start(**api.options)
    get = api.next_get()
    api.set_token("second")
    get.answer(401, {})
    proxy.wait_unready("token", "rejects")
    api.show(good)
    proxy.wait_ready()
    assert [request.token for request in api.requests] == ["first", "second", "second"]


def test_the_token_goes_only_to_a_trusted_server(hookgate, api, good):
    api.credentials.remove()
    proxy = hookgate.start(**api.options)
    proxy.wait_unready("token", "kube-credentials")
    api.credentials.swap_symlink({"token": b"first", "ca.crt": Authority("another cluster").pem})
    proxy.wait_unready("API server's certificate is not trusted")
    assert api.requests == [] and proxy.refuses()


GARBAGE = {
    "html": b"<html>\xff\0</html>", "list": b"[]", "deep": b"[" * 100_000, "cut": b'{"type":"MODIFIED","obj',
    "shape": b'{"type":7,"object":{"metadata":"x","code":"y"},"metadata":[]}',
    "error": b'{"type":"ERROR","object":{"code":500,"message":"internal"}}'}


@pytest.mark.parametrize("garbage", GARBAGE.values(), ids=GARBAGE)
def test_garbage_leaves_the_last_state_standing(following, api, foreign, garbage):
    proxy, watch = following
    watch.send(garbage + b"\n")
    wait_problem(proxy, "api_error")
    api.next_get().answer(200, garbage)
    get = api.next_get()
    assert proxy.ready() and proxy.call().status == 200
    get.answer(200, foreign)
    proxy.wait_unready("not trusted")


def test_an_endless_event_is_cut_off(following, api):
    proxy, watch = following
    with pytest.raises(OSError):
        for _ in range(64):
            watch.send(b" " * 2**20)
    wait_problem(proxy, "too_large")
    assert proxy.call().status == 200


@contextlib.contextmanager
def peak_grows_little(proxy, most=2 * MIB):
    rest = proxy.usage("VmHWM")
    yield
    grown = (proxy.usage("VmHWM") - rest) * KIB
    print(f"the peak grew by {grown // KIB} KiB")
    assert sanitized() or grown < most


def deliver(api, watch, body, by):
    """Sends `body` as an event, or as the answer to a get. hookgate may hang up before the end."""
    if by == "get":
        watch.event("ERROR", EXPIRED)
        get = api.next_get()
    with contextlib.suppress(OSError):
        get.answer(200, body) if by == "get" else watch.event("MODIFIED", body)


def with_bundles(bundles):
    return {"webhooks": [webhook(f"w{n}", client_config(bundle)) for n, bundle in enumerate(bundles)]}


def authorities(count):
    return b"".join(Authority(f"stranger {number}").pem for number in range(count))


SCHEMA = {"description": 'a "quoted" }]\\' * 20, "clientConfig": {"caBundle": "AAAA"}, "webhooks": [{}]}
LARGE = {
    "string": lambda: {"metadata": {"annotations": {"note": "x" * 15 * MIB}}},
    "escapes": lambda: {"status": '\0"\\' * MIB},
    "key": lambda: {"k" * 7 * MIB: 1},
    "schema": lambda: {"spec": {"versions": [{f"field{number}": SCHEMA for number in range(20_000)}]}},
    "members": lambda: {"metadata": {f"member{number}": {} for number in range(100_000)}},
    "webhooks": lambda: with_bundles([authorities(1) * 8] * 1000),
    "shared bundle": lambda: with_bundles([authorities(1) + b"\n" * 300 * KIB] * 30),
}


@pytest.mark.parametrize("by", ["get", "event"])
@pytest.mark.parametrize("kind", LARGE)
def test_a_large_object_is_read_in_little_memory(following, api, foreign, kind, by):
    proxy, watch = following
    change = LARGE[kind]()
    with peak_grows_little(proxy, 3 * MIB if "webhooks" in change else MIB):
        deliver(api, watch, {**foreign, **change}, by)
        proxy.wait_unready("not trusted")


TOO_LARGE = {
    "larger than 16MiB": lambda: {"status": "x" * 16 * MIB},
    "more than 1000 webhooks": lambda: {"webhooks": [{}] * MIB},
    "a field that hookgate reads": lambda: webhooks(client_config(b"", path="/" + "x" * 7 * MIB)),
    "names and addresses": lambda: webhooks(*[client_config(b"", path="/" + "x" * 8 * KIB)] * 900),
    "caBundles are larger": lambda: with_bundles([b"x" * 5 * MIB]),
    "distinct caBundles are larger": lambda: with_bundles(bytes([n]) * 50 * KIB for n in range(100)),
    "more than 256 certificates": lambda: with_bundles([authorities(1) * 257]),
}


@pytest.mark.parametrize("by", ["get", "event"])
@pytest.mark.parametrize("reason", TOO_LARGE)
def test_an_object_past_a_limit_is_refused_until_it_shrinks(following, api, foreign, reason, by):
    proxy, watch = following
    with peak_grows_little(proxy):
        deliver(api, watch, {**foreign, **TOO_LARGE[reason]()}, by)
        wait_problem(proxy, "too_large")
    assert proxy.wait_log("last known state stands", reason) and proxy.call().status == 200
    api.show(foreign)
    proxy.wait_unready("not trusted")
    wait_problem(proxy, None)


def test_a_bundle_of_as_many_certificates_as_are_allowed(following):
    proxy, watch = following
    with peak_grows_little(proxy, 3 * MIB):
        watch.event("MODIFIED", webhooks(client_config(authorities(256))))
        proxy.wait_unready("not trusted")


def test_a_burst_of_events_does_not_queue_up(following, foreign):
    proxy, watch = following
    bundle = proxy.ca.pem * 50
    # Each bundle differs, so they come faster than they can be loaded.
    events = [webhooks(client_config(bundle + b"\n" * number)) for number in range(300)]
    with peak_grows_little(proxy):
        for event in events:
            watch.event("MODIFIED", event)
        watch.send(b'{"type":"BOOKMARK","object":{"metadata":{}}}\n' * 5000).event("MODIFIED", foreign)
        proxy.wait_unready("not trusted")
    assert proxy.lines("cannot follow") == []


def test_several_large_objects_at_once_leave_the_probes_answering(hookgate, api, good):
    names = [f"crd/kind{number}.example.com" for number in range(8)]
    proxy = hookgate.start(**{**api.options, "webhook_config": names})
    for get in [api.next_get() for _ in names]:
        get.answer(200, good)
    watches = [api.next_watch().stream() for _ in names]
    proxy.wait_ready()
    changed = {**LARGE["schema"](), **webhooks(client_config(proxy.ca.pem + b"\n"), version="2")}
    line = json.dumps({"type": "MODIFIED", "object": changed}).encode()
    with peak_grows_little(proxy):
        for start in range(0, len(line), MIB):
            for watch in watches:
                watch.send(line[start:start + MIB])
            assert proxy.ready()
        for watch in watches:
            watch.send(b"\n")
        proxy.wait_until(lambda: len(proxy.lines("read the cluster's")) == 2 * len(names))


def test_a_megabyte_crd_whose_schema_looks_like_a_client_configuration(hookgate, api, ca, backend):
    decoy = {"description": "x" * 1000, "clientConfig": client_config(b"", "decoy"), "webhooks": [{}]}
    schema = {"properties": {f"field{number}": decoy for number in range(1000)}}

    def crd(path):
        conversion = {"strategy": "Webhook", "webhook": {"clientConfig": client_config(ca.pem, path=path)}}
        return {"metadata": {"resourceVersion": "1", "annotations": decoy}, "status": decoy,
                "spec": {"versions": [{"schema": schema}], "conversion": conversion, "names": decoy}}

    proxy = hookgate.start(**{**api.options, "webhook_config": "crd/things.example.com"})
    watch = api.show(crd("/validate"))
    assert watch.message.path == "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    proxy.wait_ready()
    backend.route("/convert")
    watch.event("MODIFIED", crd("/convert"))
    proxy.wait_until(lambda: proxy.site()["backends"][0]["routes"] == ["/convert"])
    assert proxy.ready() and proxy.lines("port closed") == []


def test_an_empty_bundle_means_the_systems_roots(hookgate, api, ca, tmp_path):
    def start(roots):
        (folder := tmp_path / f"roots-{time.monotonic_ns()}").mkdir()
        (folder / "roots.crt").write_bytes(roots)
        env = {"SSL_CERT_FILE": str(folder / "roots.crt"), "SSL_CERT_DIR": str(folder)}
        proxy = hookgate.start(**api.options, popen={"env": env})
        api.show(webhooks(client_config(b"")))
        return proxy

    start(ca.pem).wait_ready()
    start(Authority("public root").pem).wait_unready("not trusted by the system's roots")
    start(b"").wait_unready("caBundle", "empty")


def test_name_selects_ours_among_other_services(hookgate, api, ca):
    shared = webhooks(client_config(b"junk", "other", "/theirs"), client_config(ca.pem))
    for name, words in [(None, ["several hosts", "set name"]), ("localhost", ["none is for localhost"])]:
        proxy = hookgate.start(**api.options, name=name)
        api.show(shared)
        proxy.wait_unready("other.default.svc", *words)
    proxy = hookgate.start(**api.options, name="hook.default.svc")
    api.show(shared)
    assert proxy.wait_ready().site()["backends"][0]["routes"] == ["/validate"]


def test_a_new_path_is_awaited_while_the_others_serve(following, ca, backend):
    proxy, watch = following
    watch.event("MODIFIED", webhooks(client_config(ca.pem), client_config(ca.pem, path="/new")))
    proxy.wait_log("degraded", "/new gave 404")
    assert "/new gave 404" in proxy.site()["warnings"][0]
    answer = proxy.call(target="/new")
    assert (answer.status, answer.get("Retry-After"), backend.strays) == (503, "1", [])
    assert proxy.ready() and proxy.call().status == 200

    backend.route("/new")
    proxy.wait_until(lambda: proxy.call(target="/new").status == 200)
    assert proxy.site()["warnings"] == proxy.lines("warning not ready") == []
    del backend.routes["/new"]
    assert proxy.call(target="/new").status == 503
    assert proxy.ready() and proxy.call().status == 200


def test_another_host_is_ours_only_while_it_is_covered_and_ours_is_gone(following, ca, certs, backend):
    proxy, watch = following
    ours, other = client_config(ca.pem), client_config(ca.pem, "other", "/other")
    backend.route("/other")
    watch.event("MODIFIED", webhooks(other))
    proxy.wait_log("degraded", "none is for hook.default.svc")
    assert "other.default.svc" in proxy.site()["warnings"][0] and proxy.call().status == 200

    certs.swap_symlink(ca.issue(names=["*.default.svc"]))
    proxy.wait_until(lambda: proxy.site()["backends"][0]["routes"] == ["/other"])
    watch.event("MODIFIED", webhooks(other, ours))
    proxy.wait_until(lambda: proxy.site()["backends"][0]["routes"] == ["/validate"])
    assert proxy.lines("warning not ready") == []


def test_a_path_under_no_prefix_is_unmet_at_first_and_a_warning_later(
        hookgate, api, ca, good, certs, backend, tmp_path):
    backend.route("/hooks/a")
    proxy = hookgate.start(config=SettingsFile(tmp_path).write(
        **api.options, cert_dir=certs.path, path=[{"prefix": "/hooks", "backend": backend.url}]))
    watch = api.show(good)
    proxy.wait_unready("cluster", "/validate, which lies under no prefix")
    served = client_config(ca.pem, path="/hooks/a")
    watch.event("MODIFIED", webhooks(served))
    proxy.wait_ready()
    watch.event("MODIFIED", webhooks(served, client_config(ca.pem)))
    proxy.wait_until(lambda: proxy.call().status == 503)
    assert "under no prefix" in proxy.site()["warnings"][0]
    assert proxy.ready() and proxy.call(target="/hooks/a").status == 200


def test_check_warns_of_a_role_that_may_not_watch(api, good, certs):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run, "check", cert_dir=certs.path, **api.options)
        api.next_get().answer(200, good)
        api.next_watch().answer(403, {})
    assert result.result().returncode == 0 and "may not watch it" in result.result().stdout


def test_a_reload_that_could_not_read_the_object_is_refused(hookgate, api, good, certs, backend, tmp_path):
    file, options = SettingsFile(tmp_path), {**api.options, "cert_dir": certs.path, "backend": backend.url}
    proxy = hookgate.start(config=file.write(**options))
    api.show(good)
    file.reload(proxy.wait_ready(), result="refused", **{**options, "kube_credentials": tmp_path / "typo"})
    assert "typo" in proxy.status()["warnings"][0] and proxy.call().status == 200


def test_a_reload_keeps_what_the_cluster_cannot_tell_again(hookgate, api, ca, good, certs, backend, tmp_path):
    file, options = SettingsFile(tmp_path), {**api.options, "cert_dir": certs.path, "backend": backend.url}
    proxy = hookgate.start(config=file.write(**options))
    watch = api.show(good)
    served = proxy.wait_ready().served()
    certs.swap_symlink(Authority("not trusted yet").issue())
    proxy.wait_metric("certificate_differs_on_disk", 1)
    watch.event("MODIFIED", webhooks(client_config(ca.pem), client_config(b"", "other")))
    proxy.wait_until(lambda: len(proxy.lines("read the cluster's")) == 2)
    api.stop()
    wait_problem(proxy, "api_unreachable")

    for change in [{"hold": "1s"}, {"name": "hook.default.svc"}]:
        file.reload(proxy, **options, **change)
        assert proxy.ready() and proxy.served() == served


def test_among_several_sites_it_needs_a_name(api, certs, backend, tmp_path):
    site = {"cert_dir": certs.path, "backend": backend.url}
    result = run("check", config=SettingsFile(tmp_path).write(kube_api=api.url, site=[
        {**site, "webhook_config": "validating/hook"},
        {**site, "name": "localhost", "no_route_check": True}]))
    assert result.returncode == 2 and 'add name = "SERVICE.NAMESPACE.svc"' in result.stderr
