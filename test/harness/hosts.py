"""Network namespaces in which a test starts programs, while the test itself stays outside."""

import subprocess
import tempfile
from pathlib import Path

from .isolation import namespace
from .process import Process, program


class Host(Process):
    """A network namespace that lasts for the `with` block. `wrapper` runs a command in it.

    With a `peer`, the two share a user namespace, so that a device can move from one to the other.
    """

    def __init__(self, folder, setup="true", peer=None):
        if peer:
            unshare = [*peer.wrapper, program("unshare"), "--net", "sh", "-ec", setup + '\nexec "$@"', "sh"]
        else:
            unshare = namespace(setup, "--net")
        super().__init__([*unshare, "sh", "-c", "echo ready; exec sleep infinity"], new_log(folder, "host"))
        self.wait_until(lambda: "ready" in self.log)
        self.wrapper = [program("nsenter"), f"--target={self.pid}", "--user", "--net",
                        "--preserve-credentials"]
        self.ip("link set lo up")

    def ip(self, words):
        return subprocess.check_output([*self.wrapper, program("ip"), *words.split()])


def new_log(folder, name):
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=folder)) / "log"
