"""The main table as a chart: each row's best peer, and hookgate against it. With --static, that binary."""

from html import escape

from .report import names, number

WIDTH, LEFT, LONGEST_BAR, TOP, ROW, BAR = 720, 236, 350, 44, 42, 14
STYLE = ("text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-size:14px;font-weight:600}"
         ".work{text-anchor:end}.ours{fill:#0969da}.peer{fill:#afb8c1}")


def svg(tables, contenders):
    ours, peers = names(contenders, "hookgate")[-1], names(contenders, "peer")
    rows = [(row, unit) for table in tables for name, unit in [("main", "µs"), ("memory", "KiB")]
            if table.name == name for row in table.rows if row.best(peers)]
    height = TOP + ROW * len(rows)
    title = "CPU for each call, and memory, beside the best peer at each. Shorter is better."
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
             f'role="img" aria-label="{title}">', f"<style>{STYLE}</style>",
             f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
             f'<text class="title" x="16" y="26">{title}</text>']
    for index, (row, unit) in enumerate(rows):
        top, bars = TOP + ROW * index, {"ours": ours, "peer": row.best(peers)}
        scale = LONGEST_BAR / max(map(row.figure, bars.values()))
        parts.append(f'<text class="work" x="{LEFT - 10}" y="{top + BAR + 5}">{escape(row.title)}</text>')
        for place, (kind, name) in enumerate(bars.items()):
            y, length = top + place * (BAR + 2), row.figure(name) * scale
            label = "hookgate" if kind == "ours" else escape(name)
            parts += [f'<rect class="{kind}" x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR}" rx="2"/>',
                      f'<text x="{LEFT + length + 6:.0f}" y="{y + BAR - 3}">'
                      f"{label} {number(row.figure(name))} {unit}</text>"]
    return "\n".join([*parts, "</svg>\n"])
