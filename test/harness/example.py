"""The shipped example, adapted as a user would adapt it, and installed on a real node."""

import base64
import contextlib
import json
import shutil
import ssl
import time

import yaml

from .admissions import AdmissionLoad, wait_admitted
from .kube import ADMISSION, encode
from .node import POD_PATIENCE, is_ready
from .pod_recorder import container_cgroups, container_id, container_statuses
from .pods import MANIFESTS, only
from .waiting import wait_until

HOOKGATE_IMAGE, WEBHOOK_IMAGE = "localhost/hookgate:test", "localhost/webhook:test"
NAME = NAMESPACE = "my-webhook"
HOST = f"{NAME}.{NAMESPACE}.svc"
# The namespace whose ConfigMaps the webhook is asked about.
GUARDED = "guarded"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
SECRET = f"{CORE}/secrets/hookgate-tls"
CONFIGURATION = f"{ADMISSION}/validatingwebhookconfigurations/{NAME}"
TLS_PORT, PROBE_PORT = 7443, 7080


class Example:
    """A copy of the manifests in `folder`, for a node that has both images. Edit it, and then `install`."""

    def __init__(self, node, folder):
        self.node, self.kind = node, "Deployment"
        self.folder = shutil.copytree(MANIFESTS, folder) / "example"
        with self.edit("kustomization.yaml", "Kustomization") as kustomization:
            for image, name in zip(kustomization["images"], [HOOKGATE_IMAGE, WEBHOOK_IMAGE]):
                image["newName"], image["newTag"] = name.split(":")
        node.apply([{"apiVersion": "v1", "kind": "Namespace",
                     "metadata": {"name": GUARDED, "labels": {NAME: "enabled"}}}])

    # Before it is installed.

    @contextlib.contextmanager
    def edit(self, file, kind):
        """Gives the file's object of that kind, and saves what was done to it."""
        objects = list(yaml.safe_load_all((self.folder / file).read_text()))
        yield only(objects, kind)
        (self.folder / file).write_text(yaml.safe_dump_all(objects))

    @contextlib.contextmanager
    def edit_workload(self):
        with self.edit("deployment.yaml", self.kind) as workload:
            yield workload
        self.kind = workload["kind"]

    def set_replicas(self, count):
        with self.edit_workload() as workload:
            workload["spec"]["replicas"] = count

    def set_timeout(self, seconds):
        with self.edit("webhook.yaml", "ValidatingWebhookConfiguration") as configuration:
            configuration["webhooks"][0]["timeoutSeconds"] = seconds

    def configure(self, **options):
        """Sets keys in hookgate.toml. None removes one."""
        path = self.folder / "hookgate.toml"
        options = {name.replace("_", "-"): value for name, value in options.items()}
        kept = [line for line in path.read_text().splitlines() if line.split(" = ")[0] not in options]
        added = [f"{name} = {json.dumps(value)}" for name, value in options.items() if value is not None]
        path.write_text("\n".join([*kept, *added, ""]))

    def use_other_issuer(self, ca):
        """Turns off `issue` and the right to write. The certificate and the bundle come from `ca`."""
        self.configure(issue=None)
        with self.edit("kustomization.yaml", "Kustomization") as kustomization:
            kustomization["resources"].remove("issue-role.yaml")
        with self.edit("secret.yaml", "Secret") as secret:
            secret.update(type="kubernetes.io/tls", data=secret_data(ca.issue(names=[HOST])))
        with self.edit("webhook.yaml", "ValidatingWebhookConfiguration") as configuration:
            configuration["webhooks"][0]["clientConfig"]["caBundle"] = encode(ca.pem)

    def render(self):
        return list(yaml.safe_load_all(self.node.kubectl("kustomize", self.folder)))

    def apply(self):
        self.node.kubectl("apply", "--warnings-as-errors", "--kustomize", self.folder)

    def install(self):
        self.apply()
        self.wait_rolled_out()
        self.wait_admitted()

    # Once it runs.

    def kubectl(self, *words, **options):
        return self.node.kubectl(f"--namespace={NAMESPACE}", *words, **options)

    def wait_admitted(self):
        wait_admitted(self.node, GUARDED)

    def load(self, **options):
        return AdmissionLoad(self.node, GUARDED, **options)

    def start_rollout(self):
        self.kubectl("rollout", "restart", f"{self.kind}/{NAME}")

    def wait_rolled_out(self):
        """Returns once the new pods are ready and the old ones are gone."""
        self.kubectl("rollout", "status", f"{self.kind}/{NAME}")
        if old := [f"pod/{replica.name}" for replica in self.pods() if replica.terminating]:
            self.kubectl("wait", "--for=delete", f"--timeout={POD_PATIENCE}s", *old)

    def roll_out(self):
        self.start_rollout()
        self.wait_rolled_out()

    def wait_running(self, count):
        """Waits until that many pods have started all their containers, whether or not they are ready."""
        wait_until(lambda: sum(each.pod["status"]["phase"] == "Running" for each in self.pods()) == count,
                   timeout=POD_PATIENCE)

    def pods(self):
        return [Replica(self.node, pod) for pod in self.node.get(f"{CORE}/pods")["items"]]

    def replicas(self):
        """The pods that are ready, and not terminating."""
        return [replica for replica in self.pods() if replica.serving]

    def service_address(self):
        return self.node.get(f"{CORE}/services/{NAME}")["spec"]["clusterIP"]

    def secret(self):
        return {key: base64.b64decode(value) for key, value in self.node.get(SECRET).get("data", {}).items()}

    def bundle(self):
        [webhook] = self.node.get(CONFIGURATION)["webhooks"]
        return base64.b64decode(webhook["clientConfig"].get("caBundle", ""))

    def request_renewal(self, what):
        """`what` is "certificate" or "ca"."""
        self.kubectl("annotate", "secret", "hookgate-tls", f"hookgate/renew={what}")

    def wait_renewed(self, old):
        """Waits until the Secret's certificate is other than the PEM `old`, and each replica serves it."""
        def served():
            pem = self.secret().get("tls.crt")
            return pem and pem != old and {each.served() for each in self.replicas()} == {der(pem)} and pem
        return wait_until(served, timeout=POD_PATIENCE)

    def time_secret_change(self, identity, ports, timeout=POD_PATIENCE):
        """For each port, the seconds from sending the change until all replicas serve `identity`.

        Each is an upper bound: the ports and the replicas are asked in turn, with a handshake each time.
        """
        replicas, seconds = self.replicas(), []
        start = time.monotonic()
        self.node.must("PATCH", SECRET, {"data": secret_data(identity)})
        for port in ports:
            for replica in replicas:
                wait_until(lambda: replica.served(port) == der(identity.pem), timeout=timeout)
            seconds.append(time.monotonic() - start)
        return seconds


class Replica:
    """One pod, as it was when it was listed. It is reached at its own address, not through the Service."""

    _unverified = ssl._create_unverified_context()

    def __init__(self, node, pod):
        self.node, self.pod = node, pod
        self.name, self.address = pod["metadata"]["name"], pod["status"].get("podIP")
        self.terminating = "deletionTimestamp" in pod["metadata"]
        self.serving = is_ready(pod) and not self.terminating

    def served(self, port=TLS_PORT):
        """The DER of the certificate that a new caller gets."""
        with self.node.connect(self.address, port, self._unverified, HOST) as connection:
            return connection.socket.getpeercert(binary_form=True)

    def hookgate_pid(self):
        """As the host knows it."""
        [status] = [each for each in container_statuses(self.pod) if each["name"] == "hookgate"]
        cgroup = container_cgroups(self.node)[container_id(status)]
        [pid] = (cgroup / "cgroup.procs").read_text().split()
        return int(pid)

    def probe(self, path):
        with self.node.connect(self.address, PROBE_PORT) as connection:
            return connection.call("GET", path, host=self.address)

    def site(self):
        return self.probe("/status").json()["sites"][0]

    def metric(self, name):
        """The sum of the samples of `hookgate_NAME`."""
        lines = self.probe("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines
                   if line.startswith((f"hookgate_{name} ", f"hookgate_{name}{{")))


def secret_data(identity):
    return {name: encode(data) for name, data in identity.files().items()}


def der(pem):
    """Of the first certificate."""
    return certificates(pem)[0]


def certificates(pem):
    """The DER of each certificate."""
    return [base64.b64decode(block.partition(b"-----END")[0])
            for block in pem.split(b"-----BEGIN CERTIFICATE-----")[1:]]
