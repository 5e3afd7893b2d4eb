"""The one chart, as SVG: fill and drain rates, with a panel for each size and phase.

Each panel has a linear scale of its own that starts at zero. A whisker shows the spread."""

from bench.scores import format_size
from bench.summary import Row

PANEL_WIDTH = 460
LABEL_WIDTH = 130
BAR_WIDTH = 240
LINE_HEIGHT = 22
MARGIN = 16
PHASES = ("enqueue", "dequeue")
COLOURS = {
    "shardq": "#1f6feb",
    "shardq-cli": "#1f6feb",
    "ceiling": "#d0d7de",
    "sockets": "#d0d7de",
    "file": "#d0d7de",
}
PEER_COLOUR = "#8c959f"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def panel(rows: list[Row], title: str, left: int, top: int) -> list[str]:
    shapes = [text(left, top, title, 'font-weight="bold"')]
    zero = left + LABEL_WIDTH
    for place, row in enumerate(rows, 1):
        scale = BAR_WIDTH / max(each.figures["rate"].most for each in rows)
        rate, y = row.figures["rate"], top + place * LINE_HEIGHT
        least, most = zero + rate.least * scale, zero + rate.most * scale
        shapes += [
            text(zero - 8, y, row.contestant, 'text-anchor="end"'),
            f'<rect x="{zero}" y="{y - 12}" width="{rate.median * scale:.1f}" height="15" '
            f'fill="{COLOURS.get(row.contestant, PEER_COLOUR)}"/>',
            f'<path d="M{least:.1f} {y - 4.5}H{most:.1f}" stroke="#24292f"/>',
            text(most + 6, y, f"{rate.median:,.0f}"),
        ]
    return shapes


def as_svg(rows: list[Row]) -> str | None:
    """Of three nodes if they were measured. None without a fill-drain."""
    fills = [row for row in rows if row.case.workload == "fill-drain"]
    if not fills:
        return None
    nodes = min((row.case.nodes for row in fills), key=lambda count: count != 3)
    title = f"Messages a second through one ordered queue, {nodes} node{'s' * (nodes > 1)}"
    top = MARGIN + 12
    shapes = [text(MARGIN, top, title, 'font-size="16" font-weight="bold"')]
    for case in sorted({row.case for row in fills if row.case.nodes == nodes}):
        top += 2 * LINE_HEIGHT
        columns = [[r for r in fills if (r.case, r.phase) == (case, phase)] for phase in PHASES]
        for place, column in enumerate(columns):
            heading = f"{PHASES[place]}, {format_size(case.size)}"
            shapes += panel(column, heading, MARGIN + place * PANEL_WIDTH, top)
        top += max(map(len, columns)) * LINE_HEIGHT
    size = f'width="{2 * (PANEL_WIDTH + MARGIN)}" height="{top + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="13" fill="#24292f">',
            f'<title>{title}</title><rect {size} fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
