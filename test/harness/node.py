"""A real cluster of one node, in a sandbox: containerd, kubelet, kube-proxy and the control plane."""

import contextlib
import json
import re
import secrets
import shutil
from pathlib import Path

import yaml

from .files import CertFolder
from .images import image_of
from .pki import Authority, new_key
from .process import program
from .sandbox import SCRIPTS, Sandbox
from .wire import request

# These agree with ../node/init and ../node/config.
NODE_ADDRESS, API_PORT = "198.18.0.1", 6443
SERVICE_RANGE, API_SERVICE_ADDRESS = "198.18.1.0/24", "198.18.1.1"
# Starting and stopping pods takes much longer than anything that hookgate does.
POD_PATIENCE = 90


class Node(Sandbox):
    """Each daemon's log is in `folder`. There is no cluster DNS, and no registry: load each image first."""

    def __init__(self, folder):
        super().__init__(folder)
        self.ca = Authority("cluster root")
        self._token = secrets.token_hex()

    def start(self):
        """Returns once the node can run pods."""
        self._write_files()
        containerd = self.spawn("containerd", "--config=containerd.toml")
        self.spawn("etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync")
        self.start_api_server()
        control = ["--kubeconfig=kubeconfig.yaml", "--leader-elect=false", "--secure-port=0"]
        self.spawn("kube-controller-manager", *control, "--root-ca-file=ca.crt",
                   "--flex-volume-plugin-dir=/var/lib/volume-plugins")
        self.spawn("kube-scheduler", *control)
        containerd.wait_until(lambda: "successfully booted" in containerd.log)
        self.load_image(image_of("pause", Path(program("catatonit")), "-P"), "localhost/pause:test")
        kubelet = self.spawn("kubelet", "--config=kubelet.yaml", "--kubeconfig=kubeconfig.yaml",
                             f"--node-ip={NODE_ADDRESS}")
        # `kubectl logs` and `kubectl exec` reach the kubelet under the API server's own certificate.
        self.kubectl("create", "clusterrolebinding", "api-server", "--user=api-server",
                     "--clusterrole=system:kubelet-api-admin")
        kubelet.wait_until(self._takes_pods, timeout=POD_PATIENCE)
        proxy = self.spawn("kube-proxy", "--config=kube-proxy.yaml")
        proxy.wait_until(lambda: API_SERVICE_ADDRESS in self.run("iptables-save", "-t", "nat"))
        return self

    def start_api_server(self):
        """After `api_server.kill()`, it comes back with the same objects."""
        self.api_server = self.spawn(
            "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={NODE_ADDRESS}",
            f"--secure-port={API_PORT}", f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC", "--kubelet-preferred-address-types=InternalIP",
            "--kubelet-client-certificate=tls.crt", "--kubelet-client-key=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key")
        self.api_server.wait_until(self._api_is_ready, timeout=POD_PATIENCE)

    def load_image(self, archive, name):
        """Takes the bytes of an archive. Do not tag `name` as `latest`, or the kubelet would pull it."""
        images = ["ctr", "--namespace=k8s.io", "images"]
        found = re.search(r"unpacking (\S+)", self.run(*images, "import", "-", stdin=archive))[1]
        self.run(*images, "tag", "--force", found, name)

    def kubectl(self, *words, objects=None):
        """The output of a command, which must succeed. It gets `objects` as its file."""
        if objects is None:
            return self.run("kubectl", *words, timeout=POD_PATIENCE)
        text = yaml.safe_dump_all(objects).encode()
        return self.run("kubectl", *words, "--filename=-", stdin=text, timeout=POD_PATIENCE)

    def apply(self, objects):
        self.kubectl("apply", "--warnings-as-errors", objects=objects)

    def connect_api(self):
        return self.connect(NODE_ADDRESS, API_PORT, self.ca.trust)

    def request(self, method, path, body=None, connection=None):
        """As the administrator. A PATCH is a JSON patch if a list, else a merge."""
        patch = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        fields = {"Authorization": f"Bearer {self._token}",
                  "Content-Type": "application/" + (patch if method == "PATCH" else "json")}
        data = b"" if body is None else json.dumps(body).encode()
        with contextlib.nullcontext(connection) if connection else self.connect_api() as connection:
            return connection.call(method, path, data, fields, host=NODE_ADDRESS)

    def must(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status in (200, 201, 202), answer.text
        return answer.json()

    def get(self, path):
        return self.must("GET", path)

    def watch(self, path):
        """Returns a connection that watches a collection, and an iterator over its events."""
        def events():
            pending = b""
            for chunk in iter(connection.read_chunk, b""):
                *lines, pending = (pending + chunk).split(b"\n")
                yield from map(json.loads, lines)

        connection = self.connect_api()
        fields = {"Authorization": f"Bearer {self._token}"}
        connection.send(request("GET", f"{path}?watch=true", fields=fields, host=NODE_ADDRESS))
        if (head := connection.read_head()).status != 200:
            connection.close()
            raise ConnectionError(f"watching {path}: {head.line}")
        connection.socket.settimeout(None)
        return connection, events()

    def _api_is_ready(self):
        with contextlib.suppress(OSError, EOFError):
            return self.request("GET", "/readyz").status == 200

    def _takes_pods(self):
        nodes = self.get("/api/v1/nodes")["items"]
        has_account = self.request("GET", "/api/v1/namespaces/default/serviceaccounts/default").status == 200
        return has_account and nodes and is_ready(nodes[0]) and not nodes[0]["spec"].get("taints")

    def _write_files(self):
        shutil.copytree(SCRIPTS / "config", self.folder, dirs_exist_ok=True)
        (self.folder / "cni-plugins").symlink_to(Path(program("host-local")).parent)
        CertFolder(self.folder).rename({
            **self.ca.issue(names=[NODE_ADDRESS, API_SERVICE_ADDRESS], common_name="api-server").files(),
            "ca.crt": self.ca.pem, "accounts.key": self.ca.issue(key=new_key("rsa")).key_pem,
            "token": self._token, "tokens.csv": f"{self._token},admin,admin,system:masters\n"})


def is_ready(thing):
    """Whether a pod or a node has the condition Ready."""
    conditions = thing["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
