"""The pieces of a report, each as text and as HTML."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from mlx_speech.text.tables import STYLE, Rows, columns, html_table

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _EDGE = 460, 220, 52, 36, 14
_MOST_DOTS, _MOST_NAMED = 100, 4


class Section(NamedTuple):
    text: str
    """Empty for a plot."""
    html: str


def listing(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if items[_MOST_NAMED:] else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def percent(share: float) -> str:
    digits = 2 if share < 0.01 else 1 if share < 0.1 else 0
    return f"{share:.{digits}%}" if math.isfinite(share) else "infinity"


def heading(text: str) -> Section:
    return Section(f"== {text}", f"<h2>{escape(text)}</h2>")


def sentence(text: str) -> Section:
    return Section(text, f"<p>{escape(text)}</p>")


def table(rows: Rows, left: Sequence[int] = (), failed: Sequence[bool] = ()) -> Section:
    return Section(columns(rows, left), html_table(rows, failed))


def page(
    verdict: str,
    passed: bool,
    remarks: Iterable[str],
    facts: Mapping[str, str],
    sections: Iterable[Section],
) -> str:
    groups = itertools.groupby(sections, lambda each: "" if each.text else "plots")
    body = (f'<div class="{kind}">{"".join(s.html for s in own)}</div>' for kind, own in groups)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>MLX against Core ML</title><style>{STYLE}</style>
<h1>MLX against Core ML</h1>
<h2 class="{"passed" if passed else "failed"}">{verdict}</h2>
<ul>{"".join(f"<li>{escape(line)}</li>" for line in remarks)}</ul>
<dl>{"".join(f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in facts.items())}</dl>
{"".join(body)}</html>
"""


def plot(
    title: str, axis: str, values: Sequence[float], limit: float | None = None, unit: float = 1
) -> Section:
    """A line on a logarithmic scale. A value that is not finite sits on the top edge.

    unit: the distance along the axis from one value to the next.
    """
    shown = [value for value in (*values, limit or 0) if 0 < value < math.inf]
    low = math.floor(math.log10(max(min(shown, default=1), 1e-10)))
    high = max(low + 1, math.ceil(math.log10(max(shown, default=1))))
    count = len(values)

    def x(index: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _EDGE) * index / max(1, count - 1)

    def y(value: float) -> float:
        share = (math.log10(min(max(value, 10.0**low), 10.0**high)) - low) / (high - low)
        return _EDGE + (_HEIGHT - _BOTTOM - _EDGE) * (1 - share)

    def label(text: object, across: float, down: float, anchor: str) -> str:
        return f'<text x="{across:.1f}" y="{down:.1f}" text-anchor="{anchor}">{text}</text>'

    def rule(value: float, style: str) -> str:
        return f'<path d="M{_LEFT} {y(value):.1f}H{_WIDTH - _EDGE}" {style}/>'

    parts = [label(axis, x((count - 1) / 2), _HEIGHT - 2, "middle")]
    for power in range(low, high + 1, 1 + (high - low) // 7):
        parts += (
            rule(10.0**power, 'stroke="#e3e6ea"'),
            label(f"1e{power}", _LEFT - 8, y(10.0**power) + 4, "end"),
        )
    parts += (
        label(f"{i * unit:.3g}", x(i), _HEIGHT - 20, "middle")
        for i in range(0, count, -(-count // 10))
    )
    if limit:
        parts.append(rule(limit, 'stroke="#b3261e" stroke-dasharray="4 3"'))
        parts.append(label("tolerance", _WIDTH - _EDGE, y(limit) - 4, "end"))
    points = [(round(x(i), 1), round(y(value), 1)) for i, value in enumerate(values)]
    path = " ".join(f"{across},{down}" for across, down in points)
    parts.append(f'<polyline points="{path}" fill="none" stroke="#1f66c1" stroke-width="1.5"/>')
    dots = points if count <= _MOST_DOTS else []
    parts += (f'<circle cx="{a}" cy="{d}" r="2.5" fill="#1f66c1"/>' for a, d in dots)
    svg = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
    return Section(
        "", f"<figure><figcaption>{title}</figcaption>{svg}{''.join(parts)}</svg></figure>"
    )
