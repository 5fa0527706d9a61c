"""What is shipped beside the binary: alert rules, the unit, the manual page, completion and the demo."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.isolation import namespace
from harness.ports import free_port, refuses
from harness.process import Process, program
from harness.proxy import BINARY, run

PACKAGING = Path(__file__).parents[3] / "packaging"


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def from_help(kind):
    return output(sys.executable, PACKAGING / "from_help.py", BINARY, kind)


def test_alert_rules_pass_their_tests():
    cases = Path(__file__).with_name("alerts_test.yaml")
    assert "SUCCESS" in output(program("promtool"), "test", "rules", cases)


def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads((PACKAGING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval",
                                      "5m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in output(program("promtool"), "check", "rules",
                                                   tmp_path / "rules.yaml")


def test_alert_rules_and_the_dashboard_name_series_that_exist(hookgate, backend, tmp_path):
    """A counter must be there before its first event, or `increase` misses that event."""
    backend.route("/mutate")
    proxy = hookgate.serve(route=["/validate", "/mutate"], hold="0s", admission=True)
    del backend.routes["/mutate"]
    proxy.call(target="/mutate")
    samples = proxy.probe("/metrics").text
    backend.stop()
    proxy.wait_unready(backend.url)
    samples += proxy.probe("/metrics").text + hookgate.serve(spool=tmp_path / "spool").probe("/metrics").text
    selectors = re.findall(r'(hookgate_\w+)(?:{(\w+="\w+"))?', (PACKAGING / "alerts.yaml").read_text())
    assert len(selectors) == 14
    selectors += re.findall(r"(hookgate_\w+)()", (PACKAGING / "dashboard.json").read_text())
    for name, label in selectors:
        assert re.search(rf"^{name}\b.*{label}", samples, re.MULTILINE), name


def test_unit_verifies_and_is_hardened(tmp_path):
    (tmp_path / "hookgate").symlink_to(BINARY)
    text = (PACKAGING / "systemd/hookgate.service.in").read_text()
    unit = tmp_path / "hookgate.service"
    unit.write_text(text.replace("@BINDIR@", str(tmp_path)))
    # It wants to make /run/systemd, which a machine that systemd did not boot lacks.
    scratch = [] if Path("/run/systemd").exists() else namespace("mount -t tmpfs none /run", "--mount")
    analyze = [*scratch, program("systemd-analyze")]
    assert output(*analyze, "verify", "--man=no", unit) == ""
    report = output(*analyze, "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for .*: ([\d.]+)", report)[1]) <= 1.5


def test_manual_page_describes_every_option():
    page = from_help("man")
    described = {flag.replace("\\", "") for flag in re.findall(r"^\.TP\n\\fB.*?(\\-\\-\S+?)\\fR", page, re.M)}
    helps = "".join(run(*command, "--help").stdout for command in [[], ["check"], ["status"], ["spool"]])
    assert described == set(re.findall(r"^  (?:-h, )?(--[\w-]+)", helps, re.MULTILINE))
    assert re.findall(r"^\.SH (.*)", page, re.MULTILINE) == [
        "NAME", "SYNOPSIS", "DESCRIPTION", "OPTIONS", "EXAMPLES", "EXIT STATUS", "SIGNALS", "FILES"]


@pytest.mark.parametrize("typed, offered", [
    ("st", "status"), ("--cert", "--cert-dir --cert --cert-secret --cert-export"), ("status --w", "--wait"),
    ("check --j", "--json"), ("spool re", "retry"), ("spool retry --p", "--parked"),
    ("--json", ""), ("--access-log --ho", "--hold"), ("--backend --ho", ""), ("--config --ho", "")])
def test_completion(typed, offered):
    script = f"""{from_help("bash")}
        COMP_WORDS=(hookgate {typed}) COMP_CWORD={len(typed.split())}
        _hookgate
        echo "${{COMPREPLY[*]}}" """
    assert output("bash", "-c", script).strip() == offered


def test_demonstration_tells_its_story_and_cleans_up(tmp_path, own):
    ports = [free_port() for _ in range(3)]
    (scratch := tmp_path / "tmp").mkdir()
    demo = own(Process([PACKAGING / "demo/run", BINARY, *ports], tmp_path / "log", {"TMPDIR": scratch}))
    demo.wait_until(lambda: "\n    tail " in demo.log)
    story = r'refused.*tls\.crt.*refused.*/validate.*"allowed": true.*serial=01.*serial=02.*(curl --ca.*?)\n'
    suggestion = re.search(story, demo.log, re.DOTALL)[1]
    assert '"allowed": true' in output("sh", "-c", f"{suggestion} --silent")

    demo.signal(signal.SIGTERM)
    assert demo.wait_exit() == 0
    assert all(map(refuses, ports)) and not list(scratch.iterdir())
