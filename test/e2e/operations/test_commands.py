"""The command line: help, settings, and `hookgate status`."""

import json
import re
from pathlib import Path

import pytest

from harness import wire
from harness.ports import free_port
from harness.process import Process
from harness.proxy import BINARY, run, toml
from harness.waiting import stays


def test_help_has_examples_and_every_documented_option():
    result = run("--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"hookgate --cert-dir \S+ --name ", result.stdout)
    manual = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    first_cells = re.findall(r"^\| (`[a-z-]+`[^|]*)\|[^|]*\|[^|]*\|$", manual, re.MULTILINE)
    documented = set(re.findall(r"`([a-z-]+)`", "".join(first_cells)))
    assert "cert-dir" in documented
    assert documented - set(re.findall(r"--([a-z-]+)", result.stdout)) == set()


def test_version_names_the_libraries(proxy):
    result = run("--version")
    assert result.returncode == 0
    assert result.stdout.startswith(f"hookgate {proxy.status()['version']}")
    for library in ("OpenSSL", "libuv", "llhttp", "nghttp2"):
        assert re.search(rf"{library} \d+\.\d+", result.stdout)


@pytest.fixture
def good(hookgate):
    """Settings that would serve, on ports of this test's own."""
    return {**hookgate.site, "listen": f"127.0.0.1:{free_port()}", "probe_listen": f"127.0.0.1:{free_port()}"}


@pytest.mark.parametrize("change, words", [
    ({"cert_dri": "x"}, ["cert-dri", "cert-dir"]),
    ({"cert_dir": None}, ["cert-dir"]),
    ({"backend": None}, ["backend"]),
    ({"route": None}, ["route", "health-path", "no-route-check"]),
    ({"route": "validate"}, ["route", "/"]),
    ({"backend": "127.0.0.1:1"}, ["backend", "http://"]),
    ({"hold": "3"}, ["hold", "3s"]),
    ({"listen": "127.0.0.1:70000"}, ["listen", "70000"]),
    ({"log_format": "xml"}, ["log-format", "json"]),
], ids=lambda value: "-".join(value) if isinstance(value, list) else "")
def test_wrong_flag_gives_exit_2_and_the_fix(good, change, words):
    result = run(**{**good, **change})
    assert (result.returncode, result.stdout) == (2, "")
    assert [word for word in words if word not in result.stderr] == [], result.stderr


@pytest.mark.parametrize("line, words", [
    ('helth-path = "/health"', ["helth-path", "health-path"]),
    ('hold = "soon"', ["hold", "soon"]),
    ("access-log = 7", ["access-log"]),
    ('hold = "3s', []),
], ids=["misspelt", "value", "type", "syntax"])
def test_wrong_file_gives_file_line_and_key(good, tmp_path, line, words):
    path = tmp_path / "hookgate.toml"
    path.write_text(f"# A comment.\n\n{line}\n{toml(**good)}")
    result = run(config=path)
    assert result.returncode == 2
    assert [word for word in [f"{path}:3", *words] if word not in result.stderr] == [], result.stderr


def test_missing_file_is_named(tmp_path):
    result = run(config=tmp_path / "absent.toml")
    assert result.returncode == 2 and "absent.toml" in result.stderr


def test_flags_win_over_the_file_whose_paths_are_relative_to_it(hookgate, certs, backend, tmp_path):
    path = tmp_path / "hookgate.toml"
    path.write_text(toml(cert_dir=certs.path.name, backend=backend.url, route=["/absent"],
                         route_method="OPTIONS",
                         access_log=True))
    proxy = hookgate.serve(config=path, route="/validate", popen={"cwd": "/"})
    assert proxy.call().status == 200
    assert proxy.wait_log(" call ", "status=200")


def test_status_exits_0_only_when_ready(hookgate, backend):
    backend.routes.clear()
    proxy = hookgate.start()
    proxy.wait_unready("/validate")
    for wait in (None, "200ms"):
        result = run("status", probe_listen=proxy.probe_address, wait=wait)
        assert result.returncode == 1 and "/validate" in result.stdout + result.stderr

    backend.route()
    proxy.wait_ready()
    result = run("status", probe_listen=proxy.probe_address)
    assert result.returncode == 0 and "ready" in result.stdout
    result = run("status", probe_listen=proxy.probe_address, json=True)
    assert (result.returncode, json.loads(result.stdout)) == (0, proxy.status())


@pytest.mark.parametrize("ends_ready", [True, False])
def test_status_json_agrees_with_its_exit_code_across_a_change(backend, ends_ready):
    def answer(check, _):
        ready = (len(backend.checks) > 1) == ends_ready
        if check.path == "/status":
            return wire.reply(200, json.dumps({"ready": ready}).encode())
        return wire.reply(200, b"ready\n") if ready else wire.reply(503, b"stopping\n")

    backend.answer_check = answer
    result = run("status", probe_listen=f"127.0.0.1:{backend.port}", json=True)
    assert (result.returncode == 0, json.loads(result.stdout)) == (ends_ready, {"ready": ends_ready})


def test_status_says_where_it_found_no_proxy():
    address = f"127.0.0.1:{free_port()}"
    result = run("status", probe_listen=address)
    assert result.returncode == 1 and address in result.stdout + result.stderr


def test_status_is_not_fooled_by_another_server(backend):
    backend.answer_check = lambda check, _: b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]"
    assert run("status", probe_listen=f"127.0.0.1:{backend.port}").returncode == 1


def test_status_waits_for_a_proxy_that_has_not_started(hookgate, good, own, tmp_path):
    path = tmp_path / "hookgate.toml"
    path.write_text(toml(**{**good, "route": ["/validate"]}))
    status = own(Process([BINARY, "status", "--config", path, "--wait", "60s"], tmp_path / "status.log"))
    assert stays(lambda: status.running, 0.3)
    hookgate.serve(config=path, probe_port=int(good["probe_listen"].partition(":")[2]))
    assert status.wait_exit() == 0
