"""The verdict of a run, and its summary."""

from collections import Counter
from dataclasses import dataclass

from .coverage import PROTOCOLS
from .ledgers import Ledgers
from .violations import RULES, Violation

MOST_SHOWN = 10


@dataclass
class Report:
    seed: int
    seconds: float
    ledgers: Ledgers
    violations: list[Violation]
    gaps: list[str]

    @property
    def passed(self):
        return not self.violations and not self.gaps

    def __str__(self):
        faults = Counter(fault.kind for fault in self.ledgers.faults)
        broken = Counter(violation.rule for violation in self.violations)
        return "\n".join([
            f"{len(self.ledgers.calls)} calls in {self.seconds:.0f} s",
            "Faults: " + ", ".join(f"{kind} {count}" for kind, count in sorted(faults.items())),
            "", *self._outcomes(), "",
            "Violations: " + ", ".join(f"{rule} {broken[rule]}" for rule in RULES),
            *(line for violation in self.violations[:MOST_SHOWN] for line in self._evidence(violation)),
            *(f"Not shown: {gap}" for gap in self.gaps),
            f"Seed {self.seed} {'passed' if self.passed else 'FAILED'}"])

    def _outcomes(self):
        counts = Counter((call.outcome, bool(self.ledgers.entries_of(call, "began")), call.protocol)
                         for call in self.ledgers.calls)
        row = "{:10}{:15}{:>10}{:>10}".format
        yield row("Outcome", "Handler began", *PROTOCOLS)
        for outcome, began in sorted({key[:2] for key in counts}):
            yield row(outcome, "yes" if began else "no", *(counts[outcome, began, p] for p in PROTOCOLS))

    def _evidence(self, violation):
        yield f"{violation.rule}: call {violation.id}: {violation.why}"
        calls = [call for call in self.ledgers.calls if call.id == violation.id]
        entries = [entry for entry in self.ledgers.entries if entry.id == violation.id]
        faults = [fault for fault in self.ledgers.faults for call in calls
                  if call.overlaps(fault.start, max(fault.end, fault.recovered))]
        yield from (f"    {record}" for record in calls + entries + faults)
