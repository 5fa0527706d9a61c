"""Figures that tests measure in passing, shown against their targets. A missed target fails no test."""

import collections
import statistics

Figure = collections.namedtuple("Figure", "title unit target")


class Figures:
    def __init__(self):
        self._samples = collections.defaultdict(list)

    def __bool__(self):
        return bool(self._samples)

    def add(self, title, samples, unit, target=None):
        """Less is better, and the worst sample must be under the target. A title may be added to again."""
        if samples:
            self._samples[Figure(title, unit, target)] += samples

    def markdown(self):
        rows = [["", "samples", "median", "worst", "target", "verdict"]]
        for (title, unit, target), samples in self._samples.items():
            worst = max(samples)
            verdict = [f"< {target:,} {unit}", "met" if worst < target else "MISSED"] if target else ["", ""]
            rows.append([title, f"{len(samples):,}", f"{statistics.median(samples):,.1f} {unit}",
                         f"{worst:,.1f} {unit}", *verdict])
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
        lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
