import pytest

from harness.spool import Spool


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "state" / "spool")


@pytest.fixture
def outage(hookgate, backend, spool):
    """Starts a proxy that has a spool, and whose receiver is away until `backend.start()`."""
    def start(**options):
        backend.stop()
        return hookgate.serve(spool=spool.path, **options)
    return start
