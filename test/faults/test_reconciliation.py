"""The reconciliation, fed with doctored ledgers."""

from dataclasses import replace

import pytest

from faults.coverage import FEWEST_CALLS, PROTOCOLS, SIZES, find_gaps
from faults.ledgers import Call, Entry, Fault, Ledgers, read_entries
from faults.report import Report
from faults.violations import find_violations

CALL = Call(id="1", backend="a", protocol="HTTP/1.1", size=8, has_length=True, digest="request", start=10,
            end=12, reused=True, certificate="first", status=200, error="", timed_out=False, reply_id="1",
            reply_backend="a", reply_size=8, reply_digest="echo", expected_digest="echo")
BEGAN = Entry("a", "began", "1", pid=7)
REPLYING = replace(BEGAN, event="replying", digest="request")
HANDLED = [BEGAN, REPLYING, replace(BEGAN, event="finished")]
KILL = Fault("kill", "a", start=11, end=11.1, pid=7, restarted=11.2, recovered=11.5)
STOP = replace(KILL, kind="stop")
EARLIER_KILL = replace(KILL, start=8, end=8.1, restarted=8.2, recovered=9)
OUTAGE = replace(EARLIER_KILL, recovered=13)
HARMLESS = [replace(KILL, kind=kind) for kind in ("freeze", "rotation", "reload")]

CUT = {"error": "reset", "reply_size": 4}
RESET = {"error": "reset", "status": 0}

# How the call differs from CALL, the backends' entries, and the faults.
SOUND = {
    "served": ({}, HANDLED, []),
    "served after a 404 that hookgate kept back": ({}, [replace(BEGAN, event="unrouted"), *HANDLED], []),
    "502 from a killed handler": ({"status": 502}, [BEGAN], [KILL]),
    "502 from a kill before the handler": ({"status": 502}, [], [KILL]),
    "502 from a stop before the handler": ({"status": 502}, [], [STOP]),
    "cut by a kill": (CUT, [BEGAN, REPLYING], [KILL]),
    "cut by a kill before the head passed": (RESET, [BEGAN, REPLYING], [KILL]),
    "503 in an outage": ({"status": 503}, [], [OUTAGE]),
}
BROKEN = {
    "lost": {
        "200 that no handler saw": ({}, [], [KILL]),
        "404": ({"status": 404}, [], [KILL]),
        "504": ({"status": 504}, [BEGAN], [KILL]),
        "timeout": ({**RESET, "timed_out": True}, [BEGAN, REPLYING], [KILL]),
        "connection error": (RESET, [], [KILL]),
        "connection error in place of a 502": (RESET, [BEGAN], [KILL]),
        "502 with no exit": ({"status": 502}, [], HARMLESS),
        "502 after the kill": ({"status": 502}, [], [OUTAGE]),
        "502 before the kill": ({"status": 502, "end": 10.5}, [BEGAN], [KILL]),
        "502 while another backend was killed": ({"status": 502}, [], [replace(KILL, target="b")]),
        "502 from the next process": ({"status": 502}, [replace(BEGAN, pid=8)], [KILL]),
        "502 from a handler that was let finish": ({"status": 502}, HANDLED, [STOP]),
        "cut with no exit": (CUT, HANDLED, HARMLESS),
        "cut during a stop": (CUT, HANDLED, [STOP]),
        "503 with no outage": ({"status": 503}, [], [EARLIER_KILL, *HARMLESS]),
    },
    "doubled": {
        "by one process": ({}, HANDLED * 2, []),
        "after a kill": ({}, [replace(BEGAN, pid=6), *HANDLED], [replace(KILL, pid=6)]),
    },
    "corrupted": {
        "request": ({}, [BEGAN, replace(REPLYING, digest="other")], []),
        "request that got 502": ({"status": 502}, [BEGAN, replace(REPLYING, digest="other")], [KILL]),
        "reply": ({"reply_digest": "other"}, HANDLED, []),
        "cut reply": ({**CUT, "reply_digest": "other"}, HANDLED, [KILL]),
        "short reply that looks whole": ({"reply_size": 4}, HANDLED, [KILL]),
        "call that nobody made": ({}, [*HANDLED, replace(BEGAN, id="2")], []),
    },
    "misdelivered": {
        "to another backend": ({}, [replace(entry, backend="b") for entry in HANDLED], []),
        "another call's reply": ({"reply_id": "2"}, HANDLED, []),
        "another backend's reply": ({"reply_backend": "b"}, HANDLED, []),
    },
    "handled 503": {
        "begun": ({"status": 503}, [BEGAN], [KILL]),
        "finished by the next process": ({"status": 503}, [replace(e, pid=8) for e in HANDLED], [OUTAGE]),
    },
}


def rules_broken(changes, entries, faults):
    ledgers = Ledgers([replace(CALL, **changes)], entries, faults)
    return {violation.rule for violation in find_violations(ledgers)}


def gaps_without(unwanted):
    """The gaps of a run that has every kind of call and fault, less the records that `unwanted` picks."""
    calls = [replace(CALL, protocol=protocol, size=size.start, has_length=flag, reused=flag, **changes)
             for protocol in PROTOCOLS for size in SIZES.values() for flag in (True, False)
             for changes in [{}] * FEWEST_CALLS + [{"status": 502}, {"status": 503}, CUT, {"id": "held"}]]
    entries = [*HANDLED, Entry("a", "unrouted", "", pid=8)]
    faults = [KILL, STOP, *(replace(fault, detail="first") for fault in HARMLESS)]
    kept = ([record for record in records if not unwanted(record)] for records in (calls, entries, faults))
    return find_gaps(Ledgers(*kept), ["a"])


class TestReconciliation:
    @pytest.mark.parametrize("case", SOUND)
    def test_sound(self, case):
        assert rules_broken(*SOUND[case]) == set()

    @pytest.mark.parametrize("rule, case", [(rule, case) for rule in BROKEN for case in BROKEN[rule]])
    def test_broken(self, rule, case):
        assert rules_broken(*BROKEN[rule][case]) == {rule}

    def test_a_full_run_has_no_gaps(self):
        assert gaps_without(lambda record: False) == []

    @pytest.mark.parametrize("field, value, gap", [
        ("backend", "a", "by a"), ("protocol", "HTTP/2.0", "HTTP/2.0"), ("reused", False, "fresh"),
        ("reused", True, "kept"), ("size", 0, "empty"), ("size", 1 << 20, "large"),
        ("has_length", False, "unknown length"), ("status", 502, "502"), ("status", 503, "503"),
        ("error", "reset", "cut"), ("id", "held", "held"), ("event", "unrouted", "route"),
        ("kind", "stop", "stop"), ("kind", "freeze", "freeze"), ("kind", "reload", "reload"),
        ("kind", "rotation", "rotated")])
    def test_gap(self, field, value, gap):
        assert gap in "\n".join(gaps_without(lambda record: getattr(record, field, None) == value))

    def test_a_violation_or_a_gap_fails_the_run(self):
        ledgers = Ledgers([replace(CALL, status=404)], [], [KILL])
        violated = Report(5, 1, ledgers, find_violations(ledgers), gaps=[])
        assert not violated.passed and "lost 1" in str(violated) and str(KILL) in str(violated)
        assert not Report(5, 1, ledgers, [], gaps=["no call got 503"]).passed

    def test_a_cut_line_hides_no_other(self, tmp_path):
        line = '\n{"event":"began","id":"1","pid":7}'
        (tmp_path / "ledger").write_text(line + line[:12] + line)
        assert read_entries("a", tmp_path / "ledger") == [BEGAN, BEGAN]
