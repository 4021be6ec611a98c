"""The README's chart, drawn from the client benchmark's own table."""

from benchmarks.client.sdks import PEERS

PANELS = {
    "events/s": "Events delivered per second",
    "CPU µs": "CPU per event, µs",
    "call µs": "Time in the call, µs",
}
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #59636e }
.title, .ours { font-weight: 600; fill: #1f2328 }
rect { fill: #b6bdc6 } rect.ours { fill: #d9730d }
@media (prefers-color-scheme: dark) {
  text { fill: #9198a1 } .title, .ours { fill: #f0f6fc } rect { fill: #4a525c }
}
"""
LEFT, PANEL, BAR, ROW = 110, 250, 170, 26


def draw(output):
    """Return an SVG with one panel of bars for each measure."""
    table = output[output.index("| SDK |") :].split("\n\n")[0]
    header, _, *lines = [line.strip("| ").split(" | ") for line in table.splitlines()]
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    rows = [row for row in rows if row["SDK"] == "pug-async" or row["SDK"] in PEERS]
    parts = []
    for panel, (column, title) in enumerate(PANELS.items()):
        x = LEFT + panel * PANEL
        values = [float(row[column].replace(",", "")) for row in rows]
        parts.append(f'<text class="title" x="{x}" y="18">{title}</text>')
        for number, (row, value) in enumerate(zip(rows, values, strict=True)):
            y, width = 32 + number * ROW, max(2, round(BAR * value / max(values)))
            kind = "peer" if row["SDK"] in PEERS else "ours"
            parts.append(
                f'<rect class="{kind}" x="{x}" y="{y}" width="{width}" height="18" rx="3"/>'
            )
            labels = [(x + width + 6, row[column]), *[(0, row["SDK"])] * (panel == 0)]
            parts += [f'<text class="{kind}" x="{at}" y="{y + 14}">{t}</text>' for at, t in labels]
    size = f'width="{LEFT + len(PANELS) * PANEL}" height="{36 + len(rows) * ROW}"'
    body = "\n".join(parts)
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
    return f"{head}\n<style>{STYLE}</style>\n{body}\n</svg>\n"
