"""What `inject` makes of each sample installation, on a real kubelet."""

import concurrent.futures
import math
import statistics
import time
from pathlib import Path

import pytest
import yaml

from harness.go import build_peer
from harness.helm import Helm
from harness.images import image_of
from harness.inject import Injected, find, pod_spec
from harness.node import POD_PATIENCE
from harness.sandbox import SCRIPTS
from harness.stand_in import STAND_IN_IMAGE, StandIn
from harness.waiting import wait_until

# The title of each row, with its shape and the edits to that shape's manifest.
ROWS = {
    "Secret comes 10 s late": ("late-secret", []),
    "Fills its own Secret": ("self-filling", []),
    "The same, host network": ("host-network", []),
    "Key in memory, made in 1 s": ("key-in-memory", []),
    "Key in memory, made in 6 s": ("key-in-memory", [("--key-delay=1s", "--key-delay=6s")]),
}
RUNS = 3
# Installations share a node, and start this far apart so that they do not compete for it.
STAGGER_SECONDS = 8
INSTALL_PATIENCE = 180


@pytest.fixture(scope="session")
def stand_in_image(tmp_path_factory):
    source = Path(__file__).with_name("stand_in") / "main.go"
    return image_of("stand-in", build_peer(tmp_path_factory.mktemp("stand-in"), source))


@pytest.fixture
def stand_in(node, recorder, stand_in_image):
    node.load_image(stand_in_image, STAND_IN_IMAGE)
    return lambda shape, name=None, edits=(): StandIn(node, recorder, shape, name or shape, edits)


def test_a_webhook_that_fills_its_own_secret(stand_in):
    webhook = stand_in("self-filling")
    with webhook.calls:
        installed = webhook.install(Injected(webhook.objects))
        renewed, rolled_out = webhook.renew(), webhook.roll_out()
    assert math.isfinite(installed.seconds + renewed.seconds + rolled_out.seconds)
    assert (renewed.failed, rolled_out.failed, webhook.restarts()) == (0, 0, 0)


@pytest.mark.short
def test_no_liveness_probe_kills_a_webhook_that_waits(stand_in):
    webhook = stand_in("key-in-memory", edits=[("--key-delay=1s", "--key-delay=6s")])
    with webhook.calls:
        installed = webhook.install(Injected(webhook.objects))
    assert math.isfinite(installed.seconds) and installed.restarts == 0


def test_helm_adopts_upgrades_rolls_back_and_removes_with_no_failed_call(stand_in, node, tmp_path):
    webhook = stand_in("late-secret", edits=[("--routes-delay=1s", "--routes-delay=0s")])
    # Without these, the chart's own rollouts would fail calls.
    pod_spec(webhook.objects)["containers"][0].update(
        readinessProbe={"tcpSocket": {"port": 9443}, "periodSeconds": 1},
        lifecycle={"preStop": {"sleep": {"seconds": 3}}})
    helm = Helm(4, tmp_path, prefix=[SCRIPTS / "enter", node.folder])
    release = ["sample", helm.chart({"all.yaml": yaml.safe_dump_all(webhook.objects[1:])})]
    node.apply(webhook.objects[:1])
    webhook.write_secret()

    def step(*words):
        """Returns the sidecars of the one pod that is left."""
        helm.must(*words, "--wait", f"--namespace={webhook.name}")
        wait_until(lambda: len(webhook.pods()) == 1, timeout=POD_PATIENCE)
        webhook.calls.wait_settled()
        return webhook.pods()[0]["spec"].get("initContainers", [])

    with webhook.calls as calls:
        assert step("install", *release) == []
        first = len(calls.calls)
        [adopted] = step("upgrade", *release, *helm.post_renderer("--keep-services"))
        pods = webhook.pod_names()
        step("upgrade", *release, *helm.post_renderer())
        assert webhook.pod_names() == pods
        [upgraded] = step("upgrade", *release, *helm.post_renderer("--set=options=--access-log"))
        [rolled_back] = step("rollback", "sample")
        assert upgraded["args"][:-1] == rolled_back["args"] == adopted["args"]
        assert step("upgrade", *release) == []
    assert [each for each in calls.since(first) if each.error] == []
    assert any("/validate" in text and "status=200" in text for text in webhook.recorder.logs().values())


def live_through(webhook, injected, delay):
    """Its install, renewal and rollout. One that never comes up has only the first."""
    objects = Injected(webhook.objects) if injected else webhook.objects
    time.sleep(delay)
    with webhook.calls:
        installed = webhook.install(objects, INSTALL_PATIENCE)
        if math.isinf(installed.seconds):
            return [installed]
        return [installed, webhook.renew(), webhook.roll_out()]


def table(results):
    def cell(runs, index, field):
        values = [getattr(phases[index], field) for phases in runs if index < len(phases)]
        if not values or math.isinf(statistics.median(values)):
            return "never" if values else "-"
        form = "{:.1f}" if field == "seconds" else "{:.0f}"
        least, middle, most = (form.format(pick(values)) for pick in (min, statistics.median, max))
        return middle if least == most else f"{middle} ({least}-{most})"

    lines = [
        "| Webhook | hookgate | Install: s | failed | Renewal: s | failed | Rollout: s | failed | Restarts |",
        "|---|---|" + "--:|" * 7]
    for (title, injected), runs in results.items():
        cells = [cell(runs, index, field) for index in range(3) for field in ("seconds", "failed")]
        restarts = [sum(phase.restarts for phase in phases) for phases in runs]
        cells.append(", ".join(map(str, restarts)) if any(restarts) else "0")
        heads = ["", "with"] if injected else [title, "without"]
        lines.append(f"| {' | '.join(heads + cells)} |")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def results(pytestconfig):
    """Maps a row's title, and whether it had hookgate, to the phases of each run."""
    collected = {(title, injected): [] for title in ROWS for injected in (False, True)}
    yield collected
    with pytestconfig.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
        print("\n\n" + table(collected))


@pytest.mark.comparison
@pytest.mark.parametrize("run", range(RUNS))
def test_each_shape_with_and_without_inject(stand_in, results, run):
    futures = {}
    with concurrent.futures.ThreadPoolExecutor(len(results)) as pool:
        for place, (title, injected) in enumerate(results):
            shape, edits = ROWS[title]
            # Two pods on the host's network cannot have the same port.
            own_port = [("19443", str(19443 + place))] if shape == "host-network" else []
            webhook = stand_in(shape, f"hook-{place}", edits + own_port)
            # Each of a pair goes first by turns.
            delay = (place ^ run % 2) * STAGGER_SECONDS
            futures[title, injected] = pool.submit(live_through, webhook, injected, delay)
    for row, future in futures.items():
        results[row].append(future.result())
    with_hookgate = [results[title, True][-1] for title in ROWS]
    assert [[phase.restarts for phase in phases] for phases in with_hookgate] == [[0, 0, 0]] * len(ROWS)


@pytest.mark.comparison
@pytest.mark.parametrize("injected", [False, True])
def test_new_connections_while_a_pod_on_the_hosts_network_is_replaced(stand_in, figures, injected):
    """The table's calls share one connection, which may reach the new pod before the Service does."""
    webhook = stand_in("host-network")
    find(webhook.objects, "Secret")["data"] = webhook.new_secret_data()
    with webhook.calls:
        webhook.install(Injected(webhook.objects) if injected else webhook.objects)
    outages = [webhook.outage_in_rollout() for _ in range(RUNS)]
    figures.add(f"New connections are refused, {'with' if injected else 'without'} hookgate", outages, "s")
    assert webhook.restarts() == 0
