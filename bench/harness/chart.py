"""The results as a bar chart in SVG."""

from html import escape

from harness.results import Results
from harness.table import speed_text

# Mid tones on a clear background, which show on both light and dark pages.
TEXT, OURS, PEER = "#737b85", "#2f81f7", "#9aa1aa"
WIDTH, LEFT, RIGHT, TOP = 720, 130, 150, 56
BAR, GROUP = 16, 48


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'


def document(parts: list[str], height: int) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" '
        f'role="img" font-family="sans-serif" font-size="14" fill="{TEXT}">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])


def svg(results: Results) -> str:
    """For each transformer case, our speed and the fastest peer's as multiples of the peer's."""
    pairs = [
        (f"{case.name}, {case.dtype}", ours.speed, peer.speed)
        for case in results.cases
        if case.flops_per_position and (ours := case.ours()) and (peer := case.fastest_peer())
    ]
    if not pairs:
        raise SystemExit("no chart: no config has figures for both tabiya and a peer")
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(ours / peer for _, ours, peer in pairs))
    title = "Training speed against the fastest peer, with positions/s"
    parts = [
        f"<title>{title}</title>",
        text(LEFT, 16, title, 'font-weight="bold"'),
        bar(LEFT, 26, BAR, OURS),
        text(LEFT + 22, 39, "tabiya"),
        bar(LEFT + 90, 26, BAR, PEER),
        text(LEFT + 112, 39, "fastest peer"),
    ]
    for i, (name, our_speed, peer_speed) in enumerate(pairs):
        y, ratio = TOP + i * GROUP, our_speed / peer_speed
        parts += [
            text(LEFT - 10, y + BAR + 5, name, 'text-anchor="end"'),
            bar(LEFT, y, ratio * unit, OURS),
            text(
                LEFT + ratio * unit + 6,
                y + 13,
                f"{ratio:.2f}x ({speed_text(our_speed)})",
                'font-weight="bold"',
            ),
            bar(LEFT, y + BAR + 2, unit, PEER),
            text(LEFT + unit + 6, y + BAR + 15, speed_text(peer_speed)),
        ]
    return document(parts, TOP + len(pairs) * GROUP)
