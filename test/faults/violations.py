"""Reconciles the ledgers. Each rule yields the ways in which one call breaks it."""

from typing import NamedTuple


class Violation(NamedTuple):
    rule: str
    id: str
    why: str


def lost(call, ledgers):
    """A call must get a whole 200 that a handler gave, unless the exit of its backend explains why not.

    Freezes, rotations and reloads explain nothing. Nor does anything explain a 404, a 504 or a timeout:
    no handler gives a 404, and an exit closes the backend's sockets at once.
    """
    if call.outcome == "200":
        if not ledgers.entries_of(call, "replying"):
            yield "it got a 200 that no handler gave"
    elif not _is_explained(call, ledgers):
        yield f"no fault explains the outcome: {call.outcome} {call.error}".strip()


def _is_explained(call, ledgers):
    exits = ledgers.faults_of(call.backend, "kill", "stop")
    if call.outcome == "503":
        return any(call.overlaps(fault.start, fault.recovered) for fault in exits)

    exits = [fault for fault in exits if call.overlaps(fault.start, fault.end)]
    killed = {fault.pid for fault in exits if fault.kind == "kill"}
    if call.outcome == "502":
        # Even a graceful stop drops a call that has reached the kernel but not yet a handler.
        began = ledgers.entries_of(call, "began")
        return began[0].pid in killed if began else bool(exits)
    if call.error and call.status in (0, 200) and not call.timed_out:
        # hookgate cuts a reply with a reset, which may overtake the head.
        return any(entry.pid in killed for entry in ledgers.entries_of(call, "replying"))
    return False


def doubled(call, ledgers):
    """A handler may begin a call at most once, counting all processes of all backends."""
    if (count := len(ledgers.entries_of(call, "began"))) > 1:
        yield f"handlers began it {count} times"


def corrupted(call, ledgers):
    """A request that a handler read to its end is the one sent. A reply is the echo, or if cut, its start."""
    if any(entry.digest != call.digest for entry in ledgers.entries_of(call, "replying")):
        yield "the request changed on its way"
    if call.status == 200 and call.reply_digest != call.expected_digest:
        yield "the reply changed on its way"
    if call.outcome == "200" and call.reply_size != call.size:
        yield f"a reply of {call.size} bytes looked whole with {call.reply_size}"


def misdelivered(call, ledgers):
    """Only the backend of a call's host and path may see it, and a caller gets only its own reply."""
    for entry in ledgers.entries_of(call, "began"):
        if entry.backend != call.backend:
            yield f"it was for {call.backend}, and reached {entry.backend}"
    if call.status == 200 and (call.reply_id, call.reply_backend) != (call.id, call.backend):
        yield f"it got the reply of {call.reply_backend} to {call.reply_id}"


def handled_503(call, ledgers):
    """A 503 invites a retry, so no handler may have begun the call, before the 503 or after it."""
    if call.status == 503 and ledgers.entries_of(call, "began"):
        yield "it got 503, but a handler began it"


RULES = {"lost": lost, "doubled": doubled, "corrupted": corrupted, "misdelivered": misdelivered,
         "handled 503": handled_503}


def find_violations(ledgers):
    found = [Violation(name, call.id, why)
             for call in ledgers.calls for name, rule in RULES.items() for why in rule(call, ledgers)]
    made = {call.id for call in ledgers.calls}
    return found + [Violation("corrupted", entry.id, f"{entry.backend} began a call that no caller made")
                    for entry in ledgers.entries if entry.event == "began" and entry.id not in made]
