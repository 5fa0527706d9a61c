"""Starts proxies and backends, each on its own cores."""

import contextlib
import dataclasses
import functools
import itertools
import os
import time

from harness import wire
from harness.pki import Authority, new_key
from harness.ports import free_port, refuses
from harness.process import Process, program

from .meters import seconds_until
from .proxies import Contender, Haproxy, Place, Setup

CORES = sorted(os.sched_getaffinity(0))
LOAD_CORES = CORES[:1]


def pinned(cores, command):
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]


@dataclasses.dataclass
class Running:
    contender: Contender
    process: Process
    place: Place
    port: int  # Where the load goes: the proxy's own, or that of a tunnel.
    scheme: str
    seconds_to_start: float = None


class Rig:
    """One run's options, files and certificates. What starts in a `scene` ends with it."""

    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        self.ca = Authority("benchmark root")
        self.ca_file = self.ca.save(folder / "ca.crt")
        self._serials = itertools.count()
        self._scene = None

    @contextlib.contextmanager
    def scene(self):
        outer = self._scene
        try:
            with contextlib.ExitStack() as self._scene:
                yield self._scene
        finally:
            self._scene = outer

    def new_folder(self):
        folder = self.folder / str(next(self._serials))
        folder.mkdir()
        return folder

    def write_pair(self, identity):
        path = self.new_folder() / "pair.pem"
        path.write_bytes(identity.chain_pem + identity.key_pem)
        return path

    @functools.cache
    def identity(self, key):
        return self.ca.issue(key=new_key(key))

    def spawn(self, command, cores, env=None):
        log_path = self.new_folder() / "log"
        self._scene.callback(log_path.unlink)
        # The host's openssl.cnf could choose other ciphers for some programs.
        env = {"OPENSSL_CONF": os.devnull, **(env or {})}
        return self._scene.enter_context(Process(pinned(cores, command), log_path, env))

    def backend(self, setup=Setup(), reply_size=0, address=None):
        """Returns the process and its address."""
        address = address or (self.new_folder() / "socket" if setup.transport == "unix" else free_port())
        pair = [self.write_pair(self.identity("ecdsa"))] if setup.transport == "https" else []
        command = [program("backend"), address, reply_size, setup.backend_manner, *pair]
        process = self.spawn(command, LOAD_CORES)
        process.wait_until(address.exists if setup.transport == "unix" else lambda: not refuses(address))
        return process, str(address)

    def start(self, contender, setup, backend, *more_backends):
        """Returns once a call has gone through."""
        place = Place(self.new_folder(), self.write_pair(self.identity(setup.key)), self.ca_file, backend,
                      more_backends)
        command = contender.command(setup, place)
        context = self.context_for(contender, setup)
        start = time.perf_counter()
        process = self.spawn(command, CORES[-setup.workers:], contender.environment(setup, place))

        def answers():
            assert process.running, f"{contender.name} has exited:\n{process.log}"
            # Traefik serves a certificate of its own until it has read its files.
            with contextlib.suppress(OSError, EOFError), wire.connect(place.port, context) as connection:
                return connection.call().status == 200

        seconds = seconds_until(answers, start)
        is_tunnelled = setup.tunnelled and contender.serves_tls
        return Running(contender, process, place, self._tunnel(place.port) if is_tunnelled else place.port,
                       "https" if contender.serves_tls and not is_tunnelled else "http", seconds)

    def context_for(self, contender, setup=Setup()):
        if contender.serves_tls:
            return self.ca.client_context(self.identity("ecdsa") if setup.client_certificates else None)

    def _tunnel(self, port):
        place = Place(self.new_folder(), self.write_pair(self.identity("ecdsa")), self.ca_file, str(port))
        tunnel = self.spawn(Haproxy("haproxy-2.6").tunnel_command(place), LOAD_CORES)
        tunnel.wait_until(lambda: not refuses(place.port))
        return place.port
