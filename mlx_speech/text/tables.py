"""Tables for a terminal and for a page, and the look that the reports' pages share."""

from collections.abc import Sequence
from html import escape

from mlx_speech.text.scripts import width

Rows = Sequence[Sequence[str]]
"""A header, then the rows."""

STYLE = """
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
tr.failed, del { background: #fdf0ef } ins { background: #e6f4ea; text-decoration: none }
"""


def columns(rows: Rows, left: Sequence[int] = ()) -> str:
    """left: the columns that hold text, not numbers."""
    cells = [[cell.replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        room = " " * (widths[index] - width(cell))
        return cell + room if index in left else room + cell

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells)


def html_table(rows: Rows, failed: Sequence[bool] = ()) -> str:
    header, *body = ([escape(cell) for cell in row] for row in rows)
    lines = [f"<tr>{''.join(f'<th>{cell}</th>' for cell in header)}</tr>"]
    for row, bad in zip(body, failed or [False] * len(body), strict=True):
        cells = "".join(f"<td>{cell}</td>" for cell in row)
        lines.append(f'<tr class="{"failed" if bad else ""}">{cells}</tr>')
    return "<table>" + "\n".join(lines) + "</table>"
