"""The example Deployment, replaced pod by pod in the kubelet's order, while a real API server calls it."""

import concurrent.futures
import contextlib
import itertools
import signal
import time

from .files import CertFolder
from .kube import Webhook, encode
from .load import Load
from .pods import Balancer, Pod, installed, only, render
from .waiting import wait_until

# What docs/sidecar.md asks of the webhook's preStop hook beside an ordinary sidecar.
ORDINARY_PRE_STOP = 10


class Rollout(contextlib.ExitStack):
    def __init__(self, kube, ca, folder, native=True):
        super().__init__()
        self.kube, self.ca, self.folder, self.native = kube, ca, folder, native
        self.objects = render("example")
        self.namespace = only(self.objects, "Namespace")["metadata"]["name"]
        self.slowest = 0.0
        self._serials = itertools.count()

    def install(self):
        """Also does cert-manager's part, and points the Service at the balancer."""
        self.balancer = self.enter_context(Balancer())
        [self.webhook] = only(self.objects, "ValidatingWebhookConfiguration")["webhooks"]
        self.webhook["clientConfig"]["caBundle"] = encode(self.ca.pem)
        self.webhook["clientConfig"]["service"]["port"] = self.balancer.port
        only(self.objects, "Service")["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        guarded = {"name": "guarded", "labels": self.webhook["namespaceSelector"]["matchLabels"]}
        self.enter_context(installed(
            self.kube, [{"apiVersion": "v1", "kind": "Namespace", "metadata": guarded}, *self.objects]))

        account = only(self.objects, "Deployment")["spec"]["template"]["spec"]["serviceAccountName"]
        answer = self.kube.create(
            f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token", {"spec": {}})
        CertFolder(self.folder / "account").swap_symlink(
            {"token": answer["status"]["token"].encode(), "ca.crt": self.kube.ca.pem})
        return self

    def start_pod(self):
        pod = self.enter_context(Pod(
            self.objects, self.folder / f"pod-{next(self._serials)}", self.ca, ["http://127.0.0.1:8080"],
            [f"--kube-api={self.kube.url}", f"--kube-credentials={self.folder / 'account'}"]))
        self.balancer.pods.append(pod)
        pod.proxy.wait_until(lambda: pod.passes("startupProbe"))
        assert pod.passes("livenessProbe") and not pod.passes("readinessProbe")
        [leaf] = [each["spec"] for each in self.objects if "dnsNames" in each.get("spec", {})]
        pod.secrets[leaf["secretName"]].swap_symlink(self.ca.issue(names=leaf["dnsNames"]))
        pod.backends[0].start(routes=[self.webhook["clientConfig"]["service"]["path"]])
        self.balancer.wait_endpoint(pod)
        return pod

    def stop_pod(self, pod):
        pod.terminating = True
        if self.native:
            time.sleep(pod.spec["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"])
            pod.backends[0].stop_gracefully()
            pod.proxy.signal(signal.SIGTERM)
        else:
            pod.proxy.signal(signal.SIGTERM)
            time.sleep(ORDINARY_PRE_STOP)
            pod.backends[0].stop_gracefully()
        assert pod.proxy.wait_exit() == 0

    def submit(self, connection=None, name=b"sample"):
        start = time.monotonic()
        answer = self.kube.request("POST", "/api/v1/namespaces/guarded/configmaps?dryRun=All",
                                   {"metadata": {"name": name.decode()}}, connection=connection)
        self.slowest = max(self.slowest, time.monotonic() - start)
        return answer

    def play(self, rounds):
        """Replaces every replica that many times. Returns the load, and every pod that there was."""
        replicas = only(self.objects, "Deployment")["spec"]["replicas"]
        pods = [self.start_pod() for _ in range(replicas)]
        wait_until(lambda: Webhook.admitted(self.submit()), lambda: self.submit().text)
        with Load(self.kube.connect, send=self.submit, accept=Webhook.admitted, pause=0.01) as load:
            for _ in range(rounds):
                # As with maxSurge 1, an old pod stops once a new one is ready, and is not waited for.
                with concurrent.futures.ThreadPoolExecutor(replicas) as kubelet:
                    stops = []
                    for old in pods[-replicas:]:
                        pods.append(self.start_pod())
                        stops.append(kubelet.submit(self.stop_pod, old))
                    for stop in stops:
                        stop.result()
                load.advance()
        return load, pods
