"""The port is open only while the certificate is good and the webhook is there."""

import itertools
import re
import socket

import pytest

from harness import wire
from harness.backend import Backend, Pause
from harness.pki import NAME, Authority
from harness.ports import free_port
from harness.waiting import stays, wait_until


def assert_waiting(proxy, *words):
    reasons = proxy.wait_unready(*words)
    assert proxy.refuses()
    assert proxy.probe("/livez").status == 200
    return reasons


@pytest.mark.parametrize("order", itertools.permutations(["certificate", "backend", "route"]), ids="-".join)
def test_opens_when_the_last_condition_is_met(hookgate, certs, backend, ca, order):
    certs.remove()
    backend.stop()
    proxy = hookgate.start(name=NAME)
    arrived = set()
    for step in order:
        missing = [] if "certificate" in arrived else [certs.path]
        if "backend" not in arrived:
            missing += [backend.url, "refused"]
        elif "route" not in arrived:
            missing += ["/validate", "404"]
        assert_waiting(proxy, *missing)
        if "certificate" in arrived:
            proxy.wait_until(lambda: str(certs.path) not in proxy.probe("/readyz").text)

        arrived.add(step)
        if step == "certificate":
            certs.swap_symlink(ca.issue())
        elif step == "backend":
            backend.start(routes=["/validate"] if "route" in arrived else [])
        else:
            backend.route("/validate")
    proxy.wait_ready()
    assert proxy.call(body=b"first").body == b"first"


def test_caller_that_never_stops_trying_meets_only_refusal_and_then_success(hookgate, certs, backend, ca):
    certs.remove()
    backend.stop()
    proxy = hookgate.start()
    assert stays(proxy.refuses, 0.1)
    backend.start(routes=[])
    certs.write_slowly(ca.issue())
    assert stays(proxy.refuses, 0.4)
    backend.route()
    wait_until(lambda: not proxy.refuses())
    assert [proxy.call().status for _ in range(20)] == [200] * 20
    assert backend.strays == []


def test_waits_for_every_route_and_forwards_other_paths_too(hookgate, backend):
    backend.route("/undeclared")
    proxy = hookgate.start(route=["/validate", "/mutate"])
    assert "/validate" not in assert_waiting(proxy, "/mutate", "404")
    backend.route("/mutate")
    proxy.wait_ready()
    assert proxy.call(target="/undeclared").status == 200
    assert proxy.call(target="/absent").body == b"no such route"
    assert {check.method for check in backend.checks} == {"OPTIONS"}
    assert proxy.ready()


def test_only_some_answers_mean_that_a_route_is_missing(hookgate, backend):
    statuses = {f"/{status}": status for status in (404, 502, 503, 504)}
    present = {f"/{status}": status for status in (200, 204, 301, 400, 401, 405, 500, 501)}
    statuses.update(present)
    backend.answer_check = lambda check, _: wire.reply(statuses.get(check.path, 404))
    proxy = hookgate.start(route=list(statuses))
    for status in (404, 502, 503, 504):
        assert_waiting(proxy, f"/{status}")
        statuses[f"/{status}"] = 405
    proxy.wait_ready()


def test_route_method_and_missing_statuses_can_be_chosen(hookgate, backend):
    answers = {"/validate": 418}
    backend.answer_check = lambda check, _: wire.reply(answers.get(check.path, 418))
    proxy = hookgate.start(route_method="POST", route_missing_status=418)
    assert_waiting(proxy, "/validate", "418")
    answers["/validate"] = 404
    proxy.wait_ready()
    assert {check.method for check in backend.checks} == {"POST"}


def test_failing_health_path_shows_its_status_and_first_line(hookgate, backend):
    backend.route("/health", wire.reply(500, b"x509: certificate signed by unknown authority\nstack trace"))
    proxy = hookgate.start(health_path="/health", hold="0s")
    reasons = assert_waiting(proxy, "/health", "500", "signed by unknown authority")
    assert "stack trace" not in reasons
    backend.route("/health", wire.reply(204, None))
    proxy.wait_ready()
    backend.route("/health", wire.reply(503, b"database is away"))
    proxy.wait_unready("database is away")
    proxy.wait_until(proxy.refuses)


def test_probes_answer_while_a_check_hangs(hookgate, backend):
    backend.answer_check = pause = Pause()
    proxy = hookgate.start()
    wait_until(lambda: backend.checks)
    answer = proxy.probe("/readyz")
    assert answer.status == 503 and re.search(rf"backend: {backend.url}: .+\. Fix: ", answer.text)
    assert proxy.refuses()
    pause.release()
    proxy.wait_ready()


def test_checks_on_a_ready_backend_leave_no_line_in_its_log(proxy, backend):
    requests, connections = len(backend.checks), backend.accepted
    wait_until(lambda: backend.accepted > connections)
    assert stays(lambda: len(backend.checks) == requests, 0.2)


@pytest.mark.parametrize("files, cause", [
    (lambda good, other: {}, "tls."),
    (lambda good, other: {"tls.crt": b"", "tls.key": b""}, "empty"),
    (lambda good, other: {"tls.crt": good.pem}, "tls.key"),
    (lambda good, other: {"tls.crt": good.pem[:200], "tls.key": good.key_pem}, "incomplete"),
    (lambda good, other: {"tls.crt": good.pem, "tls.key": other.key_pem}, "match"),
], ids=["empty-secret", "empty-files", "no-key", "half-written", "other-key"])
def test_unfinished_pair_is_waited_out(hookgate, certs, ca, files, cause):
    good = ca.issue()
    certs.swap_symlink(files(good, ca.issue()))
    proxy = hookgate.start()
    assert_waiting(proxy, "certificate: ", certs.path, cause)
    certs.swap_symlink(good)
    assert proxy.wait_ready().served() == good.fingerprint


def test_certificate_that_callers_would_reject_is_not_served(hookgate, certs, ca, tmp_path):
    certs.swap_symlink(ca.issue(names=(), common_name=NAME))
    proxy = hookgate.start(name=NAME, ca=ca.save(tmp_path / "ca.crt"))
    assert_waiting(proxy, "subject alternative name")
    for identity, words in [
        (ca.issue(names=["other.default.svc"]), [NAME, "other.default.svc"]),
        (Authority("stranger").issue(), ["stranger"]),
        (ca.issue(ends=-60), ["expired"]),
    ]:
        certs.swap_symlink(identity)
        assert_waiting(proxy, *words)
    certs.swap_symlink(Authority("middle", issuer=ca).issue())
    assert proxy.wait_ready().call().status == 200


def test_stale_ca_file_in_the_folder_is_ignored(hookgate, certs, ca):
    certs.swap_symlink({**ca.issue().files(), "ca.crt": Authority("last year's").pem})
    assert hookgate.serve().call().status == 200


def test_backend_on_a_unix_socket(hookgate, own, tmp_path_factory):
    backend = own(Backend(unix=tmp_path_factory.mktemp("unix") / "hook.sock"))
    proxy = hookgate.start(backend=backend.url)
    assert_waiting(proxy, backend.unix)
    backend.start()
    assert proxy.wait_ready().call(body=b"hello").body == b"hello"


def test_backend_by_name(hookgate, backend):
    assert hookgate.serve(backend=f"http://localhost:{backend.port}").call().status == 200


def test_gives_up_with_the_reason(hookgate, certs):
    certs.remove()
    proxy = hookgate.spawn(give_up_after="500ms")
    assert proxy.wait_exit() == 1
    assert proxy.lines(" error ", certs.path)


def test_never_gives_up_once_it_has_been_ready(hookgate, backend):
    proxy = hookgate.serve(give_up_after="2s", hold="0s")
    backend.stop()
    assert stays(lambda: proxy.running, 2.2)
    assert_waiting(proxy, backend.url)


@pytest.mark.parametrize("option", ["listen", "probe_listen"])
def test_port_in_use_at_start_is_an_error(hookgate, own, option):
    address = own(socket.create_server(("127.0.0.1", free_port()), reuse_port=True)).getsockname()
    proxy = hookgate.spawn(**{option: "%s:%d" % address})
    assert proxy.wait_exit() == 1
    assert proxy.lines(address[1], "in use")


def test_port_taken_while_the_gate_was_shut_is_reported_and_retried(hookgate, backend):
    proxy = hookgate.serve(hold="0s")
    backend.stop()
    proxy.wait_until(proxy.refuses)
    with socket.create_server(("127.0.0.1", proxy.port)):
        backend.start()
        proxy.wait_unready("listener: ", proxy.port, "in use")
    assert proxy.wait_ready().call().status == 200
