"""Callers at the far end of a delayed link, through hookgate and through nginx."""

import dataclasses
import math
import statistics

from harness.crowd import Crowd, CrowdBackend
from harness.link import SERVER_ADDRESS, DelayedLink
from harness.memory import MIB, memory_limit

from .groups import interleaved, ours, wanted
from .proxies import Place, Setup
from .report import Row, Table
from .rig import CORES

NEAR_NGINX = 1 / 1.2
LEVEL = 0.99  # The link sets the time, so equals differ by a few milliseconds.
# The callers must not fill their core. Without ML-KEM, each proxy also does the same key exchange.
CHEAP_CALLERS = ["env", "GODEBUG=tlsmlkem=0", "GOGC=800"]


@dataclasses.dataclass
class Callers:
    name: str
    title: str
    round_trip_ms: int
    options: dict  # For `Crowd.call`.
    required: float = NEAR_NGINX
    required_with_limit: float = NEAR_NGINX


CALLERS = [
    Callers("distant-burst", "1,000 callers at once", 300, {"calls": 1000}),
    Callers("distant-rate", "300 new connections a second", 200, {"calls": 1200, "calls_per_second": 300}),
    Callers("distant-slow", "300 senders at 8 kB/s", 200,
            {"calls": 300, "size": 24_000, "bytes_per_second": 8000}),
    Callers("distant-h1-upload", "One upload of 7 MiB, HTTP/1.1", 100, {"size": 7 * MIB}, LEVEL, None),
    Callers("distant-h2-upload", "One upload of 7 MiB, HTTP/2", 100, {"size": 7 * MIB, "streams": 1},
            LEVEL, None),
]


def distant(rig):
    """distant and slow callers over a delayed link, beside nginx (1 minute)"""
    chosen = [each for each in CALLERS if not rig.options.work or each.name in rig.options.work]
    crowd = Crowd(rig.new_folder(), rig.ca) if chosen else None
    rows = [row for callers in chosen if wanted(rig, callers.name) for row in _compare(rig, crowd, callers)]
    yield Table("distant", "Over a delayed link: median ms for a successful call, with its handshake", rows)


def _compare(rig, crowd, callers):
    """A row with memory free, and one with hookgate at 30Mi. nginx has no limit in either."""
    nginx = [each for each in rig.options.contenders if each.name == "nginx"]
    with rig.scene() as scene:
        link = scene.enter_context(DelayedLink(crowd, f"{callers.round_trip_ms}ms"))
        backend = scene.enter_context(CrowdBackend(crowd, link.server.wrapper))
        ports = {(each.name, limited): _start(rig, crowd, link, backend, each, limited)
                 for limited, contenders in [(False, ours(rig) + nginx), (True, ours(rig))]
                 for each in contenders}
        outcomes = interleaved(rig.options.rounds or 1, ports, lambda port: crowd.call(
            port, SERVER_ADDRESS, link.client.wrapper + CHEAP_CALLERS, timeout="1m", **callers.options))
        dropped = link.dropped_packets()

    title = f"{callers.title}, {callers.round_trip_ms} ms away"
    title += f" (packets that the link dropped: {dropped:,})" if dropped else ""
    free = {name: rounds for (name, limited), rounds in outcomes.items() if not limited}
    at_limit = free | {name: rounds for (name, limited), rounds in outcomes.items() if limited}
    yield _row(callers.name, title, free, callers.required)
    yield _row(f"{callers.name}-30mi", f"{title}, 30Mi", at_limit, callers.required_with_limit)


def _start(rig, crowd, link, backend, contender, limited):
    """Returns the port, once a call from the proxy's own host has gone through."""
    setup, network = Setup(), link.server.wrapper
    place = Place(rig.new_folder(), rig.write_pair(rig.identity(setup.key)), rig.ca_file, str(backend.port),
                  host=SERVER_ADDRESS)
    wrapper = network + (memory_limit() if limited else [])
    process = rig.spawn([*wrapper, *contender.command(setup, place)], CORES[-1:])
    process.wait_until(lambda: crowd.call(place.port, SERVER_ADDRESS, network).seconds)
    return place.port


def _row(name, title, outcomes, required):
    medians = {contender: [1000 * statistics.median(each.seconds or [math.inf]) for each in rounds]
               for contender, rounds in outcomes.items()}
    failed = {contender: sum(each.failed for each in rounds) for contender, rounds in outcomes.items()}
    return Row(name, title, medians, required, failed=failed)
