"""Admissions through a node's API server, to the webhook in ../node/webhook. None is retried."""

import dataclasses
import re
import threading
import time

from .node import POD_PATIENCE
from .waiting import wait_until

# The API server keeps 25 idle connections to a webhook, so a larger burst makes it verify a certificate.
BURST_CALLS, BURST_DELAY, BURST_PERIOD = 30, "100ms", 0.5


@dataclasses.dataclass
class Admission:
    started: float  # As time.time() gives it, to compare with the logs.
    seconds: float
    pod: str = None  # The one that allowed it.
    error: str = None


def admit(node, namespace, connection=None, delay=None):
    """Creates a ConfigMap as a dry run. The webhook answers after `delay`. Not asking it is an error."""
    body = {"metadata": {"name": "sample"}, "data": {"delay": delay} if delay else {}}
    started, start = time.time(), time.monotonic()
    answer = node.request("POST", f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All", body, connection)
    seconds = time.monotonic() - start
    if answer.status != 201:
        return Admission(started, seconds, error=answer.text)
    found = re.search(r"admitted by ([\w.-]+)", answer.get("Warning") or "")
    return Admission(started, seconds, found and found[1], None if found else "no webhook was asked")


def wait_admitted(node, namespace):
    with node.connect_api() as connection:
        wait_until(lambda: admit(node, namespace, connection).pod, lambda: admit(node, namespace).error,
                   POD_PATIENCE)


class AdmissionLoad:
    """Within the `with` block, each of `callers` asks for an admission, pauses, and asks again.

    Steady calls share a few connections from the API server, which outlive any change of certificate.
    With `bursts`, it must also open new ones twice a second.
    """

    def __init__(self, node, namespace, callers=4, pause=0.02, bursts=False):
        self.node, self.namespace, self.admissions = node, namespace, []
        self._ended = threading.Event()
        steady = (lambda: pause, None)
        in_step = (lambda: BURST_PERIOD - time.monotonic() % BURST_PERIOD, BURST_DELAY)
        self._threads = [threading.Thread(target=self._keep_calling, args=habit, daemon=True)
                         for habit in [steady] * callers + [in_step] * (BURST_CALLS if bursts else 0)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.advance()
        return self

    def __exit__(self, *error):
        self._ended.set()
        for thread in self._threads:
            thread.join()

    @property
    def failures(self):
        return [each for each in self.admissions if each.error]

    @property
    def milliseconds(self):
        return [each.seconds * 1000 for each in self.admissions]

    @property
    def outage(self):
        """The seconds from the start of the first failed admission to the end of the last."""
        moments = [each.started + offset for each in self.failures for offset in (0, each.seconds)]
        return max(moments) - min(moments) if moments else 0

    @property
    def pods(self):
        return {each.pod for each in self.admissions if each.pod}

    def advance(self, calls=100):
        """Waits until that many more calls have ended."""
        goal = len(self.admissions) + calls
        wait_until(lambda: len(self.admissions) >= goal, lambda: f"stalled after {self.admissions[-3:]}")

    def _keep_calling(self, pause, delay):
        with self.node.connect_api() as connection:
            while not self._ended.wait(pause()):
                self.admissions.append(admit(self.node, self.namespace, connection, delay))
