"""Fixtures for the tests on a real node. Each test gets a new node, which takes a few seconds."""

import os
from pathlib import Path

import pytest

from harness.example import HOOKGATE_IMAGE, WEBHOOK_IMAGE, Example
from harness.figures import Figures
from harness.go import build_peer
from harness.images import image_of
from harness.memory import LIMIT, MIB
from harness.node import Node
from harness.pod_recorder import PodRecorder

ARCHIVE = Path(os.environ.get("HOOKGATE_IMAGE", Path(__file__).parents[2] / "build-image/hookgate.tar"))
FIGURES = pytest.StashKey[Figures]()


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash.get(FIGURES, None):
        terminalreporter.section("figures")
        terminalreporter.line(figures.markdown())


@pytest.fixture(scope="session")
def figures(pytestconfig):
    return pytestconfig.stash.setdefault(FIGURES, Figures())


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Maps each image's name to its archive."""
    webhook = build_peer(tmp_path_factory.mktemp("webhook"), Path(__file__).with_name("webhook") / "main.go")
    return {HOOKGATE_IMAGE: ARCHIVE.read_bytes(), WEBHOOK_IMAGE: image_of("webhook", webhook)}


@pytest.fixture
def node(tmp_path_factory, images):
    with Node(tmp_path_factory.mktemp("node")) as node:
        print(f"The daemons' logs are in {node.folder}")
        node.start()
        for name, archive in images.items():
            node.load_image(archive, name)
        yield node


@pytest.fixture
def recorder(node):
    """pytest shows what this prints, which is the events and each pod's log, when a test fails."""
    with PodRecorder(node) as recorder:
        yield recorder
        for name, text in recorder.logs().items():
            print(f"--- {name}\n{text[-6000:]}")
        print(node.kubectl("events", "--all-namespaces"))


@pytest.fixture
def example(node, recorder, tmp_path, figures):
    """The example, not yet installed. Whatever the test does, each container must keep within its limits."""
    yield Example(node, tmp_path / "manifests")

    for pod, container in recorder.containers():
        assert container["restartCount"] == 0, f"{pod}: {container}"
        assert container["state"].get("terminated", {}).get("reason") != "OOMKilled", f"{pod}: {container}"
    used = recorder.memory("hookgate")
    assert bool(used) == bool(recorder.containers("hookgate")), "no hookgate container's cgroup was found"
    assert all((each.limit_bytes, each.oom_kills) == (LIMIT, 0) for each in used), used
    figures.add("Peak memory of a hookgate container", [each.peak_bytes / MIB for each in used], "MiB", 30)
    assert not node.get("/api/v1/events?fieldSelector=reason=FailedPreStopHook")["items"]
    assert not [name for name, text in recorder.logs().items() if "PRIVATE KEY" in text]
