"""Small tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Container

from mlx_speech.core.errors import OptionError

_TITLE_ROWS = 5


def rows_of(text: str, name: str) -> list[list[str]]:
    """Those rows of a spreadsheet's CSV or TSV that hold anything."""
    text = re.sub(r"(?m)^(# .*|sep=.|```\w*)$", "", text)
    # A cell may hold the others, so the delimiter is the one on the most lines.
    delimiter = max("\t;,", key=lambda each: sum(each in line for line in text.split("\n")))
    try:
        rows = [list(map(str.strip, r)) for r in csv.reader(io.StringIO(text), delimiter=delimiter)]
    except csv.Error as error:
        raise OptionError(f"Cannot read {name} as CSV: {error}. Save it again.") from error
    return list(filter(any, rows))


def under_headings(rows: list[list[str]], *headings: Container[str]) -> list[list[str]]:
    """Only the columns with these headings, and no title. Without such a row, the same rows."""
    for index, row in enumerate(rows[: _TITLE_ROWS + 1]):
        names = [cell.lower().removesuffix("s") for cell in row]
        found = [[n for n, name in enumerate(names) if name in each] for each in headings]
        if all(found):
            picked = (["".join(row[n : n + 1]) for n, *_ in found] for row in rows[index + 1 :])
            return list(filter(any, picked))
    return rows
