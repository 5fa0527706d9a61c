"""Fresh Debian roots, to run commands in or to boot."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from .process import Process, program
from .waiting import wait_until

REPOSITORY = Path(__file__).parents[2]


def checked(command, **options):
    """The command's output, with its errors. It must succeed."""
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, errors="replace", **options)
    assert result.returncode == 0, f"{command}\n{result.stdout[-20000:]}"
    return result.stdout


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Root:
    """The least that Debian installs, and `packages`."""

    def __init__(self, path, suite, packages):
        self.path = path
        checked([program("mmdebstrap"), "--variant=minbase", f"--include={','.join(packages)}", suite, path])

    def nspawn(self, *options):
        return [program("systemd-nspawn"), "--quiet", f"--directory={self.path}", "--register=no",
                f"--machine=hookgate-{os.getpid()}-{self.path.name}", "--keep-unit", "--link-journal=no",
                "--hostname=localhost", "--console=pipe", *options]

    def shell(self, script, *options, user="root"):
        # Where a registry is a mirror with a private CA, the root must trust what this host does.
        if authorities := os.environ.get("SSL_CERT_FILE"):
            options += (f"--bind-ro={authorities}:/run/ca.crt", "--setenv=NODE_EXTRA_CA_CERTS=/run/ca.crt",
                        "--setenv=MAMBA_SSL_VERIFY=/run/ca.crt")
        return self.nspawn("--as-pid2", f"--user={user}", *options, "bash", "-ec", script)

    def run(self, script, *options, user="root"):
        return checked(self.shell(script, *options, user=user))


class Booted(contextlib.ExitStack):
    """A root under its own systemd, with a network of its own that has only loopback."""

    def __init__(self, root, log_path):
        super().__init__()
        self.path = root.path
        self._nspawn = Process(root.nspawn("--private-network", "--boot"), log_path)
        self.callback(self._shut_down)
        self.init = self._nspawn.wait_until(self._find_init)
        wait_until(lambda: self.ask("systemctl is-active multi-user.target") == "active",
                   lambda: self.ask("systemctl list-jobs"), timeout=60)

    def enter(self, *kinds):
        return [program("nsenter"), f"--target={self.init}", *kinds]

    def run(self, script):
        return checked([*self.enter("--all"), "bash", "-ec", script], env={"PATH": "/usr/sbin:/usr/bin"},
                       timeout=120).strip()

    def ask(self, script):
        """The output, whether or not the command succeeds."""
        return self.run(f"{script} || true")

    def _find_init(self):
        with contextlib.suppress(OSError):
            for child in children(self._nspawn.pid):
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    return child

    def _shut_down(self):
        with self._nspawn:
            self._nspawn.signal(signal.SIGTERM)
            self._nspawn.wait_exit()
