"""What systemd is told, read from a socket. test/packaging runs the units under a real systemd."""

import signal

import pytest

from harness.notify import Manager
from harness.sites import SettingsFile


@pytest.mark.parametrize("prefix", ["", "@"], ids=["path", "abstract"])
def test_a_whole_life(hookgate, certs, ca, backend, tmp_path, own, prefix):
    manager = own(Manager(f"{prefix}{tmp_path}/n"))
    certs.remove()
    proxy = hookgate.start(popen={"env": manager.environment}, hold="0s", drain_delay="0s")
    assert "READY=1" not in manager.hear(r"STATUS=.*tls\.crt.*") + manager.hear(r"EXTEND_TIMEOUT_USEC=\d+")

    certs.swap_symlink(ca.issue())
    manager.hear("READY=1")
    assert proxy.call().status == 200
    manager.hear("WATCHDOG=1")

    proxy.signal(signal.SIGHUP)
    heard = manager.hear("RELOADING=1")
    assert any(line.startswith("MONOTONIC_USEC=") for line in heard)
    manager.hear("READY=1")

    backend.stop()
    manager.hear(f"STATUS=.*{backend.url}.*")
    proxy.signal(signal.SIGTERM)
    manager.hear("STOPPING=1")
    assert proxy.wait_exit() == 0


def test_readiness_outlasts_a_full_queue(hookgate, tmp_path, own):
    manager = own(Manager(f"{tmp_path}/n"))
    manager.fill_queue()
    hookgate.serve(popen={"env": manager.environment})
    assert "STATUS=ready" in manager.hear("READY=1")


def test_a_refused_reload_shows_until_it_is_mended(hookgate, tmp_path, own):
    manager = own(Manager(f"{tmp_path}/n"))
    settings = SettingsFile(tmp_path)
    proxy = hookgate.serve(popen={"env": manager.environment}, config=settings.write(**hookgate.site))
    settings.reload(proxy, "hodl = 1", result="refused")
    manager.hear("STATUS=ready; settings: .*hodl.*")
    assert proxy.metric("settings_differ_on_disk") == 1
    settings.reload(proxy, **hookgate.site)
    manager.hear("STATUS=ready")
    assert proxy.metric("settings_differ_on_disk") == 0
