"""Many receivers' paths are their password, so the probe port shows them only on loopback."""

from harness import wire
from harness.backend import Backend
from harness.isolation import ran_in_own_network
from harness.process import program
from harness.sites import SettingsFile

ELSEWHERE = "192.0.2.1"
PAGES = ["/status", "/readyz", "/readyz/default", "/metrics"]


def test_only_admission_routes_are_shown_to_other_hosts(request, tmp_path, hookgate, backend, certs, own):
    if ran_in_own_network(request, tmp_path, f"{program('ip')} address add {ELSEWHERE}/32 dev lo"):
        return
    partial = own(Backend()).start(["/secret-a/kept", "/secret-a/lost"])
    backend.route("/secret-health", wire.reply(500, b"Cannot GET /secret-health"))
    file = SettingsFile(tmp_path)
    proxy = hookgate.start(config=file.write(
        cert_dir=certs.path, backend=backend.url, route="/mutate", admission=True, hold="0s", path=[
            {"prefix": prefix, "admission": False, **options} for prefix, options in {
                "/secret-a": {"backend": partial.url, "route": list(partial.routes), "route_method": "HEAD"},
                "/secret-b": {"backend": backend.url, "route": "/secret-b/x", "route_method": "OPTIONS"},
                "/secret-c": {"backend": backend.url, "health_path": "/secret-health"},
            }.items()]))
    proxy.wait_unready("/mutate gave 404", "/secret-b/x gave 404", "Cannot GET")
    proxy.wait_metric("backend_up", 1)
    del partial.routes["/secret-a/lost"]
    assert proxy.call(target="/secret-a/lost").status == 503
    file.reload(proxy, 'route = "secret-with-no-slash"', "refused")

    def shown(source, fields=()):
        texts = []
        for page in PAGES:
            with wire.connect(proxy.probe_port, source=source) as connection:
                texts.append(connection.call("GET", page, fields=fields).text)
        return texts

    assert all("secret" in text for text in shown("127.0.0.1"))
    for texts in shown(ELSEWHERE), shown("127.0.0.1", {"X-Forwarded-For": ELSEWHERE}):
        status, readyz, _, metrics = texts
        assert [line for text in texts for line in text.splitlines() if "secret" in line] == []
        assert "/mutate" in status and "/mutate gave 404" in readyz and "health-path gave 500" in readyz
        assert all(f'prefix="{label}"' in metrics for label in ["#1", "#2", "#3", "/"])
