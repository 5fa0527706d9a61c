"""`rate-limit`. Rates by the hour keep these tests clear of the clock."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.callers import both_protocols, hits
from harness.load import Load
from harness.nginx import Nginx
from harness.ports import refuses
from harness.receivers import Receiver, delivery
from harness.sites import SettingsFile

ONE, OTHER, BALANCER = "127.0.0.5", "127.0.0.6", "127.0.0.9"


@both_protocols
def test_past_it_a_caller_gets_429_and_keeps_its_connection(hookgate, backend, caller):
    proxy = hookgate.serve(rate_limit="3/h")
    connection = caller(proxy)
    replies = [connection.call("GET") for _ in range(5)]
    assert [reply.status for reply in replies] == [200, 200, 200, 429, 429]
    assert 1100 < int(replies[-1].get("Retry-After")) <= 1200
    assert (len(backend.calls), hits(proxy, "rate-limit")) == (3, 2)
    assert proxy.connect(source=OTHER).call().status == 200


def test_calls_are_earned_back(hookgate):
    proxy = hookgate.serve(rate_limit="2/s")
    proxy.wait_until(lambda: proxy.call().status == 429)
    proxy.wait_until(lambda: proxy.call().status == 200)


@pytest.mark.workers
def test_workers_share_the_count(hookgate, backend):
    proxy = hookgate.serve(rate_limit="20/h", workers=3)
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: proxy.call().status, range(60)))
    assert (statuses.count(200), statuses.count(429)) == (20, 40)


def test_behind_a_balancer_the_true_address_counts_and_ipv6_by_its_64(hookgate):
    proxy = hookgate.serve(rate_limit="1/h", forwarded_from=BALANCER)
    for claimed, status in [("192.0.2.1", 200), ("192.0.2.2", 200), ("198.51.100.1, 192.0.2.1", 429),
                            ("2001:db8::1", 200), ("2001:db8::ffff:2", 429), ("2001:db8:0:1::1", 200)]:
        assert proxy.connect(source=BALANCER).call(fields={"X-Forwarded-For": claimed}).status == status
    forged = [proxy.connect(source=ONE).call(fields={"X-Forwarded-For": f"192.0.2.{n}"}) for n in (7, 8)]
    assert [reply.status for reply in forged] == [200, 429]


def test_paths_share_their_site_s_count_unless_they_have_their_own(hookgate, backend, certs, tmp_path):
    limits = {"/a": None, "/b": None, "/own": "2/h", "/free": "none"}
    for path in limits:
        backend.route(path)
    options = {"cert_dir": certs.path, "no_route_check": True, "rate_limit": "2/h", "path": [
        {"prefix": path, "backend": backend.url, "rate_limit": limit} for path, limit in limits.items()]}
    settings = SettingsFile(tmp_path)
    proxy = hookgate.serve(config=settings.write(**options))
    calls = ["/a", "/b", "/a", "/own", "/own", "/own", "/free", "/free", "/free"]
    assert [proxy.call(target=path).status for path in calls] == [200, 200, 429] * 2 + [200] * 3
    settings.reload(proxy, **options, hold="1s")
    assert proxy.call(target="/a").status == 429
    settings.reload(proxy, **{**options, "rate_limit": "100/s"})
    assert proxy.call(target="/a").status == 200


def test_under_one_flooding_sender_as_many_honest_deliveries_arrive_as_through_nginx(
        hookgate, own, tmp_path, certs, ca):
    """`php -S` serves one call at a time, and each of the flood's takes it a quarter of a second."""
    def honest_deliveries(name):
        php = own(Receiver("php", tmp_path / name)).wait_listening()
        if name == "nginx":
            proxy = own(Nginx(tmp_path / "proxy", certs, php.url,
                              location="limit_req zone=each burst=1 nodelay;",
                              http="limit_req_zone $binary_remote_addr zone=each:1m rate=2r/s;"))
            proxy.wait_until(lambda: not refuses(proxy.port))
        else:
            proxy = hookgate.serve(backend=php.url, route=None, route_method=None, no_route_check=True,
                                   rate_limit="2/s")

        def flood(connection, body):
            return connection.send(delivery("/deploy.php", "flood", seconds=0.25)).read_reply()

        with Load(lambda: wire.connect(proxy.port, ca.trust, source=ONE), 10, pause=0.1, send=flood) as load:
            for number in range(12):
                load.advance(10)
                with wire.connect(proxy.port, ca.trust, source=f"127.0.1.{number + 1}") as connection:
                    assert connection.send(delivery("/deploy.php", "honest")).read_reply().status == 200
        assert any(outcome.reply and outcome.reply.status in (429, 503) for outcome in load.outcomes)
        return php.runs.count("honest")

    assert honest_deliveries("hookgate") == honest_deliveries("nginx") == 12
