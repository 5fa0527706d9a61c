"""From a fresh clone on a fresh Debian, each way to a running hookgate."""

import re
import signal

from harness.process import Process
from harness.roots import REPOSITORY, checked

STORY = re.compile(r'refused.*refused.*"allowed": true.*serial=01.*serial=02', re.DOTALL)
FILES = ["bin/hookgate", "lib/systemd/system/hookgate.service", "lib/systemd/system/hookgate@.service",
         "lib/sysusers.d/hookgate.conf", "share/bash-completion/completions/hookgate.bash",
         "share/hookgate/hookgate.toml", "share/hookgate/alerts.yaml", "share/hookgate/root-owned-keys.conf",
         "bin/kubectl-hookgate", "share/hookgate/helm/plugin.yaml", "share/hookgate/helm/post-render"]


def tells_the_story(command, log_path, timeout=60):
    with Process(command, log_path) as demo:
        demo.wait_until(lambda: "Serving until" in demo.log, timeout=timeout)
        demo.signal(signal.SIGTERM)
        demo.wait_exit()
        return STORY.search(demo.log)


def demonstration(root, binary):
    """Runs with the checkout out of sight."""
    return root.shell(f"/mnt/run {binary}", f"--bind-ro={REPOSITORY}/packaging/demo:/mnt", "--tmpfs=/srv",
                      "--private-network")


def test_quickstart(checkout, tmp_path):
    assert tells_the_story(checkout.shell("packaging/quickstart"), tmp_path / "log", timeout=3600)
    assert checkout.run("packaging/quickstart --version 2>/dev/null").startswith("hookgate ")


def test_tests_pass_and_enable_no_daemon(checkout):
    report = checkout.run("test/run")
    print(*re.findall(r"^(?:All tests passed|=+ \d+ passed|SKIPPED).*", report, re.MULTILINE), sep="\n")
    assert "All tests passed" in report and re.search(r"=+ \d+ passed", report)
    enabled = {unit.name for unit in checkout.root.path.glob("etc/systemd/system/multi-user.target.wants/*")}
    assert not enabled & {"haproxy.service", "prometheus.service"}
    assert checkout.run("git status --porcelain").count("??") == 0


def test_meson_install(checkout, tmp_path):
    checkout.run("packaging/build")
    checkout.root.run("meson install -C /srv/hookgate/build")
    for name in [*FILES, "share/man/man1/hookgate.1"]:
        assert (checkout.root.path / "usr/local" / name).is_file()
    assert tells_the_story(demonstration(checkout.root, "/usr/local/bin/hookgate"), tmp_path / "log")


def test_package(installed, tmp_path):
    for name in FILES:
        assert any((installed.path / prefix / name).is_file() for prefix in ("usr", "")), name
    assert installed.run("/usr/share/hookgate/helm/post-render --help").startswith("Add hookgate")
    assert "has not been chosen" in (installed.path / "usr/share/doc/hookgate/copyright").read_text()
    for name in ("CHANGELOG.md", "README.md", "docs/install.md", "docs/gate.svg"):
        assert (installed.path / "usr/share/doc/hookgate" / name).is_file()
    linkage = checked(["readelf", "--dynamic", *installed.path.glob("usr/bin/*hookgate")])
    assert "libssl" in linkage and not re.search(r"libstdc\+\+|RPATH|RUNPATH", linkage)
    manual = installed.run("man --warnings hookgate")
    assert "--cert-dir FOLDER" in manual and "troff:" not in manual
    assert tells_the_story(demonstration(installed, "hookgate"), tmp_path / "log")
