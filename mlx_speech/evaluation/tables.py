"""Tables of clips: TSV, CSV and JSON lines."""

import csv
import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.formats import MEDIA_SUFFIXES
from mlx_speech.evaluation.clips import Clip, column_name
from mlx_speech.formats.reader import read_file

PATH_COLUMNS = (
    *("audio_filepath", "path", "file", "file_name", "filename", "file_path", "audio"),
    *("audio_path", "audio_file", "wav_filename", "wav", "id", "utt_id"),
)
TEXT_COLUMNS = ("sentence", "text", "transcription", "transcript")
GUESS_COLUMNS = ("pred_text", "hypothesis", "prediction")

_DELIMITERS = "\t,;|"
_MOST_TITLE_LINES = 20

_Rows = Iterator[tuple[int, dict[str, str]]]
"""Each row's line number, and its cells by column."""


def read_table(path: Path, text_columns: Sequence[str]) -> list[Clip]:
    """The text is that of the first of `text_columns` that the table has."""
    text, folder, clips = read_file(path), path.parent, []
    rows = _json_rows if text.lstrip().startswith("{") else _delimited_rows
    for number, row in rows(text, path):
        audio = next(filter(None, map(row.get, PATH_COLUMNS)), None)
        if not audio or "\0" in audio:
            raise TranscriptError(f"{path}, line {number}, names no recording. Give it a path.")
        said = next((row.pop(column) for column in text_columns if column in row), None)
        start, end = _span(row, f"{path}, line {number}") if row.get("offset") else (0.0, None)
        clips.append(Clip(audio, audio, folder, said, None, start, end, row))
    uses = Counter(clip.audio for clip in clips)
    return [
        replace(c, name=f"{c.audio} at {c.start:.10g} s")
        if uses[c.audio] > 1 and c.columns.get("offset")
        else c
        for c in clips
    ]


def _span(row: dict[str, str], place: str) -> tuple[float, float | None]:
    start = seconds(row["offset"], place)
    length = seconds(row.get("duration") or "0", place)
    return start, start + length if length else None


def seconds(cell: str, place: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e8:
        raise TranscriptError(f"{place}: {cell!r:.40} is not a time in seconds. Mend it.")
    return value


def _json_rows(text: str, path: Path) -> _Rows:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            yield number, {column_name(k): _as_cell(v) for k, v in record.items() if v is not None}
        except (ValueError, AttributeError, RecursionError) as error:
            raise TranscriptError(
                f"{path}, line {number}, is no JSON object. Put one object on each line."
            ) from error


def _as_cell(value: object) -> str:
    return str(value).encode(errors="replace").decode().strip()  # JSON can hold half a character.


def _delimited_rows(text: str, path: Path) -> _Rows:
    lines = text.split("\n")
    first, delimiter, header = _heading(lines, path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold hours of talk.
    for number, cells in _cells(lines[first:], delimiter, path, first):
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise TranscriptError(
                f"{path}, line {number}, has {len(cells)} cells under {len(header)} headings. "
                f"Put quotes around a text that holds {delimiter!r}."
            )
        is_comment = cells and cells[0].startswith("# ")
        if any(cells) and not is_comment and column_name(cells[0]) != (header[0] or None):
            yield number, dict(zip(header, itertools.chain(cells, itertools.repeat(""))))  # noqa: B905


def _heading(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The index of the first line of data, the delimiter and the names of the columns."""
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            names = list(map(column_name, cells))
            if sum(map(bool, names)) > 1 and not set(names).isdisjoint(PATH_COLUMNS):
                return index + 1, delimiter, names
            is_path = PurePath(cells[0]).suffix.lower() in MEDIA_SUFFIXES
            if is_path and cells[1:] and not re.search("[\t,;|]", cells[0]):
                return index, delimiter, ["path", "text"]
    raise TranscriptError(
        f"{path} has no column of recordings. Head one column `path` and another `text`."
    )


def _cells(lines: list[str], delimiter: str, path: Path, skipped: int) -> list[tuple[int, list]]:
    """Spreadsheets quote the cells of a TSV. Common Voice does not, and its quotes are text."""
    body = io.StringIO("\n".join(lines), newline="")
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    try:
        rows = [(skipped + reader.line_num, cells) for cells in reader]
        if not any("\n" in cell and "\t" in cell for _, cells in rows for cell in cells):
            return rows
    except csv.Error as error:
        if delimiter in ",;":
            raise TranscriptError(
                f"{path}, line {skipped + reader.line_num}, has a quote that does not end its "
                "cell. Double the quotes inside a cell, or save the table as TSV."
            ) from error
    return [(number, line.split(delimiter)) for number, line in enumerate(lines, skipped + 1)]
