"""An evaluation as one offline HTML page, with no script."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from mlx_speech.evaluation import edits, summary
from mlx_speech.evaluation.scores import FileScore, Findings, Score, System, percent
from mlx_speech.text.tables import STYLE, html_table

_MOST_CONFUSIONS, _MOST_FILES = 15, 20
_WIDTH, _ROW, _MARGIN = 900, 44, 12
_OWN_STYLE = """
.wide { overflow-x: auto } th:first-child, td:first-child { text-align: left }
td, th { overflow-wrap: normal } td + td { white-space: nowrap } svg { font-size: 13px }
.confusions td, .confusions th { text-align: left; white-space: normal }
article { border-top: 1px solid #e3e6ea; padding: .5em 0 } article p { margin: .3em 0 }
article header { display: flex; gap: 1em; align-items: center; justify-content: space-between }
audio { height: 2em; flex: none }
"""


def as_html(findings: Findings, folder: Path) -> str:
    """`folder` is where the page will lie. It reaches the recordings from there."""
    shown = findings.systems[bool(findings.against) :]
    parts = [
        f"<p>{escape(summary.method(findings))}</p>",
        *(f"<p><b>{escape(line)}</b></p>" for line in summary.verdicts(findings)),
        _chart(shown),
        f'<div class="wide">{html_table(summary.of_systems(findings))}</div>',
    ]
    if findings.by:
        parts.append(f'<div class="wide">{html_table(summary.of_groups(findings))}</div>')
    for system in shown:
        parts += _section(system, findings.against or "the reference", folder)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Evaluation</title><style>{STYLE}{_OWN_STYLE}</style>
<h1>Evaluation</h1>
{chr(10).join(parts)}
</html>
"""


def _chart(systems: Sequence[Score]) -> str:
    """A dot for each system's rate, on a bar for its interval."""
    rated = [(s, s.rate, s.interval or (s.rate, s.rate)) for s in systems if s.rate is not None]
    if not rated:
        return ""
    top = max(1.0, *(high for _, _, (_, high) in rated))

    def x(rate: float) -> str:
        return f"{_MARGIN + (_WIDTH - 2 * _MARGIN) * rate / top:.1f}"

    shapes = []
    for row, (system, rate, (low, high)) in enumerate(rated):
        y = _ROW * row + 30
        label = f"{system.name}: {rate:.1f} %" + f" ({low:.1f} to {high:.1f})" * (low < high)
        shapes.append(
            f'<text x="{x(0)}" y="{y - 12}">{escape(label)}</text>'
            f'<path d="M{x(0)} {y}H{x(top)}" stroke="#e3e6ea"/>'
            f'<path d="M{x(low)} {y}H{x(high)}" stroke="#9dbdea" stroke-width="8"/>'
            f'<circle cx="{x(rate)}" cy="{y}" r="6" fill="#1f66c1"/>'
        )
    title = f"{systems[0].measure.upper()} of each system, on a scale from 0 to {top:.1f} %"
    return (
        f'<h2>{title}</h2><svg viewBox="0 0 {_WIDTH} {_ROW * len(rated)}" role="img" '
        f'aria-label="{title}">{"".join(shapes)}</svg>'
    )


def _section(system: System, other: str, folder: Path) -> Iterator[str]:
    yield f"<h2>{escape(system.name)}</h2>"
    if failures := list(map(escape, summary.failures(system))):
        yield f'<p class="failed">{failures[0]}</p><ul><li>{"<li>".join(failures[1:])}</ul>'
    if common := _confusions(system.files).most_common(_MOST_CONFUSIONS):
        rows = [[said or "(nothing)", wrote or "(nothing)", str(n)] for (said, wrote), n in common]
        table = html_table([[f"In {other}", "Written", "Times"], *rows])
        yield f'<h3>Commonest confusions</h3><div class="confusions">{table}</div>'
    if files := summary.worst(system, _MOST_FILES):
        key = f"<p><del>Only in {escape(other)}</del> <ins>Only in {escape(system.name)}</ins></p>"
        yield "<h3>Worst files</h3>" + key * (system.measure != "der")
        yield from (_file(file, folder) for file in files)


def _confusions(files: Sequence[FileScore]) -> Counter[tuple[str, str]]:
    found: Counter[tuple[str, str]] = Counter()
    for file in files:
        if file.reference != file.hypothesis and not file.error:
            texts = (edits.units(t or "", file.unspaced) for t in (file.reference, file.hypothesis))
            for agree, said, written in edits.stretches(*texts):
                if not agree:
                    found.update(zip(said or [""] * len(written), written or [""] * len(said)))  # noqa: B905
    return found


def _file(file: FileScore, folder: Path) -> str:
    measure, clip = summary.measure_of(file), file.clip
    rate = percent(*file.tally(measure))
    title = f"{file.name}: " + ("silence" if rate is None else f"{measure.upper()} {rate:.1f} %")
    player = ""
    if os.path.isfile(clip.path):  # noqa: PTH113
        address = quote(os.fsencode(os.path.relpath(clip.path.resolve(), folder.resolve())))
        if clip.start or clip.end:
            address += f"#t={clip.start:.3f}" + (f",{clip.end:.3f}" if clip.end else "")
        player = f'<audio controls preload="none" src="./{address}"></audio>'
    marked = (" " * (not file.unspaced)).join(
        escape(same)
        + (said and f"<del>{escape(said)}</del>")
        + " " * bool(said and written)
        + (written and f"<ins>{escape(written)}</ins>")
        for same, said, written in summary.differences(file)
    )
    heading = f"<header><b>{escape(title)}</b>{player}</header>"
    return f'<article>{heading}<p dir="auto">{marked}</p></article>'
