"""A path with several backends."""

import collections

import pytest

from harness import wire
from harness.backend import Backend, BackendProcess, Pause
from harness.callers import assert_invites_retry
from harness.files import replace_file
from harness.isolation import namespace
from harness.load import Load
from harness.ports import free_port
from harness.sites import SettingsFile


@pytest.fixture
def pair(backend, own):
    return [backend, own(Backend()).start()]


@pytest.fixture
def serve(hookgate, pair):
    def start(**options):
        proxy = hookgate.serve(backend=[each.url for each in pair], **options)
        proxy.wait_metric("backends_serving", 2)
        return proxy
    return start


def test_equals_take_turns_and_a_busy_one_is_passed_over(serve, pair):
    proxy = serve()
    connection = proxy.connect()
    for _ in range(10):
        assert connection.call().status == 200
    assert [len(each.calls) for each in pair] == [5, 5]

    slow = Pause()
    for each in pair:
        each.route("/slow", slow)
        each.calls.clear()
    waiting = proxy.connect().send(wire.request(target="/slow"))
    [busy] = proxy.wait_until(lambda: [each for each in pair if each.calls])
    for _ in range(10):
        assert connection.call().status == 200
    assert len(busy.calls) == 1
    slow.release()
    assert waiting.read_reply().status == 200


def test_the_gate_needs_only_one_and_names_the_other(serve, pair):
    proxy = serve(hold="0s")
    pair[0].stop()
    assert [proxy.call().status for _ in range(4)] == [200] * 4
    proxy.wait_metric("backends_serving", 1)
    assert proxy.ready() and proxy.metric("degraded", condition="backend") == 1
    assert [each["state"] for each in proxy.site()["backends"]] == ["down", "up"]

    connection = proxy.connect()
    pair[1].stop()
    proxy.wait_unready(pair[0].url, pair[1].url)
    assert_invites_retry(connection.call())
    proxy.wait_until(proxy.refuses)


def test_a_call_goes_to_one_that_has_its_route(serve, pair):
    proxy = serve()
    del pair[0].routes["/validate"]
    assert [proxy.call(body=b"event").body for _ in range(6)] == [b"event"] * 6
    assert len(pair[1].calls) == 6


def test_a_held_call_goes_to_whichever_returns_first(serve, pair):
    proxy = serve(hold="20s")
    for returning in pair:
        for each in pair:
            each.stop()
        proxy.wait_metric("backends_serving", 0)
        held = proxy.connect().send(wire.request(body=b"held"))
        proxy.wait_metric("held_calls", 1)
        returning.start()
        assert held.read_reply().body == b"held"


def test_a_host_that_has_vanished_does_not_keep_a_call(serve, pair):
    proxy = serve()
    pair[0].drop_new_connections()
    pair[0].end_connections()
    assert [proxy.call().status for _ in range(6)] == [200] * 6
    assert len(pair[1].calls) == 6


def test_restarts_by_turns_fail_only_calls_in_flight_and_repeat_none(hookgate, own, tmp_path):
    instances = [own(BackendProcess(tmp_path, work_time=0.002)).start() for _ in range(2)]
    # With no hold, only the other instance can save a call.
    proxy = hookgate.serve(backend=[each.url for each in instances], hold="0s")
    kills, callers = 6, 4
    with Load.on(proxy, callers=callers) as load:
        for turn in range(kills):
            proxy.wait_metric("backends_serving", 2)
            load.advance()
            instances[turn % 2].kill()
            proxy.wait_metric("backends_serving", 1)
            instances[turn % 2].start(with_route=False)
            load.advance()
            instances[turn % 2].register_route()
    seen = collections.Counter(instances[0].bodies() + instances[1].bodies())
    assert max(seen.values()) == 1
    assert {outcome.error or outcome.reply.status for outcome in load.failures} <= {502}
    assert len(load.failures) <= kills * callers
    assert all(outcome.body in seen for outcome in load.outcomes if outcome.ok)


def test_a_reload_adds_and_removes_one_without_a_failure(hookgate, pair, tmp_path):
    settings = SettingsFile(tmp_path)
    proxy = hookgate.serve(config=settings.write(**hookgate.site))
    with Load.on(proxy) as load:
        for chosen in [pair, pair[1:]]:
            settings.reload(proxy, **{**hookgate.site, "backend": [each.url for each in chosen]})
            load.advance()
        before = len(pair[0].calls)
        load.advance()
    assert load.failures == [] and len(pair[0].calls) == before and pair[1].calls


def test_each_address_of_a_name_is_a_backend(hookgate, own, tmp_path):
    port = free_port()
    servers = [own(Backend(host=f"127.0.0.{number}", port=port)).start() for number in (2, 3, 4)]

    def hosts(chosen):
        return "".join(f"{each.host} receiver.test\n" for each in chosen)

    file = replace_file(tmp_path / "hosts", hosts(servers[:2]))
    proxy = hookgate.serve(backend=f"http://receiver.test:{port}",
                           wrapper=namespace(f"mount --bind {file} /etc/hosts", "--mount"))
    proxy.wait_metric("backends_serving", 2)
    assert [proxy.call().status for _ in range(4)] == [200] * 4
    assert [len(each.calls) for each in servers] == [2, 2, 0]

    with Load.on(proxy, pause=0.02) as load:
        with open(file, "r+") as same_inode:
            same_inode.write(hosts(servers[1:]))
        proxy.wait_until(lambda: servers[2].calls)
        load.advance()
        before = len(servers[0].calls)
        load.advance()
    assert load.failures == [] and len(servers[0].calls) == before
