"""What a run must have done for a clean reconciliation to mean anything."""

import itertools

PROTOCOLS = ("HTTP/1.1", "HTTP/2.0")
SIZES = {"empty": range(1), "small": range(1, 64 << 10), "medium": range(64 << 10, 1 << 20),
         "large": range(1 << 20, 1 << 30)}
FEWEST_CALLS = 5


def find_gaps(ledgers, backends):
    """Says what the run has too little of. `backends` are the names of those that should have been called."""
    served = [call for call in ledgers.calls if call.outcome == "200"]
    gaps = []
    for protocol in PROTOCOLS:
        gaps += [f"{protocol}: only {count} calls served {kind}"
                 for kind, count in _kinds_of_call(_over(protocol, served), backends) if count < FEWEST_CALLS]
        gaps += [f"{protocol}: no call {effect}"
                 for effect, calls in _effects_of_faults(_over(protocol, ledgers.calls), ledgers).items()
                 if not any(calls)]
    if not any(entry.event == "unrouted" for entry in ledgers.entries):
        gaps.append("no backend was reached before it had its route")
    return gaps


def _over(protocol, calls):
    return [call for call in calls if call.protocol == protocol]


def _kinds_of_call(calls, backends):
    for backend in backends:
        yield f"by {backend}", sum(call.backend == backend for call in calls)
    for reused, word in (True, "kept"), (False, "fresh"):
        yield f"on {word} connections", sum(call.reused == reused for call in calls)
    for size, has_length in itertools.product(SIZES, (True, False)):
        yield (f"with {size} bodies of {'known' if has_length else 'unknown'} length",
               sum(call.size in SIZES[size] and call.has_length == has_length for call in calls))


def _effects_of_faults(calls, ledgers):
    """For each effect that some fault must have had, the calls that show it."""
    served = [call for call in calls if call.outcome == "200"]
    rotated = {fault.detail for fault in ledgers.faults if fault.kind == "rotation"}

    def served_despite(kinds, condition):
        return (call for fault in ledgers.faults if fault.kind in kinds for call in served
                if fault.target in (call.backend, "hookgate") and condition(call, fault))

    def finished_by(call, fault):
        return any(entry.pid == fault.pid for entry in ledgers.entries_of(call, "finished"))

    return {
        "got 502 from a kill": (
            call for call in calls if call.outcome == "502" and ledgers.entries_of(call, "began")),
        "had its reply cut by a kill": (call for call in calls if call.outcome == "cut"),
        "got 503": (call for call in calls if call.outcome == "503"),
        "was held through a restart": served_despite(
            ["kill", "stop"],
            lambda call, fault: call.overlaps(fault.end, fault.restarted) and not finished_by(call, fault)),
        "finished during a graceful stop": served_despite(
            ["stop"], lambda call, fault: fault.start < call.end and finished_by(call, fault)),
        "waited out a freeze": served_despite(
            ["freeze"], lambda call, fault: call.start < fault.end < call.end),
        "was in flight during a reload": served_despite(
            ["reload"], lambda call, fault: call.overlaps(fault.start, fault.end)),
        "was served under a rotated certificate": (call for call in served if call.certificate in rotated),
    }
