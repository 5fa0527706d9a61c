"""Tables of figures, and their Markdown."""

import dataclasses
import math


@dataclasses.dataclass
class Row:
    """Less is better in every figure, unless the row has a `floor`."""

    name: str
    title: str
    rounds: dict  # Contender's name -> the figure of each round.
    required: float = None  # The best peer's figure, divided by hookgate's.
    required_of_static: float = None
    bound: float = None
    floor: float = None
    failed: dict = dataclasses.field(default_factory=dict)  # Contender's name -> calls that failed.

    def figure(self, name):
        """The best round. Other users of the host slow a core for seconds at a time, and never speed it."""
        return min(self.rounds[name])

    def best(self, peers):
        return min((name for name in peers if name in self.rounds), key=self.figure, default=None)

    def ratio(self, name, peers):
        best = self.best(peers)
        if best and self.figure(name) > 0 and math.isfinite(self.figure(best)):
            return self.figure(best) / self.figure(name)

    def met(self, name, peers):
        """None where nothing is asked of the figure."""
        if self.bound is not None:
            return self.figure(name) <= self.bound
        if self.floor is not None:
            return self.figure(name) >= self.floor
        if self.required and (ratio := self.ratio(name, peers)) is not None:
            return ratio >= (name == "static" and self.required_of_static
                             or self.required) and not self.failed.get(name)


@dataclasses.dataclass
class Table:
    name: str
    title: str
    rows: list


def names(contenders, role):
    return [contender.name for contender in contenders if contender.role == role]


def number(value):
    if not math.isfinite(value):
        return "too slow"
    if value == int(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def markdown(table, contenders):
    ours, peers = names(contenders, "hookgate"), names(contenders, "peer")
    shown = [each.name for each in contenders if any(each.name in row.rounds for row in table.rows)]
    columns = {"": [row.title for row in table.rows]}
    for name in shown:
        columns[name] = [_figure(row, name, peers) for row in table.rows]
    for name in ours:
        columns[f"best peer ÷ {name}"] = [_ratio(row, name, peers) for row in table.rows]
        columns[f"{name} ÷ floor"] = [_distance(row, name) for row in table.rows]
    columns["required"] = [_requirement(row, peers) for row in table.rows]
    columns["verdict"] = [_verdict(row, ours, peers) for row in table.rows]

    cells = [[head, *column] for head, column in columns.items() if any(column)]
    widths = [max(3, *map(len, column)) for column in cells]
    lines = [[cell.rjust(width) if index else cell.ljust(width)
              for index, (cell, width) in enumerate(zip(line, widths))] for line in zip(*cells)]
    lines.insert(1, ["-" * (width - 1) + (":" if index else "-") for index, width in enumerate(widths)])
    return "\n".join([f"### {table.title}", "", *(f"| {' | '.join(line)} |" for line in lines), ""])


def _figure(row, name, peers):
    if name not in row.rounds:
        return ""
    text = number(row.figure(name))
    text = f"**{text}**" if name == row.best(peers) else text
    return f"{text} ({row.failed[name]:,} failed)" if row.failed.get(name) else text


def _ratio(row, name, peers):
    ratio = row.ratio(name, peers)
    return "" if ratio is None else f"{ratio:.2f}x"


def _distance(row, name):
    return f"{row.figure(name) / row.figure('floor'):.2f}x" if row.required and "floor" in row.rounds else ""


def _requirement(row, peers):
    if row.bound is not None:
        return f"≤ {number(row.bound)}"
    if row.floor is not None:
        return f"≥ {number(row.floor)}"
    asked = filter(None, [row.required, row.required_of_static]) if row.best(peers) else []
    return ", ".join(f"{each:.2f}x" for each in asked)


def _verdict(row, ours, peers):
    verdicts = (row.met(name, peers) for name in ours)
    return ", ".join("met" if met else "MISSED" for met in verdicts if met is not None)
