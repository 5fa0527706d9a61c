"""Every example in the README and docs is run or parsed, and every link leads somewhere.

Commands run in a network namespace with nothing in it, so the addresses in them are never called.
"""

import json
import os
import re
import shlex
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml

from harness.inject import sample_text
from harness.isolation import namespace
from harness.process import program
from harness.proxy import BINARY, KUBECTL_HOOKGATE, SANITIZER_REPORT

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n", re.DOTALL | re.MULTILINE)
EXAMPLES = [pytest.param(page, language, textwrap.dedent(text), id=f"{page.stem}-{number}-{language}")
            for page in PAGES for number, (language, text) in enumerate(FENCE.findall(page.read_text()))]
# These would change the machine or call out, so they are only parsed, by bash.
OTHER_PROGRAMS = {"apt", "chgrp", "chmod", "cp", "curl", "docker", "grep", "install", "journalctl", "kill",
                  "meson", "openssl", "pytest", "skopeo", "sudoedit", "systemctl", "systemd-sysusers"}


@pytest.fixture
def run(tmp_path):
    """As if in a pod, whose API server is away."""
    wrapper = namespace("true", "--net")
    (tmp_path / "namespace").write_text("default")
    env = {**os.environ, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "443",
           "KUBECONFIG": os.devnull, "HOME": str(tmp_path)}

    def run(*command, stdin=""):
        result = subprocess.run([*wrapper, *command], input=stdin, capture_output=True, text=True,
                                cwd=tmp_path,
                                env=env, timeout=60)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        return result
    return run


def check_settings(run, folder, *flags):
    """`check` takes some settings that serving would not, and says so of a file."""
    result = run(BINARY, "check", "--json", "--kube-credentials", folder, *flags)
    assert result.returncode != 2, result.stderr
    assert json.loads(result.stdout)["findings"][0]["result"] == "ok", result.stdout


def check_hookgate(run, folder, words):
    if "--config" in words:
        words[words.index("--config") + 1] = ROOT / "conf/spool.toml"
    if "--wait" in words:
        words[words.index("--wait") + 1] = "0s"
    if words[0] == "spool":
        result = run(BINARY, *words, "--spool", folder)
        assert "there is no spool here" in result.stderr
    elif words[0] in ("status", "drain"):
        assert run(BINARY, *words).returncode == 1
    else:
        check_settings(run, folder, *words[words[0] == "check":])


def check_plugin(run, words):
    if words[0] == "check":
        assert run(KUBECTL_HOOKGATE, *words).returncode == 1
    else:
        manifests = sample_text("late-secret") + "\n---\n" + sample_text("self-filling", "legacy-hook")
        result = run(KUBECTL_HOOKGATE, *words, stdin=manifests)
        assert result.returncode == 0, result.stderr


def check_script(path, words):
    """Its options are in its first comment, or in the Python beside it."""
    assert os.access(ROOT / path, os.X_OK)
    own_words = words[:words.index("--")] if "--" in words else words
    source = "".join(file.read_text() for file in [ROOT / path, *(ROOT / path).parent.glob("*.py")])
    assert all(word in source for word in own_words if word.startswith("--"))


def simple_commands(script):
    script = re.sub(r"^[A-Z]+=\w+ |\bsudo( -u \w+)? ", "", script, flags=re.MULTILINE)
    for line in script.replace("\\\n", " ").replace('"$IMAGE"', "example/hookgate").splitlines():
        words = []
        lexer = shlex.shlex(line + "\n;", posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for word in lexer:
            if word in ("<", ">"):
                next(lexer)
            elif word not in ("|", "&&", "&", ";"):
                words.append(word)
            elif words:
                yield words
                words = []


def check_shell(run, folder, script):
    assert run("bash", "-n", "-c", script).returncode == 0
    commands = list(simple_commands(script))
    assert commands
    for name, *words in commands:
        for path in filter(re.compile(r"(packaging|conf|test)/").match, words):
            assert (ROOT / path).exists()
        for path in filter(re.compile(r"/usr/share/hookgate/").match, words):
            assert any(ROOT.glob(f"[cp]*/**/{Path(path).name}")), path
        if name in ("hookgate", "build/hookgate"):
            check_hookgate(run, folder, words)
        elif name == "build/kubectl-hookgate" or [name, *words[:1]] == ["kubectl", "hookgate"]:
            check_plugin(run, words[name == "kubectl":])
        elif name in ("kubectl", "helm"):
            # Both parse their flags before they print their help.
            words = words[:words.index("--")] if "--" in words else words
            result = run(program("helm4" if name == "helm" else name), *words, "--help")
            assert result.returncode == 0 or "post-render" in result.stderr, result.stderr
        elif "/" in name:
            check_script(name, words)
        else:
            assert name in OTHER_PROGRAMS


def check_nginx(run, folder, certs, text):
    text = re.sub(r"/etc/ssl/hooks/(fullchain|privkey).pem",
                  lambda name: f"{certs.path}/tls.{'crt' if name[1] == 'fullchain' else 'key'}", text)
    temporary = "".join(f"{kind}_temp_path {folder};"
                        for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    (folder / "nginx.conf").write_text(
        f"user root; pid {folder}/pid; events {{}} http {{ access_log off; {temporary} {text} }}")
    result = run(program("nginx"), "-t", "-e", "stderr", "-p", folder, "-c", "nginx.conf")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page, language, text", EXAMPLES)
def test_example(run, tmp_path, certs, page, language, text):
    if language == "toml":
        (tmp_path / "hookgate.toml").write_text(text)
        # The sidecar's manifest gives it this flag.
        check_settings(run, tmp_path, "--config=hookgate.toml",
                       *["--cert-secret=tls"] * (page.stem == "sidecar"))
    elif language == "sh":
        check_shell(run, tmp_path, text)
    elif language == "console":
        check_shell(run, tmp_path, "\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE)))
    elif language in ("yaml", "json"):
        assert (yaml.safe_load if language == "yaml" else json.loads)(text)
    elif language == "nginx":
        check_nginx(run, tmp_path, certs, text)
    elif language == "haproxy":
        (tmp_path / "haproxy.cfg").write_text(text)
        assert run(program("haproxy"), "-c", "-f", "haproxy.cfg").returncode == 0
    else:
        assert language == "text", "say what kind of example this is"


def prose(page):
    return FENCE.sub("", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_in_the_text_exist(run, tmp_path, page):
    for command in set(re.findall(r"`([^`]+)`", prose(page))):
        if re.match(r"(sudo|[A-Z]+=\w+|openssl|pytest|systemctl|kubectl(?! hookgate)|(test|packaging)/\S+) ",
                    command):
            check_shell(run, tmp_path, command)
        elif re.match(r"test/|packaging/|\.ci/", command):
            assert (ROOT / command).exists(), command

    # These are often cut short, so only their flags are looked up.
    for command in set(re.findall(r"`((?:kubectl )?hookgate [^`]*)`", prose(page))):
        name, *words = command.removeprefix("kubectl hookgate ").split()
        asks = [BINARY, *[word for word in words[:1] if word.isalpha()]] if name == "hookgate" else [
            KUBECTL_HOOKGATE, name]
        result = run(*asks, "--help")
        assert result.returncode == 0, command
        assert all(flag in result.stdout for flag in re.findall(r"--[a-z-]+", command)), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-")
                              for each in headings], path
