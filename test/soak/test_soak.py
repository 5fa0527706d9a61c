"""A long run of everything that happens to a proxy in service. test/soak/run starts it."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import ssl
import statistics
import threading
import time

from harness import wire
from harness.backend import BackendProcess
from harness.files import CertFolder
from harness.http2 import Http2
from harness.proxy import sanitized

SECONDS = 60 * int(os.environ.get("SOAK_MINUTES", 10))
PAUSE = 0.15
SIZES = [30] * 20 + [3_000] * 8 + [40_000, 200_000]
# The allocator keeps what the busiest moment needed, and a later moment may be a little busier.
SLACK_KIB = 256


class Callers:
    """Each call's body is unique, and the backend echoes it. No call is ever retried."""

    def __init__(self, proxy, ended):
        self.proxy, self.ended = proxy, ended
        self.outcomes = {}  # By the call's name: its protocol, and a status or what became of it.
        self._serials = itertools.count()

    def keep_calling(self, protocol, seed):
        chance = random.Random(seed)
        dial, act = {"HTTP/1.1": (self._dial_http1, self._act_http1),
                     "HTTP/2": (lambda: Http2(self.proxy), self._act_http2)}[protocol]
        while not self.ended.is_set():
            # The port closes during a long outage, and a kill can cut a reply. A hang is never excused.
            with contextlib.suppress(ConnectionError, EOFError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                with contextlib.closing(dial()) as connection:
                    while not self.ended.wait(PAUSE) and act(connection, chance) and chance.random() > 0.05:
                        pass
            time.sleep(PAUSE)

    def _dial_http1(self):
        return wire.connect(self.proxy.port, self.proxy.ca.trust)

    def _new_call(self, protocol, chance):
        name = b"call-%d" % next(self._serials)
        self.outcomes[name] = protocol, "cut"
        return name, (name + b" ") * (chance.choice(SIZES) // (len(name) + 1)) + b"end"

    def _verify(self, protocol, name, body, reply):
        if reply.status == 200:
            assert reply.body == body, f"{name} got {reply.body[:40]}"
        else:
            assert reply.status in (502, 503) and reply.body.startswith(b"hookgate: "), reply
        self.outcomes[name] = protocol, reply.status
        return not reply.closes

    def _act_http1(self, connection, chance):
        """Makes a call, or leaves during one. Returns whether the connection is fit for more."""
        name, body = self._new_call("HTTP/1.1", chance)
        request = wire.request(body=body)
        if chance.random() < 0.3:
            request = wire.request(body=None, fields=wire.CHUNKED) + wire.chunk(body) + wire.chunk(b"")
        if chance.random() > 0.1:
            return self._verify("HTTP/1.1", name, body, connection.send(request).read_reply())
        whole = chance.random() < 0.5
        self.outcomes[name] = "HTTP/1.1", "left" if whole else "left unfinished"
        connection.send(request if whole else request[:chance.randrange(1, len(request))])
        time.sleep(chance.random() * 0.02)
        chance.choice([connection.close, connection.reset])()
        return False

    def _act_http2(self, connection, chance):
        """Makes several calls at once. Cancels some of them, or leaves them all."""
        waiting = []
        for _ in range(chance.randint(1, 3)):
            name, body = self._new_call("HTTP/2", chance)
            stream = connection.begin(length=chance.choice([len(body), None])).send(body)
            if chance.random() > 0.1:
                waiting.append((name, body, stream.end()))
                continue
            whole = chance.random() < 0.5
            self.outcomes[name] = "HTTP/2", "left" if whole else "left unfinished"
            if whole:
                stream.end()
            if stream.reset_code is None and not stream.ended:
                stream.cancel()
        if chance.random() < 0.03:
            self.outcomes.update({name: ("HTTP/2", "left") for name, _, _ in waiting})
            connection.wire.reset()
            return False
        return all([self._verify("HTTP/2", name, body, stream.reply()) for name, body, stream in waiting])


def keep_rotating(proxy, certs, ended):
    for count, way in enumerate(itertools.cycle(CertFolder.WAYS)):
        if ended.wait(2):
            return count
        identity = proxy.ca.issue()
        if way == "swap_symlink":
            certs.remove()  # The other ways leave plain files where the links belong.
        getattr(certs, way)(identity)
        proxy.wait_until(lambda: served_fingerprint(proxy) == identity.fingerprint)


def served_fingerprint(proxy):
    return proxy.site()["certificate"]["served"]["fingerprint"]


def keep_killing(proxy, backend, ended):
    """The backend is back at once, or without its route at first, or only after the port has closed."""
    for count in itertools.count():
        if ended.wait(6):
            return count
        backend.kill()
        if count % 5 == 4:
            proxy.wait_until(proxy.refuses)
        backend.start(with_route=False)
        time.sleep(0.5 * (count % 2))
        backend.register_route()
        proxy.wait_ready()


def descriptors_at_rest(proxy):
    """The usual count, since checks and file reads come and go."""
    counts = []
    for _ in range(100):
        counts.append(proxy.descriptors())
        time.sleep(0.02)
    return statistics.mode(counts)


def fill_malloc_caches(proxy, certs):
    """The threads that load certificates each keep freed blocks, which would pass for a slow leak."""
    for _ in range(600):
        certs.swap_symlink(identity := proxy.ca.issue())
        proxy.wait_served(identity)


def test_soak(hookgate, certs, own, tmp_path):
    backend = own(BackendProcess(tmp_path, work_time=0.01)).start()
    proxy = hookgate.serve(backend=backend.url)
    fill_malloc_caches(proxy, certs)
    descriptors_before = descriptors_at_rest(proxy)
    ended = threading.Event()
    callers = Callers(proxy, ended)
    resident = []

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        tasks = [pool.submit(keep_rotating, proxy, certs, ended),
                 pool.submit(keep_killing, proxy, backend, ended),
                 *(pool.submit(callers.keep_calling, protocol, seed)
                   for seed, protocol in enumerate(["HTTP/1.1"] * 4 + ["HTTP/2"] * 2))]
        try:
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline and not any(task.done() for task in tasks):
                # Without mapped files, whose pages the kernel may take back and so hide a leak.
                resident.append(proxy.usage("RssAnon"))
                time.sleep(0.5)
        finally:
            ended.set()
    rotations, kills, *_ = [task.result() for task in tasks]

    for gauge in "connections", "held_calls", "buffered_bytes":
        proxy.wait_metric(gauge, 0)
    descriptors_after = descriptors_at_rest(proxy)
    tenth = len(resident) // 10
    tenths = [int(statistics.median(resident[step * tenth:][:tenth])) for step in range(10)]
    counts = collections.Counter(callers.outcomes.values())
    print(f"\n{SECONDS} s, {rotations} rotations, {kills} backend kills, {proxy.cpu_seconds()} s of CPU")
    for (protocol, outcome), count in sorted(counts.items(), key=str):
        print(f"{protocol:8} {outcome!s:16} {count:6}")
    print(f"sent again: {proxy.metric('resent_calls_total'):.0f}")
    print(f"descriptors: {descriptors_before} before, {descriptors_after} after")
    print(f"anonymous resident KiB, median of each tenth: {tenths}; most {max(resident)}")

    # A kill can cut the journal's last line, so names are taken from the ends of lines.
    arrivals = collections.Counter(line.split()[-2] for line in backend.bodies() if line.endswith(b" end"))
    assert [name for name, count in arrivals.items() if count > 1] == [], "sent twice"
    for name, (_, outcome) in callers.outcomes.items():
        if outcome in (200, 503, "left unfinished"):
            assert arrivals[name] == (outcome == 200), (name, outcome)
    for protocol in "HTTP/1.1", "HTTP/2":
        assert counts[protocol, 200] > 10 * (counts[protocol, 502] + counts[protocol, "cut"])
        assert counts[protocol, "left"] and counts[protocol, "left unfinished"]
    assert rotations and kills
    assert descriptors_after == descriptors_before
    assert sanitized() or tenths[-1] <= tenths[4] + SLACK_KIB
