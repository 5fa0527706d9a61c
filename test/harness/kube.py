"""A real kube-apiserver and etcd on loopback, with RBAC and service accounts."""

import base64
import contextlib
import itertools
import json
import secrets

from . import wire
from .backend import ADMITTED
from .files import CertFolder
from .load import Load
from .pki import Authority, new_key
from .ports import free_port
from .process import Process, program
from .waiting import wait_until

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
DEFAULT = "/api/v1/namespaces/default"


class Kube(contextlib.ExitStack):
    """The Service `hook` in `default` leads to loopback, so `hook.default.svc` reaches any local port.

    With `admission_client`, a webhook that asks for a certificate gets `client_identity`, from `client_ca`.
    """

    def __init__(self, folder, admission_client=False):
        super().__init__()
        self.folder = folder
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = Authority("cluster root")
        self.admin_token = secrets.token_hex()
        self.server = None
        self._serials = itertools.count()
        self._flags = [*self._write_credentials(), *(self._write_client() if admission_client else [])]

    def start(self):
        """Returns once it is ready. After `kill`, it comes back with the same address and objects."""
        first = self.server is None
        if first:
            self._flags.append(f"--etcd-servers={self._start_etcd()}")
        self.server = self.enter_context(Process([
            program("kube-apiserver"), *self._flags, f"--secure-port={self.port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
            "--enable-priority-and-fairness=false", "--profiling=false",
        ], self.folder / "kube-apiserver.log", env={"GOGC": "400"}))
        self.server.wait_until(self._is_ready, timeout=120)
        if first:
            self.create(f"{DEFAULT}/services", {
                "metadata": {"name": "hook"}, "spec": {"type": "ExternalName", "externalName": "localhost"}})
        return self

    def kill(self):
        self.server.kill()

    def connect(self):
        return wire.connect(self.port, self.ca.trust, name="localhost")

    def request(self, method, path, body=None, token=None, connection=None):
        """As the administrator unless `token` is given. A PATCH is a JSON patch if a list, else a merge."""
        patch = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        fields = {"Authorization": f"Bearer {token or self.admin_token}",
                  "Content-Type": "application/" + (patch if method == "PATCH" else "json")}
        data = b"" if body is None else json.dumps(body).encode()
        with contextlib.nullcontext(connection) if connection else self.connect() as connection:
            return connection.call(method, path, data, fields, host="localhost")

    def must(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status in (200, 201, 202), answer.text
        return answer.json()

    def create(self, collection, body):
        return self.must("POST", collection, body)

    def unique(self, stem):
        return f"{stem}-{next(self._serials)}"

    def service_account(self, folder, rules=()):
        """Makes an account, fills `folder` as the kubelet would, and returns the account's name."""
        name = self.unique("account")
        self.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": name}})
        CertFolder(folder).swap_symlink(
            {"token": self.token(name).encode(), "ca.crt": self.ca.pem, "namespace": b"default"})
        if rules:
            self.grant(name, rules)
        return name

    def token(self, account):
        return self.create(f"{DEFAULT}/serviceaccounts/{account}/token", {"spec": {}})["status"]["token"]

    def grant(self, account, rules):
        """The role and its binding take the account's name."""
        self.create(f"{RBAC}/clusterroles", {"metadata": {"name": account}, "rules": list(rules)})
        self.create(f"{RBAC}/clusterrolebindings", {
            "metadata": {"name": account}, "roleRef": {"kind": "ClusterRole", "name": account},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "default"}]})

    def _is_ready(self):
        with contextlib.suppress(OSError, EOFError):
            return self.request("GET", "/readyz").status == self.request("GET", DEFAULT).status == 200

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.enter_context(Process([
            program("etcd"), f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync",
            f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}", "--heartbeat-interval=20", "--election-timeout=100",
        ], self.folder / "etcd.log"))
        return clients

    def _write_credentials(self):
        CertFolder(self.folder).rename({
            **self.ca.issue().files(),
            "accounts.key": self.ca.issue(key=new_key("rsa")).key_pem,
            "tokens.csv": f"{self.admin_token},admin,admin,system:masters\n"})
        return [f"--tls-cert-file={self.folder}/tls.crt", f"--tls-private-key-file={self.folder}/tls.key",
                f"--token-auth-file={self.folder}/tokens.csv", f"--service-account-issuer={self.url}",
                f"--service-account-key-file={self.folder}/accounts.key",
                f"--service-account-signing-key-file={self.folder}/accounts.key"]

    def _write_client(self):
        self.client_ca = Authority("admission clients")
        self.client_identity = self.client_ca.issue(names=(), common_name="kube-apiserver")
        user = {"client-certificate-data": encode(self.client_identity.pem),
                "client-key-data": encode(self.client_identity.key_pem)}
        version = {"apiVersion": "apiserver.config.k8s.io/v1"}
        plugin = {**version, "kind": "WebhookAdmissionConfiguration",
                  "kubeConfigFile": f"{self.folder}/webhooks.json"}
        plugins = [{"name": f"{kind}AdmissionWebhook", "configuration": plugin}
                   for kind in ("Validating", "Mutating")]
        CertFolder(self.folder).rename({
            "webhooks.json": json.dumps(
                {"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]}),
            "admission.json": json.dumps({**version, "kind": "AdmissionConfiguration", "plugins": plugins})})
        return [f"--admission-control-config-file={self.folder}/admission.json"]


class Webhook:
    """A webhook with `failurePolicy: Fail`, asked only about the ConfigMaps that `submit` sends.

    It refers to the Service, which means HTTP/1.1, or with `by_url` to loopback, which means HTTP/2.
    It is in force within the `with` block.
    """

    def __init__(self, kube, port, bundle, kind="validating", path="/validate", by_url=False):
        self.kube, self.name = kube, kube.unique("hook")
        self.reference = f"{kind}/{self.name}"
        self._collection = f"{ADMISSION}/{kind}webhookconfigurations"
        self.path = f"{self._collection}/{self.name}"
        service = {"name": "hook", "namespace": "default", "port": port, "path": path}
        target = {"url": f"https://127.0.0.1:{port}{path}"} if by_url else {"service": service}
        self.object = {"metadata": {"name": self.name}, "webhooks": [{
            "name": f"{self.name}.example.com", "clientConfig": {**target, "caBundle": encode(bundle)},
            "failurePolicy": "Fail", "sideEffects": "None", "timeoutSeconds": 25,
            "admissionReviewVersions": ["v1"], "objectSelector": {"matchLabels": {"hook": self.name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
                       "operations": ["CREATE"]}]}]}

    def __enter__(self):
        self.kube.create(self._collection, self.object)
        wait_until(lambda: self.admitted(answer := self.submit()) or "failed calling webhook" in answer.text)
        return self

    def __exit__(self, *error):
        self.kube.request("DELETE", self.path)

    def set_bundle(self, bundle):
        """Any change to the bytes also makes the API server dial afresh."""
        change = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": encode(bundle)}
        self.kube.must("PATCH", self.path, [change])

    def bundle(self):
        config = self.kube.must("GET", self.path)["webhooks"][0]["clientConfig"]
        return base64.b64decode(config.get("caBundle", ""))

    def wait_admitted(self):
        """The API server takes a moment to learn of its own objects."""
        wait_until(lambda: self.admitted(self.submit()), lambda: self.submit().text)

    def submit(self, connection=None, name=b"sample"):
        body = {"metadata": {"name": name.decode(), "labels": {"hook": self.name}}}
        return self.kube.request("POST", f"{DEFAULT}/configmaps?dryRun=All", body, connection=connection)

    @staticmethod
    def admitted(answer, name=None):
        """Whether the test backend was asked, and allowed it."""
        return answer.status == 201 and ADMITTED in (answer.get("Warning") or "")

    def load(self, **options):
        return Load(self.kube.connect, send=self.submit, accept=self.admitted, **{"pause": 0.01, **options})


class Secret:
    """A Secret in `default`, which does not exist until something writes it."""

    def __init__(self, kube):
        self.kube, self.name = kube, kube.unique("tls")
        self.reference = f"secret/{self.name}"
        self.path = f"{DEFAULT}/secrets/{self.name}"

    def write(self, files, manager="tests", kind="Opaque", **metadata):
        """Replaces the whole of it."""
        body = {"metadata": {"name": self.name, **metadata}, "type": kind,
                "data": {name: encode(data) for name, data in files.items()}}
        if self.kube.request("PUT", f"{self.path}?fieldManager={manager}", body).status != 200:
            self.kube.create(f"{DEFAULT}/secrets?fieldManager={manager}", body)

    def read(self):
        data = self.kube.request("GET", self.path).json().get("data", {})
        return {name: base64.b64decode(text or "") for name, text in data.items()}

    def annotate(self, name, value):
        self.kube.must("PATCH", self.path, {"metadata": {"annotations": {name: value}}})


def rule(reference, *verbs):
    """Allows a get, a watch and `verbs` on one object, such as validating/NAME or secret/NAME."""
    kind, name = reference.split("/")
    others = {"secret": ("", "secrets"), "crd": ("apiextensions.k8s.io", "customresourcedefinitions")}
    group, resource = others.get(kind, ("admissionregistration.k8s.io", f"{kind}webhookconfigurations"))
    return {"apiGroups": [group], "resources": [resource], "resourceNames": [name],
            "verbs": ["get", "watch", *verbs]}


def encode(data):
    return base64.b64encode(data).decode()
