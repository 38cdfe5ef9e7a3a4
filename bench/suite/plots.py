"""Three kinds of plot, as plain SVG on white so that they read on light and dark pages alike."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from .section import duration, ratio, size

WIDTH = 760
HOOKTRIM = "#0b7285"
GREYS = ("#868e96", "#b6bdc4", "#dbe0e4")
LINES = (HOOKTRIM, "#d9480f", "#5f3dc4")


def bars(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Times as bars, each group on a linear scale of its own. A group's last bar is hooktrim's."""
    left, room, y = 150, 430, 62
    parts = [_text(16, 47, "Shorter is better. Each group has its own scale.", 'fill="#495057"')]
    for heading, times in groups.items():
        y += 18
        parts.append(_text(16, y, heading, 'font-weight="600"'))
        y += 7
        for index, (name, seconds) in enumerate(times.items()):
            length = max(1.5, room * seconds / max(times.values()))
            ours = index == len(times) - 1
            colour = HOOKTRIM if ours else GREYS[index]
            parts += [
                _text(left - 8, y + 12, name, 'text-anchor="end"'),
                f'<rect x="{left}" y="{y}" width="{length:.1f}" height="15" rx="2" fill="{colour}"/>',
                _text(left + length + 6, y + 12, duration(seconds) + (_gain(times) if ours else "")),
            ]
            y += 19
        y += 4
    return _document(title, y + 10, parts)


def speedups_by_size(title: str, series: Mapping[str, Sequence[tuple[int, float]]]) -> str:
    """Lines of (bytes, speed-up), on a logarithmic size axis."""
    left, right, top, bottom = 56, WIDTH - 24, 76, 330
    points = [point for line in series.values() for point in line]
    low, high = (math.log10(pick(count for count, _ in points)) for pick in (min, max))
    ceiling = math.ceil(max(1.0, *(speedup for _, speedup in points)) * 2 + 0.2) / 2

    def x(count: float) -> float:
        return left + (right - left) * (math.log10(count) - low) / (high - low)

    def y(speedup: float) -> float:
        return bottom - (bottom - top) * speedup / ceiling

    parts = [_text((left + right) / 2, bottom + 40, "Size of the review", 'text-anchor="middle"')]
    for level in (step / 2 for step in range(int(ceiling * 2) + 1)):
        stroke = 'stroke="#212529" stroke-dasharray="5 4"' if level == 1 else 'stroke="#e9ecef"'
        parts.append(f'<path d="M{left} {y(level):.1f}H{right}" {stroke}/>')
        parts.append(_text(left - 8, y(level) + 4, f"{level:g}\N{MULTIPLICATION SIGN}", 'text-anchor="end"'))
    for count in (digit * 10**power for power in range(2, 8) for digit in (1, 3)):
        if low <= math.log10(count) <= high:
            parts.append(f'<path d="M{x(count):.1f} {top}V{bottom}" stroke="#e9ecef"/>')
            parts.append(
                _text(x(count), bottom + 18, size(count).replace(".00", "").replace(".0", ""), 'text-anchor="middle"')
            )
    for index, (name, line) in enumerate(series.items()):
        colour, legend = LINES[index], left + 230 * index
        path = " ".join(f"{x(count):.1f},{y(speedup):.1f}" for count, speedup in line)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x(count):.1f}" cy="{y(up):.1f}" r="3" fill="{colour}"/>' for count, up in line]
        parts += [f'<circle cx="{legend}" cy="54" r="5" fill="{colour}"/>', _text(legend + 10, 58, name)]
    return _document(title, bottom + 56, parts)


def verdicts_by_load(title: str, panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]]) -> str:
    """A panel for each webhook, with lines of (load in capacities, verdicts in percent of one). hooktrim's is last."""
    left, gap, top, bottom, highest_load = 56, 26, 100, 300, 3
    ceiling = max([110, *(share for lines in panels.values() for line in lines.values() for _, share in line)])
    width = (WIDTH - left) / len(panels) - gap
    colours = (LINES[1], GREYS[0], HOOKTRIM)

    def x(panel: int, load: float) -> float:
        return left + panel * (width + gap) + width * load / highest_load

    def y(share: float) -> float:
        return bottom - (bottom - top) * share / ceiling

    parts = [
        _text(16, 47, "Verdicts a second, as a share of the webhook's capacity. Higher is better.", 'fill="#495057"'),
        _text((left + WIDTH) / 2, bottom + 40, "Writes offered, in multiples of the capacity", 'text-anchor="middle"'),
    ]
    shares = range(0, 101, 25)
    parts += [_text(left - 8, y(share) + 4, f"{share}%", 'text-anchor="end"') for share in shares]
    for panel, (heading, lines) in enumerate(panels.items()):
        start, end = x(panel, 0), x(panel, highest_load)
        parts.append(_text((start + end) / 2, top - 4, heading, 'text-anchor="middle" font-weight="600"'))
        parts += [f'<path d="M{start:.1f} {y(share):.1f}H{end:.1f}" stroke="#e9ecef"/>' for share in shares]
        for load in range(highest_load + 1):
            parts.append(_text(x(panel, load), bottom + 18, f"{load}\N{MULTIPLICATION SIGN}", 'text-anchor="middle"'))
        for colour, line in zip(colours, lines.values(), strict=True):
            points = [(x(panel, load), y(share)) for load, share in line]
            path = " ".join(f"{across:.1f},{down:.1f}" for across, down in [(start, bottom), *points])
            parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
            parts += [f'<circle cx="{across:.1f}" cy="{down:.1f}" r="3" fill="{colour}"/>' for across, down in points]
    for index, (colour, name) in enumerate(zip(colours, next(iter(panels.values())), strict=True)):
        legend = left + 120 * index
        parts += [f'<circle cx="{legend}" cy="66" r="5" fill="{colour}"/>', _text(legend + 10, 70, name)]
    return _document(title, bottom + 56, parts)


def _gain(times: Mapping[str, float]) -> str:
    """Said only of a pair, where it is clear what is compared."""
    if len(times) != 2:
        return ""
    theirs, ours = times.values()
    return f", {ratio(theirs / ours)} faster" if ours <= theirs else f", {ratio(ours / theirs)} slower"


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'


def _document(title: str, height: int, parts: Sequence[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" fill="#212529">'
    )
    background = f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>'
    heading = _text(16, 28, title, 'font-size="16" font-weight="600"')
    return "\n".join([head, f"<title>{escape(title)}</title>", background, heading, *parts, "</svg>\n"])
