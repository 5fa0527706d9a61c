"""The processes of a run: hookgate with two sites, a backend for each of their two paths, and the callers."""

import contextlib
import os
import signal
from pathlib import Path

from harness.files import CertFolder
from harness.go import build_peer
from harness.pki import Authority
from harness.ports import free_port
from harness.process import Process
from harness.proxy import Hookgate, flags
from harness.sites import SettingsFile
from harness.waiting import PATIENCE, wait_until

from .ledgers import Ledgers, read_calls, read_entries

# For each site and path, how hookgate reaches the backend. It notices a restart differently on each.
SITES = {"one.test": {"/a": "http", "/b": "unix"}, "two.test": {"/a": "http", "/b": "https"}}
WORKERS = 3
CALL_TIMEOUT = 2 * PATIENCE


def _build(folder, name):
    (folder / name).mkdir()
    return build_peer(folder / name, Path(__file__).with_name(f"{name}.go"))


class Backend(contextlib.AbstractContextManager):
    """One process after another at the same address, all writing to the same ledger."""

    def __init__(self, program, folder, ca, host, prefix, scheme):
        self.name = f"{host}{prefix}/hook"
        self._folder = folder / f"{host}-{prefix[1:]}"
        self._folder.mkdir()
        self.ledger = self._folder / "ledger"
        address = self._folder / "socket" if scheme == "unix" else f"127.0.0.1:{free_port()}"
        url = f"unix:{address}" if scheme == "unix" else f"{scheme}://{address}"
        self.settings = {"prefix": prefix, "backend": url, "route": f"{prefix}/hook"}
        self._command = [program, *flags(name=self.name, network="unix" if scheme == "unix" else "tcp",
                                         address=address, route=self.settings["route"], ledger=self.ledger)]
        if scheme == "https":
            CertFolder(self._folder).rename(ca.issue())
            self._command += flags(cert_dir=self._folder)
            self.settings["backend_ca"] = ca.save(self._folder / "ca.crt")
        self._starts = 0
        self.start(route_delay=0.1)

    def __exit__(self, *error):
        self.process.kill()

    def start(self, route_delay):
        self._starts += 1
        self.process = Process([*self._command, *flags(route_delay=f"{route_delay}s")],
                               self._folder / f"{self._starts}.log")

    def wait_called(self):
        self.process.wait_until(lambda: "called" in self.process.log, lambda: f"no call reached {self.name}")

    def stop(self):
        self.process.signal(signal.SIGTERM)
        assert self.process.wait_exit() == 0, self.process.log


class Site:
    def __init__(self, name, folder, ca, backends):
        self.name, self.backends = name, backends
        self.certs = CertFolder(folder / name)
        self.certs.swap_symlink(ca.issue(names=[name]))

    def settings(self, holds=("1s", "1s"), **options):
        paths = [{**backend.settings, "hold": hold} for backend, hold in zip(self.backends, holds)]
        return {"name": self.name, "cert_dir": self.certs.path, "route_method": "OPTIONS", **options,
                "path": paths}


class Deployment(contextlib.ExitStack):
    """Everything is ended with the `with` block, and hookgate must then exit cleanly."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ca = Authority("fault run")
        self.settings_file = SettingsFile(folder)
        self._calls = folder / "calls.ledger"

    def start(self, seed):
        """Returns once calls reach every backend."""
        backend, caller = _build(self.folder, "backend"), _build(self.folder, "caller")
        self.sites = [
            Site(host, self.folder, self.ca, [
                self.enter_context(Backend(backend, self.folder, self.ca, host, prefix, scheme))
                for prefix, scheme in paths.items()])
            for host, paths in SITES.items()]
        self.backends = [backend for site in self.sites for backend in site.backends]
        self.write_settings(site=[site.settings() for site in self.sites])
        launcher = self.enter_context(Hookgate(self.folder, self.ca, site={}))
        self.proxy = launcher.serve(config=self.settings_file.path, workers=WORKERS)
        self._start_callers(caller, seed)
        for backend in self.backends:
            backend.wait_called()

    def write_settings(self, **options):
        # With memory to spare, only an absent backend is a reason for a 503.
        self.settings_file.write(max_buffer_memory="256MiB", **options)

    def _start_callers(self, program, seed):
        options = flags(seed=seed, address=f"127.0.0.1:{self.proxy.port}", timeout=f"{CALL_TIMEOUT}s",
                        ledger=self._calls)
        its_input, ours = os.pipe()
        self._callers_input = self.enter_context(open(ours, "w"))
        self._callers = self.enter_context(Process(
            [program, *options, *(f"https://{backend.name}" for backend in self.backends)],
            self.folder / "callers.log", {"SSL_CERT_FILE": str(self.ca.save(self.folder / "ca.crt"))},
            stdin=its_input))
        os.close(its_input)

    def finish(self):
        """Lets every call end. hookgate and the backends then stop, so that no late delivery is missed."""
        self._callers_input.close()
        wait_until(lambda: not self._callers.running, timeout=CALL_TIMEOUT + PATIENCE)
        assert self._callers.wait_exit() == 0, self._callers.log
        assert self.proxy.stop() == 0
        for backend in self.backends:
            backend.stop()

    def ledgers(self, faults):
        calls = read_calls(self._calls)
        entries = [entry for each in self.backends for entry in read_entries(each.name, each.ledger)]
        return Ledgers(calls, entries, list(faults))
