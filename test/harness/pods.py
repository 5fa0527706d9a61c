"""The shipped manifests with no kubelet: rendered, applied to an API server, or played on loopback."""

import contextlib
import subprocess
from pathlib import Path

import yaml

from . import wire
from .backend import Backend
from .files import CertFolder
from .ports import free_port, refuses
from .process import program
from .proxy import BINARY, Proxy

MANIFESTS = Path(__file__).parents[2] / "packaging/kubernetes"


def render(folder):
    text = subprocess.check_output([program("kubectl"), "kustomize", MANIFESTS / folder], text=True)
    return list(yaml.safe_load_all(text))


def only(objects, kind):
    [found] = [each for each in objects if each["kind"] == kind]
    return found


def kubectl(kube, *words, objects):
    return subprocess.run(
        [program("kubectl"), "--kubeconfig=/dev/null", f"--cache-dir={kube.folder}/kubectl",
         f"--server={kube.url}", f"--token={kube.admin_token}", "--warnings-as-errors",
         f"--certificate-authority={kube.ca.save(kube.folder / 'kubectl-ca.crt')}", *words, "-f", "-"],
        input=yaml.safe_dump_all(objects), capture_output=True, text=True)


@contextlib.contextmanager
def installed(kube, objects):
    """Namespaces stay afterwards, since no controller is there to empty them."""
    try:
        result = kubectl(kube, "apply", "--validate=strict", objects=objects)
        assert (result.returncode, result.stderr) == (0, "")
        yield
    finally:
        kubectl(kube, "delete", "--wait=false", objects=[o for o in objects if o["kind"] != "Namespace"])


class Pod(contextlib.ExitStack):
    """Runs a Deployment whose one container is hookgate, with its own arguments, settings and probes.

    Only what a pod has to itself is moved: mounts go below `folder`, and ports to free ones on loopback.
    `backends` are the URLs in the settings; each gets a Backend, not yet started.
    """

    def __init__(self, objects, folder, ca, backends):
        super().__init__()
        self.spec = only(objects, "Deployment")["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.backends = [self.enter_context(Backend()) for _ in backends]
        self.ports = {7443: free_port(), 7080: free_port()}
        self._moves = {url: backend.url for url, backend in zip(backends, self.backends)}
        self.secrets = self._mount(only(objects, "ConfigMap"), folder)
        command = [BINARY, *map(self._moved, self.container["args"]),
                   f"--listen=127.0.0.1:{self.ports[7443]}", f"--probe-listen=127.0.0.1:{self.ports[7080]}"]
        self.proxy = self.enter_context(Proxy(command, folder / "log", ca, *self.ports.values()))

    def passes(self, probe):
        tcp, http = map(self.container[probe].get, ["tcpSocket", "httpGet"])
        if tcp:
            return not refuses(self.ports[tcp["port"]])
        with contextlib.suppress(OSError, EOFError), wire.connect(self.ports[http["port"]]) as connection:
            return connection.call("GET", http["path"], host="localhost").status == 200
        return False

    def _mount(self, config_map, folder):
        mounts = {mount["name"]: mount["mountPath"] for mount in self.container["volumeMounts"]}
        self._moves.update({path: f"{folder}{path}" for path in mounts.values()})
        secrets = {}
        for volume in self.spec["volumes"]:
            files = CertFolder(Path(self._moves[mounts[volume["name"]]]))
            if "secret" in volume:
                assert volume["secret"]["optional"], "the kubelet would start nothing without the Secret"
                secrets[volume["secret"]["secretName"]] = files
                files.swap_symlink({})
            else:
                assert volume["configMap"]["name"] == config_map["metadata"]["name"]
                data = config_map["data"]
                files.swap_symlink({name: self._moved(data[name]).encode() for name in data})
        return secrets

    def _moved(self, text):
        for old, new in self._moves.items():
            text = text.replace(old, new)
        return text
