"""Network namespaces in which a test starts programs, while the test itself stays outside."""

import tempfile
from pathlib import Path

from .isolation import namespace
from .process import Process, program


class Host(Process):
    """A network namespace that lasts for the `with` block. `wrapper` runs a command in it."""

    def __init__(self, folder, setup="true"):
        unshare = namespace(f"{program('ip')} link set lo up\n{setup}", "--net")
        super().__init__([*unshare, "sh", "-c", "echo ready; exec sleep infinity"], new_log(folder, "host"))
        self.wait_until(lambda: "ready" in self.log)
        self.wrapper = [program("nsenter"), f"--target={self.pid}", "--user", "--preserve-credentials", "--net"]


def new_log(folder, name):
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=folder)) / "log"
