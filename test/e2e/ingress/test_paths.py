"""Paths that lead to different backends of one site."""

import pytest

from harness.backend import Backend
from harness.sites import SettingsFile

ROUTES = {"": "/validate", "/git": "/git/push", "/git/lab": "/git/lab/push"}


@pytest.fixture
def backends(own):
    return {prefix: own(Backend()).start(routes=[route]) for prefix, route in ROUTES.items()}


@pytest.fixture
def serve(hookgate, tmp_path, certs, backends):
    def start(**options):
        own, *paths = [{"prefix": prefix or None, "backend": backend.url, "route": ROUTES[prefix]}
                       for prefix, backend in backends.items()]
        config = SettingsFile(tmp_path).write(cert_dir=certs.path, path=paths, route_method="OPTIONS",
                                              **{**own, **options})
        return hookgate.serve(config=config)
    return start


def reached(backends, target):
    """The prefixes whose backends were sent exactly this target."""
    return [prefix for prefix, backend in backends.items()
            if any(call.target == target for call in backend.calls + backend.strays)]


def test_the_longest_prefix_wins_on_whole_segments_and_the_target_is_unchanged(serve, backends):
    proxy = serve()
    for target, prefix in {
        "/git": "/git", "/git/": "/git", "/git?to=/git/lab": "/git", "/git/push?a=%2e%2E/../b": "/git",
        "/git/labs": "/git", "/git/a%20b//c;d": "/git", "/git/..a": "/git", "/git/a%2Fb": "/git",
        "/git/lab": "/git/lab", "/git/lab/push": "/git/lab",
        "/": "", "/gits": "", "/git.": "", "/x/git": "", "/validate?/git": "",
    }.items():
        proxy.call(target=target)
        assert reached(backends, target) == [prefix], target


def test_dot_segments_and_encodings_cannot_cross_prefixes(serve, backends):
    proxy = serve()
    for target in [
        "/git/../admin", "/git/..", "/x/../git/push", "/git/./lab", "/git/%2e%2e/admin", "/git/.%2E/admin",
        "/git/..%2fadmin", "/git/%252e%252e/admin", "/git/..;/admin", "/git/..\\admin", "/git/..%5cadmin",
        "/git/..%00/admin", "/git/..%20/admin", "//git/push", "/git//lab", "/git%2fpush", "/%67it/push",
        "/git/%6cab", "/git;x/push", "/git\\push", "https://hook.default.svc/git/../admin",
    ]:
        assert proxy.call(target=target).status == 400, target
    assert not any(backend.calls or backend.strays for backend in backends.values())


def test_only_routes_keeps_other_pages_private(serve, backends):
    proxy = serve(only_routes=True)
    for target in ["/", "/admin", "/git", "/git/admin", "/git/push/", "/git/push/admin", "/git/push;admin",
                   "/git/PUSH", "/validate%2f", "/admin?/validate"]:
        assert proxy.call("GET", target).status == 404, target
    assert not any(backend.calls or backend.strays for backend in backends.values())
    assert [proxy.call(target=f"{route}?id=1").status for route in ROUTES.values()] == [200] * 3


def test_a_site_needs_no_backend_of_its_own(serve):
    proxy = serve(backend=None, route=None)
    assert [proxy.call(target=route).status for route in ROUTES.values()] == [404, 200, 200]


def test_a_lost_backend_fails_only_its_own_paths(serve, backends):
    proxy = serve(hold="0s")
    backends["/git/lab"].stop()
    proxy.wait_unready(backends["/git/lab"].url)
    assert [proxy.call(target=route).status for route in ROUTES.values()] == [200, 200, 503]
    assert [proxy.metric("backend_up", prefix=prefix or "/") for prefix in ROUTES] == [1, 1, 0]
    assert reached(backends, "/git/lab/push") == []
