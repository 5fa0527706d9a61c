"""Runs the binary, and looks at it as an operator would."""

import contextlib
import functools
import itertools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from . import wire
from .ports import free_port, refuses
from .process import Process
from .waiting import PATIENCE, wait_until

BINARY = Path(os.environ.get("HOOKGATE", Path(__file__).parents[2] / "build/hookgate")).absolute()
KUBECTL_HOOKGATE = BINARY.with_name("kubectl-hookgate")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:")


@functools.cache
def sanitized():
    """Whether the binary's memory use is mostly a sanitizer's."""
    return bool(re.search(rb"__[at]san_init", BINARY.read_bytes()))


def flags(**options):
    """`cert_dir=x` gives `--cert-dir x`. True is a switch, a list repeats, and None is left out."""
    words = []
    for name, values in options.items():
        for value in values if isinstance(values, (list, tuple)) else [values]:
            if value is not None:
                words += ["--" + name.replace("_", "-")] + ([] if value is True else [str(value)])
    return words


def toml(_table="", **options):
    """The same options as a settings file. A list of dicts, such as `site=[...]`, gives tables."""
    keys, tables = "", ""
    for name, value in options.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            tables += "".join(f"\n[[{_table}{name}]]\n" + toml(f"{_table}{name}.", **each) for each in value)
        elif value is not None:
            keys += f"{name.replace('_', '-')} = {json.dumps(value, default=str)}\n"
    return keys + tables


def run(*words, env=None, cwd=None, **options):
    """Runs a command that ends by itself."""
    result = subprocess.run(
        [BINARY, *map(str, words), *flags(**options)], stdin=subprocess.DEVNULL, capture_output=True,
        text=True, timeout=2 * PATIENCE, env={**os.environ, **(env or {})}, cwd=cwd)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Proxy(Process):
    """A serving hookgate. A test that expects it to end by itself calls `wait_exit`, and checks the code."""

    def __init__(self, command, log_path, ca, port, probe_port, **popen):
        super().__init__(command, log_path, **popen)
        self.ca, self.port, self.probe_port = ca, port, probe_port
        self.probe_address = f"127.0.0.1:{probe_port}"
        self._exit_expected = False
        self._wires = []

    def __exit__(self, *error):
        for connection in self._wires:
            connection.close()
        try:
            if not self._exit_expected:
                assert self.running, "hookgate ended by itself"
                assert self.stop() == 0
            assert not SANITIZER_REPORT.search(self.log)
        finally:
            self.kill()
            print(" ".join(self.command), self.log[-8000:], sep="\n")

    def wait_exit(self):
        self._exit_expected = True
        return super().wait_exit()

    def stop(self, number=signal.SIGINT):
        self.signal(number)
        return self.wait_exit()

    # The TLS port.

    def connect(self, context=None, **options):
        """A verified connection, closed when the test ends. Takes the options of `wire.connect`."""
        self._wires.append(wire.connect(self.port, context or self.ca.trust, **options))
        return self._wires[-1]

    def call(self, *arguments, **options):
        """One `Wire.call` on a new connection."""
        with wire.connect(self.port, self.ca.trust) as connection:
            return connection.call(*arguments, **options)

    def served(self, context=None, **options):
        """The fingerprint of the certificate that a new caller gets."""
        with wire.connect(self.port, context or self.ca.trust, **options) as connection:
            return connection.fingerprint

    def wait_served(self, identity, **options):
        self.wait_until(lambda: self.served(**options) == identity.fingerprint)

    def refuses(self):
        return refuses(self.port)

    # The probe port.

    def probe(self, path, method="GET"):
        with wire.connect(self.probe_port) as connection:
            return connection.call(method, path, host="localhost")

    def ready(self):
        return self.probe("/readyz").status == 200

    def wait_ready(self):
        self.wait_until(self.ready)
        return self

    def wait_unready(self, *words, path="/readyz"):
        """Waits for a 503 that holds each of the words, and returns its text. Only findings count."""
        def reasons():
            answer = self.probe(path)
            text = "".join(line for line in answer.text.splitlines(True) if "not checked yet" not in line)
            return answer.status == 503 and all(str(word) in text for word in words) and text
        return self.wait_until(reasons, lambda: f"{words} in {self.probe(path)}")

    def status(self):
        return self.probe("/status").json()

    def site(self, index=0):
        return self.status()["sites"][index]

    def metric(self, name, **labels):
        """The sum of the samples of `hookgate_NAME` that have these labels."""
        total = 0.0
        text = self.probe("/metrics").text
        for found, value in re.findall(rf"^hookgate_{name}({{.*}})? (\S+)$", text, re.MULTILINE):
            sample = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', found))
            if all(sample.get(key) == str(wanted) for key, wanted in labels.items()):
                total += float(value)
        return total

    def wait_metric(self, name, value, **labels):
        self.wait_until(lambda: self.metric(name, **labels) == value,
                        lambda: f"{name} {labels} is {self.metric(name, **labels)}, not {value}")

    # The log.

    def lines(self, *words):
        """The lines that hold each of the words."""
        return [line for line in self.log.splitlines() if all(str(word) in line for word in words)]

    def wait_log(self, *words):
        return wait_until(lambda: self.lines(*words), lambda: f"{words} in\n{self.log[-4000:]}")


class Hookgate(contextlib.ExitStack):
    """Starts proxies on free loopback ports. Options are as for `flags`, and override those of `site`."""

    def __init__(self, folder, ca, site):
        super().__init__()
        self.folder, self.ca, self.site = folder, ca, site
        self._serials = itertools.count()

    def spawn(self, wrapper=(), popen=None, port=None, probe_port=None, **options):
        """With `config`, the site is the file's. `wrapper` is a command that executes its arguments."""
        port, probe_port = port or free_port(), probe_port or free_port()
        options = {"listen": f"127.0.0.1:{port}", "probe_listen": f"127.0.0.1:{probe_port}",
                   **({} if "config" in options else self.site), **options}
        log_path = self.folder / f"hookgate-{next(self._serials)}.log"
        command = [*wrapper, BINARY, *flags(**options)]
        return self.enter_context(Proxy(command, log_path, self.ca, port, probe_port, **(popen or {})))

    def start(self, **options):
        """Returns once the probe port answers, and the certificate files have been looked at."""
        proxy = self.spawn(**options)
        proxy.wait_until(lambda: not refuses(proxy.probe_port))
        proxy.wait_until(lambda: not re.search("certificate: .*not checked yet", proxy.probe("/readyz").text))
        return proxy

    def serve(self, **options):
        """Returns once it is ready."""
        return self.start(**options).wait_ready()
