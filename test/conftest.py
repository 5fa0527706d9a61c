"""Fixtures for the tests of the real binary, which $HOOKGATE names."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness.backend import Backend  # noqa: E402
from harness.files import CertFolder  # noqa: E402
from harness.kube import Kube  # noqa: E402
from harness.pki import Authority  # noqa: E402
from harness.proxy import Hookgate  # noqa: E402


@pytest.fixture
def own():
    """`own(thing)` enters a context manager, and leaves it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def ca():
    """The authority that callers trust."""
    return Authority("test root")


@pytest.fixture
def certs(tmp_path, ca):
    """A mounted Secret that holds a good pair."""
    folder = CertFolder(tmp_path / "tls")
    folder.swap_symlink(ca.issue())
    return folder


@pytest.fixture
def backend(own):
    """A running backend that has the route /validate."""
    return own(Backend()).start()


@pytest.fixture
def hookgate(tmp_path, ca, certs, backend):
    """Starts proxies, by default on `certs` and in front of `backend`. Each must end cleanly."""
    site = {"cert_dir": certs.path, "backend": backend.url, "route": "/validate", "route_method": "OPTIONS"}
    with Hookgate(tmp_path, ca, site) as launcher:
        yield launcher


@pytest.fixture
def proxy(hookgate):
    """A ready proxy with default settings."""
    return hookgate.serve()


@pytest.fixture(scope="session")
def kube(tmp_path_factory):
    """A real kube-apiserver. Tests take turns on it, and leave it running."""
    with Kube(tmp_path_factory.mktemp("kube"), admission_client=True) as server:
        yield server.start()
