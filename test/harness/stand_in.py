"""A sample installation on a real node, taken through install, renewal and rollout while it is called."""

import concurrent.futures
import contextlib
import dataclasses
import math
import ssl
import threading
import time

from .admissions import admit
from .inject import find, load, sample_text
from .kube import encode
from .node import is_ready
from .pki import Authority
from .pod_recorder import container_statuses
from .waiting import wait_until

STAND_IN_IMAGE = "localhost/stand-in:test"
CALL_PERIOD = 0.1
SECRET_DELAY = 10
# Longer than the kubelet takes to update a mount, and than cert-controller's pauses after that.
PHASE_PATIENCE = 240
# A phase ends when that many calls in a row have been admitted.
SETTLED_CALLS = 30


@dataclasses.dataclass
class Phase:
    seconds: float  # Infinite if it never got there.
    failed: int
    restarts: int


class PacedCalls:
    """Starts a call each period however long the others take, so that an outage counts in full."""

    def __init__(self, node, namespace):
        self.node, self.namespace, self.calls = node, namespace, []
        self._ended, self._own = threading.Event(), threading.local()
        self._stack = contextlib.ExitStack()
        self._pacer = threading.Thread(target=self._pace, daemon=True)

    def __enter__(self):
        self._pacer.start()
        return self

    def __exit__(self, *error):
        self._ended.set()
        self._pacer.join()
        self._stack.close()

    def since(self, first):
        """The admissions that have ended, from call number `first` on."""
        return [call.result() for call in self.calls[first:] if call.done()]

    def wait_settled(self):
        first = len(self.calls)
        wait_until(lambda: len(last := self.since(first)[-SETTLED_CALLS:]) == SETTLED_CALLS
                   and all(each.pod for each in last), lambda: self.since(first)[-1:], PHASE_PATIENCE)

    def _pace(self):
        with concurrent.futures.ThreadPoolExecutor(200) as pool:
            while not self._ended.wait(CALL_PERIOD - time.monotonic() % CALL_PERIOD):
                self.calls.append(pool.submit(self._call))

    def _call(self):
        # The API server closes a connection that has been idle for 90 s.
        if time.monotonic() - getattr(self._own, "last_used", -math.inf) > 30:
            self._own.connection = self._stack.enter_context(self.node.connect_api())
        self._own.last_used = time.monotonic()
        return admit(self.node, self.namespace, self._own.connection)


class StandIn:
    """`edits` are pairs of a text in the shape's manifest and its replacement."""

    _unverified = ssl._create_unverified_context()

    def __init__(self, node, recorder, shape, name, edits=()):
        self.node, self.recorder, self.shape, self.name = node, recorder, shape, name
        self.host, self.core = f"{name}.{name}.svc", f"/api/v1/namespaces/{name}"
        text = sample_text(shape, name)
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        self.objects = load(text)
        self.ca = Authority("another issuer")
        if shape == "late-secret":
            [entry] = find(self.objects, "ValidatingWebhookConfiguration")["webhooks"]
            entry["clientConfig"]["caBundle"] = encode(self.ca.pem)
        node.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{name}-users"}}])
        self.calls = PacedCalls(node, f"{name}-users")

    def install(self, objects, patience=PHASE_PATIENCE):
        """Its seconds are those to the first admission."""
        def act():
            self.node.apply(list(objects))
            if self.shape == "late-secret":
                time.sleep(SECRET_DELAY)  # The delay is what is being tried.
                self.write_secret()
        return self._phase(act, self._first_admission(), patience)

    def renew(self):
        """Renews under the same CA. Its seconds are those until the Service presents the new certificate."""
        def act():
            if self.shape == "late-secret":
                return self.write_secret()
            with self._connect() as connection:
                assert connection.call("POST", "/renew", b"", host=self.host).status == 200
        old = self._served()
        return self._phase(act, lambda: self._served() != old and time.time())

    def roll_out(self):
        """Its seconds are those to the first admission by the new pod."""
        old = self.pod_names()
        return self._phase(self._restart, self._first_admission(old),
                           ended=lambda: not old & self.pod_names())

    def outage_in_rollout(self):
        """The seconds until the new pod is ready and the Service takes new connections again."""
        def is_back():
            with contextlib.suppress(OSError):
                new = [pod for pod in self.pods() if pod["metadata"]["name"] not in old]
                return any(map(is_ready, new)) and self._served()

        old, start = self.pod_names(), time.time()
        self._restart()
        wait_until(is_back, timeout=PHASE_PATIENCE)
        return time.time() - start

    def new_secret_data(self):
        files = {**self.ca.issue(names=[self.host]).files(), "ca.crt": self.ca.pem}
        return {key: encode(value) for key, value in files.items()}

    def write_secret(self):
        secret = {"metadata": {"name": f"{self.name}-cert"}, "data": self.new_secret_data()}
        if self.node.request("PUT", f"{self.core}/secrets/{self.name}-cert", secret).status != 200:
            self.node.must("POST", f"{self.core}/secrets", secret)

    def pods(self):
        return self.node.get(f"{self.core}/pods")["items"]

    def pod_names(self):
        return {pod["metadata"]["name"] for pod in self.pods()}

    def restarts(self):
        return sum(status["restartCount"] for pod in list(self.recorder.pods.values())
                   if pod["metadata"]["namespace"] == self.name for status in container_statuses(pod))

    def _first_admission(self, old_pods=()):
        first = len(self.calls.calls)
        return lambda: min((each.started + each.seconds for each in self.calls.since(first)
                            if each.pod and each.pod not in old_pods), default=None)

    def _phase(self, act, reached_at, patience=PHASE_PATIENCE, ended=lambda: True):
        start, first, restarts = time.time(), len(self.calls.calls), self.restarts()
        act()
        while not (moment := reached_at()) and time.time() < start + patience:
            time.sleep(CALL_PERIOD)
        if moment:
            while not ended() and time.time() < start + patience:
                time.sleep(5 * CALL_PERIOD)
            self.calls.wait_settled()
        failed = [each for call in self.calls.calls[first:] if (each := call.result()).error]
        for error in {each.error[-200:] for each in failed}:
            print(f"{self.name}: {error}")
        return Phase((moment or math.inf) - start, len(failed), self.restarts() - restarts)

    def _restart(self):
        self.node.kubectl(f"--namespace={self.name}", "rollout", "restart", f"deployment/{self.name}")

    def _connect(self):
        address = self.node.get(f"{self.core}/services/{self.name}")["spec"]["clusterIP"]
        return self.node.connect(address, 443, self._unverified, self.host)

    def _served(self):
        with self._connect() as connection:
            return connection.socket.getpeercert(binary_form=True)
