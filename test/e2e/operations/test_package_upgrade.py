"""Where a process cannot upgrade in place, the postinst restarts it only if its settings pass.

systemd is a stand-in here; test/packaging/test_systemd.py has the real one.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.files import replace_file
from harness.isolation import namespace
from harness.ports import free_port
from harness.proxy import BINARY, toml
from harness.waiting import PATIENCE

POSTINST = Path(__file__).parents[3] / "packaging/debian/postinst"
STAND_IN = Path(__file__).with_name("stand_in_systemd.py")


@pytest.fixture
def configure(tmp_path):
    """Runs the postinst, which must succeed. Returns the units that it restarted, and what it said."""
    booted = namespace("""mount -t tmpfs none /run; mkdir -p /run/systemd/system
        [ ! -e /usr/sbin/policy-rc.d ] || mount --bind /bin/true /usr/sbin/policy-rc.d""", "--mount")
    for name in ["systemctl", "systemd-run"]:
        script = f'#!/bin/sh\nexec {sys.executable} {STAND_IN} {name} "$@"\n'
        replace_file(tmp_path / name, script).chmod(0o755)

    def run(units, old_version="0.1.0", **env):
        restarts = replace_file(tmp_path / "restarts", "")
        result = subprocess.run(
            [*booted, "sh", POSTINST, "configure", old_version], capture_output=True, text=True,
            timeout=3 * PATIENCE, env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", **env,
                                       "UNITS": json.dumps(units), "RESTARTS": restarts, "HOOKGATE": BINARY})
        assert result.returncode == 0, result.stderr
        lines = restarts.read_text().splitlines()
        assert all("--no-block" in line for line in lines)
        return [line.split()[-1] for line in lines], result.stderr
    return run


@pytest.fixture
def command(tmp_path, certs, backend):
    """The command line for a file with these settings, which by default has a bare route."""
    def with_file(name, **options):
        settings = toml(**{"cert_dir": certs.path, "backend": backend.url, "route": "/validate", **options})
        return f"/usr/bin/hookgate --config {replace_file(tmp_path / name, settings)}"
    return with_file


def test_each_unit_is_checked_by_its_own_command_line(configure, command, certs, backend):
    flags_only = f"/usr/bin/hookgate --cert-dir {certs.path} --backend {backend.url}"
    accepted = {
        "hookgate@ready.service": command("ready.toml", no_route_check=True),
        "hookgate@unready.service": command("unready.toml", no_route_check=True, cert_dir=certs.path / "none",
                                            backend=f"http://127.0.0.1:{free_port()}"),
        "hookgate@drop-in.service": command("with space.toml") + " --no-route-check --hold=1s",
        "hookgate@flags.service": flags_only + " --no-route-check --route /*",
    }
    refused = {
        "hookgate.service": (command("bare.toml"), "bare.toml:3: route: nothing says how"),
        "hookgate@empty.service": (command("none.toml", backend=None, route=None), "no backend is named"),
        "hookgate@no-check.service": (flags_only, "nothing tells when this backend is ready"),
        "hookgate@wrapped.service": ("/bin/sh -c exec hookgate", "does not run /usr/bin/hookgate directly"),
    }
    restarted, said = configure({**{unit: line for unit, (line, _) in refused.items()}, **accepted})
    assert restarted == list(accepted), said
    for message, (unit, (_, cause)) in zip(said.split("keeps running")[1:], refused.items(), strict=True):
        assert cause in message and f"systemctl restart --no-block {unit}" in message


def test_unit_is_kept_when_the_check_cannot_run(configure, command):
    restarted, said = configure({"hookgate.service": command("good.toml", no_route_check=True)}, BROKEN="1")
    assert restarted == [] and "Failed to start transient" in said


def test_first_installation_restarts_nothing(configure, command):
    assert configure({"hookgate.service": command("good.toml", no_route_check=True)}, "") == ([], "")
