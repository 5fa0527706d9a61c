"""A receiver that is only busy loses no delivery that it would have got through nginx."""

from harness import wire
from harness.nginx import Nginx
from harness.ports import refuses
from harness.receivers import Receiver, delivery
from harness.waiting import stays

BUSY_SECONDS, PAUSE = 25, 2
LABELS = ["slow", *(f"quick-{number}" for number in range(12))]
# GitHub hangs up on a delivery after 10 s, which is this many pauses.
PAUSES_BEFORE_HANGING_UP = 10 // PAUSE


def test_as_many_deliveries_arrive_as_through_nginx(hookgate, own, tmp_path, certs, ca):
    """Each proxy has its own `php -S`, once for senders that wait and once for senders that hang up."""
    proxies, receivers = {}, {}
    for senders in ["wait", "hang up"]:
        for name, check in [("nginx", None), ("no-route-check", {"no_route_check": True}),
                            ("health-path", {"health_path": "/health.txt"})]:
            php = own(Receiver("php", tmp_path / f"php-{len(receivers)}")).wait_listening()
            if check:
                proxy = hookgate.serve(backend=php.url, route="/deploy.php", route_method=None, **check)
            else:
                proxy = own(Nginx(tmp_path / f"nginx-{len(receivers)}", certs, php.url))
                proxy.wait_until(lambda: not refuses(proxy.port))
            proxies[name, senders], receivers[name, senders] = proxy, php
    hookgates = [proxy for (name, _), proxy in proxies.items() if name != "nginx"]

    calls = {lane: [] for lane in proxies}
    for number, label in enumerate(LABELS):
        for lane, proxy in proxies.items():
            request = delivery("/deploy.php", label, seconds=BUSY_SECONDS if label == "slow" else 0)
            calls[lane].append(own(wire.connect(proxy.port, ca.trust)).send(request))
            if lane[1] == "hang up" and number >= PAUSES_BEFORE_HANGING_UP:
                calls[lane][number - PAUSES_BEFORE_HANGING_UP].close()
        assert stays(lambda: not any(proxy.refuses() for proxy in hookgates), PAUSE)

    for lane, php in receivers.items():
        if lane[1] == "wait":
            assert [call.read_reply().status for call in calls[lane]] == [200] * len(LABELS), lane
        php.wait_until(lambda: len(php.runs) >= len(LABELS), lambda: f"{lane} delivered only {php.runs}")
    assert {lane: sorted(php.runs) for lane, php in receivers.items()} == dict.fromkeys(calls, sorted(LABELS))
    for proxy in hookgates:
        assert proxy.wait_ready().lines("port closed") == []
