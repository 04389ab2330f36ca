"""A comparison as a text table, or as one HTML page with its plots inline."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from mlx_speech.coreml.results import Measurements

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _EDGE = 460, 220, 52, 36, 14
_COLOURS = ("#1f66c1", "#c2600a")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 980px; margin: 2em auto; padding: 0 1em;
       color: #1c1f23; background: #fff; overflow-wrap: anywhere }
h1 { font-size: 1.5em; margin-bottom: .2em } .passed { color: #17753a } .failed { color: #b3261e }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1em } dt { color: #5b6470 }
dd { margin: 0 } .plots { display: flex; flex-wrap: wrap; gap: 1em 2em }
figure { margin: 0; flex: 0 1 460px } figcaption { font-weight: 600 }
svg { width: 100%; font-size: 11px } svg text { fill: #5b6470 }
table { border-collapse: collapse; width: 100%; margin-top: 1.5em;
        font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .15em .7em; border-bottom: 1px solid #e3e6ea }
tr.failed { background: #fdf0ef }
"""


def _rows(comparison: Measurements) -> list[list[str]]:
    """The header, then a row for each step."""
    timed = comparison.steps[0].coreml_ms is not None
    header = ["step", "token", "logit error", "KL", "top-1", f"top-{comparison.top_k}"]
    rows = [header + ["MLX ms", "Core ML ms"] * timed]
    for step in comparison.steps:
        top = "same" if step.top1_agrees else f"{step.mlx_top} / {step.coreml_top}"
        token = "speaker" if step.token is None else str(step.token)
        errors = f"{step.max_logit_error:.4f}", f"{step.kl_divergence:.1e}"
        times = [f"{ms:.2f}" for ms in (step.mlx_ms, step.coreml_ms) if ms is not None]
        rows.append([str(step.step), token, *errors, top, f"{step.topk_overlap:.0%}", *times])
    return rows


def _verdict(comparison: Measurements) -> str:
    if not comparison.passed:
        return "Diverged"
    worst = max(step.max_logit_error for step in comparison.steps)
    return f"Passed: the largest logit error is {worst:.3g}, within {comparison.tolerance:.3g}"


def table(comparison: Measurements) -> str:
    rows = _rows(comparison)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        [
            f"{comparison.model} in MLX against {comparison.package} by {comparison.runtime}\n",
            *("  ".join(map(str.rjust, row, widths)) for row in rows),
            f"\n{_verdict(comparison)}.",
            *(f"- {line}" for line in (*comparison.findings, *comparison.notes)),
            "",
        ]
    )


def page(comparison: Measurements) -> str:
    steps, layers = comparison.steps, comparison.layers
    errors = [step.max_logit_error for step in steps]
    plots = [
        _plot("Largest logit error", "step", {"": errors}, comparison.tolerance),
        _plot("KL divergence, nats", "step", {"": [step.kl_divergence for step in steps]}),
    ]
    if layers:
        series = {"K": [each.key_error for each in layers], "V": [e.value_error for e in layers]}
        plots.append(_plot("Relative cache error", "layer", series))
    if steps[0].coreml_ms is not None:
        series = {
            "MLX": [s.mlx_ms or 0 for s in steps],
            "Core ML": [s.coreml_ms or 0 for s in steps],
        }
        plots.append(_plot("Milliseconds", "step", series))

    header, *rows = _rows(comparison)
    body = "".join(
        f'<tr class="{"" if error <= comparison.tolerance else "failed"}">'
        + "".join(f"<td>{cell}</td>" for cell in row)
        + "</tr>\n"
        for row, error in zip(rows, errors, strict=True)
    )
    facts = {"Model": comparison.model, "Package": comparison.package, "Run by": comparison.runtime}
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>MLX against Core ML</title><style>{_STYLE}</style>
<h1>MLX against Core ML</h1>
<h2 class="{"passed" if comparison.passed else "failed"}">{_verdict(comparison)}</h2>
<ul>{"".join(f"<li>{escape(line)}</li>" for line in (*comparison.findings, *comparison.notes))}</ul>
<dl>{"".join(f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in facts.items())}</dl>
<div class="plots">{"".join(plots)}</div>
<table><tr>{"".join(f"<th>{cell}</th>" for cell in header)}</tr>
{body}</table></html>
"""


def _plot(
    title: str, axis: str, series: Mapping[str, Sequence[float]], limit: float | None = None
) -> str:
    """Lines on a logarithmic scale. A value that is not finite sits on the top edge."""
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
    parts += (label(i, x(i), _HEIGHT - 20, "middle") for i in range(0, count, 1 + count // 10))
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
        parts += (f'<circle cx="{a}" cy="{d}" r="2.5" fill="{colour}"/>' for a, d in points)
        legend += f' <span style="color:{colour}">● {name}</span>' if name else ""
    return (
        f"<figure><figcaption>{title}{legend}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
        f"{''.join(parts)}</svg></figure>"
    )
