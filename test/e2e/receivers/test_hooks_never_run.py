"""Receivers that run their hook for any request are not run by hookgate, unless its settings allow it."""

import signal

from harness.files import CertFolder, replace_file
from harness.proxy import run, toml
from harness.receivers import Receiver, delivery
from harness.waiting import stays

# For each receiver: its hook, the same mistyped, a pattern that covers it, and a page that does nothing.
PATHS = {
    "webhook": ("/hooks/deploy", "/hooks/depoly", "/hooks/*", "/"),
    "php": ("/deploy.php", "/depoly.php", "/*", "/health.txt"),
    "index.php": ("/index.php", "/indxe.php", "/*", "/health.txt"),
}


def accepted(backend, hook, typo, pattern, page):
    """Settings with neither route-method nor admission, under which hookgate serves."""
    for check in [{"no_route_check": True}, {"health_path": page}]:
        yield {"backend": backend, **check}
        yield {"backend": backend, **check, "route": ["/", hook, typo]}
        yield {"backend": backend, **check, "route": [pattern, typo], "only_routes": True, "hold": "0s"}
        yield {"path": [{"prefix": hook, "backend": backend, **check, "route": hook},
                        {"prefix": typo, "backend": backend, **check, "route": typo}]}


def refused(backend, hook, typo, pattern, page):
    """Settings with a route and nothing that says how to check it."""
    yield {"backend": backend, "route": hook}
    yield {"backend": backend, "route": [pattern, typo], "only_routes": True}
    yield {"backend": backend, "health_path": page,
           "path": [{"prefix": hook, "backend": backend, "route": hook}]}


def test_no_hook_runs_in_a_minute_of_waiting_serving_and_checking(hookgate, own, tmp_path, ca):
    """All the proxies run side by side, so that the minute is spent once."""
    certs = CertFolder(tmp_path / "late")
    receivers = {kind: own(Receiver(kind, tmp_path / kind)).wait_listening() for kind in PATHS}

    def files(settings):
        return [(kind, replace_file(tmp_path / f"{kind}-{settings.__name__}-{index}.toml",
                                    toml(cert_dir=certs.path, **options)))
                for kind, paths in PATHS.items()
                for index, options in enumerate(settings(receivers[kind].url, *paths))]

    def check_all():
        return {run("check", config=config).returncode for _, config in configs}

    def nothing_runs_for(seconds):
        assert stays(lambda: not any(each.runs for each in receivers.values()), seconds), {
            kind: each.runs for kind, each in receivers.items()}

    configs = files(accepted)
    proxies = [(kind, hookgate.start(config=config)) for kind, config in configs]

    # The receivers are there, and the certificate is not.
    assert check_all() == {1}
    nothing_runs_for(20)

    # The certificate comes, and the receivers are late.
    for receiver in receivers.values():
        receiver.kill()
    for kind, proxy in proxies:
        proxy.wait_unready(receivers[kind].port)
    certs.swap_symlink(ca.issue())
    nothing_runs_for(5)
    for kind, gone in receivers.items():
        receivers[kind] = own(Receiver(kind, tmp_path / kind, gone.port))

    # Serving, with all that might prompt a check: a receiver's own 404, a reload and the command.
    for kind, proxy in proxies:
        proxy.wait_ready()
        if kind != "index.php":  # It has no 404: a caller's mistyped path would run it.
            assert proxy.call(target=PATHS[kind][1]).status == 404
        proxy.signal(signal.SIGHUP)
    assert check_all() == {0}
    for kind, receiver in receivers.items():
        assert run("check", cert_dir=certs.path, backend=receiver.url).returncode == 0
    for _, config in files(refused):
        result = run("check", config=config)
        assert (result.returncode, "could run its hook" in result.stderr) == (2, True), result.stderr
        assert hookgate.spawn(config=config).wait_exit() == 2
    nothing_runs_for(35)

    # The hooks do count their runs.
    expected = {kind: [] for kind in PATHS}
    for number, (kind, proxy) in enumerate(proxies):
        expected[kind].append(f"real-{number}")
        assert proxy.connect().send(delivery(PATHS[kind][0], expected[kind][-1])).read_reply().status == 200
    assert {kind: receiver.runs for kind, receiver in receivers.items()} == expected
