"""A comparison as text, or as one HTML page with its plots inline."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from mlx_speech.coreml.verdict import Verdict
from mlx_speech.text.tables import STYLE

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _EDGE = 460, 220, 52, 36, 14
_MOST_DOTS = 100
_COLOURS = ("#1f66c1", "#c2600a")


def text(result: Verdict, subject: str, verdict: str, *sections: str) -> str:
    heading = f"{subject} in MLX against {result.package} by {result.runtime}"
    lines = [f"{verdict}.", *(f"- {line}" for line in (*result.findings, *result.notes))]
    return "\n\n".join([heading, *filter(None, sections), "\n".join(lines)]) + "\n"


def page(result: Verdict, subject: str, verdict: str, plots: Sequence[str], *sections: str) -> str:
    """plots, sections: HTML."""
    facts = {"Model": subject, "Package": result.package, "Run by": result.runtime}
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>MLX against Core ML</title><style>{STYLE}</style>
<h1>MLX against Core ML</h1>
<h2 class="{"passed" if result.passed else "failed"}">{verdict}</h2>
<ul>{"".join(f"<li>{escape(line)}</li>" for line in (*result.findings, *result.notes))}</ul>
<dl>{"".join(f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in facts.items())}</dl>
<div class="plots">{"".join(plots)}</div>
{"".join(sections)}</html>
"""


def plot(
    title: str,
    axis: str,
    series: Mapping[str, Sequence[float]],
    limit: float | None = None,
    unit: float = 1,
) -> str:
    """Lines on a logarithmic scale. A value that is not finite sits on the top edge.

    unit: the distance along the axis from one value to the next.
    """
    shown = [v for values in (*series.values(), [limit or 0]) for v in values if 0 < v < math.inf]
    low = math.floor(math.log10(max(min(shown, default=1), 1e-10)))
    high = max(low + 1, math.ceil(math.log10(max(shown, default=1))))
    count = max(map(len, series.values()))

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
    legend = ""
    for (name, values), colour in zip(series.items(), _COLOURS, strict=False):
        points = [(round(x(i), 1), round(y(value), 1)) for i, value in enumerate(values)]
        path = " ".join(f"{across},{down}" for across, down in points)
        parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        )
        points = points if count <= _MOST_DOTS else []
        parts += (f'<circle cx="{a}" cy="{d}" r="2.5" fill="{colour}"/>' for a, d in points)
        legend += f' <span style="color:{colour}">● {name}</span>' if name else ""
    return (
        f"<figure><figcaption>{title}{legend}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
        f"{''.join(parts)}</svg></figure>"
    )
