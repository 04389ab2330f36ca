"""Hotwords as people give them: a list, a mapping, a string, a text file or a spreadsheet's."""

import functools
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded, names_a_file, read_text
from mlx_speech.core.sheets import rows_of, under_headings

MAX_HOTWORDS = 10_000
MAX_HOTWORD_LENGTH = 200
_BOOST = r"(?:[-+]?\d+(?:[.,]\d+)?(?:E[-+]\d\d)?|-inf)"
_BOOST_SUFFIX = re.compile(rf"(.*?)(?:\t\s*|(?<!\d):)({_BOOST})")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff]")
_HEADINGS = {"name", "word", "hotword", "keyword", "phrase", "term"}
# In a first row, these are a boost that went wrong, and no heading.
_NO_HEADING = re.compile(r"(?i)#?n/?a|nan|none|null|nil|tbd|default|high|medium|low|\W*|[-+]?\d.*")

Hotwords = str | os.PathLike[str] | Iterable[str] | Mapping[str, float]
Entries = Iterable[tuple[str, float | None]]
Boosts = tuple[tuple[str, float | None], ...]


class Hotlist(Boosts):
    """Phrases, each with its boost or None. A long list is walked once, and not for each clip."""

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    @functools.cached_property
    def wanted(self) -> Boosts:
        return tuple((phrase, boost) for phrase, boost in self if (boost or 0) >= 0)

    @functools.cached_property
    def unwanted(self) -> tuple[tuple[str, float], ...]:
        return tuple((phrase, boost) for phrase, boost in self if boost and boost < 0)

    @functools.cached_property
    def for_a_search(self) -> Boosts:
        """Those with a boost, and those whose script does not show what sounds like them."""
        return tuple((p, boost) for p, boost in self.wanted if boost or _UNSPACED.search(p))


def parse_hotwords(hotwords: Hotwords) -> Hotlist:
    """From a mapping, a list, a file or a comma-separated string."""
    entries: Entries
    if isinstance(hotwords, Hotlist):
        return hotwords
    if isinstance(hotwords, os.PathLike) or (isinstance(hotwords, str) and names_a_file(hotwords)):
        return hotwords_in(read_text(path := expanded(hotwords)), path)
    if isinstance(hotwords, str):
        entries = map(_split_boost, re.split("[,，\n]", hotwords))
    elif isinstance(hotwords, Mapping):
        entries = hotwords.items()
    else:
        entries = (
            (each, None) for each in (hotwords if isinstance(hotwords, Iterable) else [hotwords])
        )

    entries = tuple(entries)
    if strangers := [text for text, _ in entries if not isinstance(text, str)]:
        raise OptionError(f"Hotword {strangers[0]!r} is not text. Give a list of phrases.")
    for phrase, boost in entries:
        if boost is not None:
            check_range(f"The boost of {phrase!r}", boost, -math.inf, 20)
    return _checked(entries)


@functools.lru_cache(4)
def _checked(entries: Boosts) -> Hotlist:
    phrases = {" ".join(unicodedata.normalize("NFC", text).split()): b for text, b in entries}
    phrases.pop("", None)
    if len(phrases) > MAX_HOTWORDS:
        raise OptionError(f"Got {len(phrases)} hotwords. Keep at most {MAX_HOTWORDS}.")
    for phrase in phrases:
        if len(phrase) > MAX_HOTWORD_LENGTH or "\0" in phrase:
            raise OptionError(
                f"Hotword {phrase[:30]!r} is not a phrase of at most {MAX_HOTWORD_LENGTH} "
                "characters. Put one phrase on each line of a UTF-8 file."
            )
    return Hotlist(phrases.items())


@functools.lru_cache(4)
def hotwords_in(text: str, path: Path) -> Hotlist:
    """text: the file's."""
    return parse_hotwords(cast(Hotwords, dict(_entries(text, path))))


def _entries(text: str, path: Path) -> Entries:
    if path.suffix.lower() in (".csv", ".tsv"):
        return _from_table(text, str(path))
    if text.lstrip().startswith(('["', "[\n", '{"', "{\n")):
        raise OptionError(f"{path} is JSON. Put one phrase on each line of a text file.")
    return (_split_boost(line) for line in text.splitlines() if not line.lstrip().startswith("# "))


def _from_table(text: str, name: str) -> Entries:
    """One row or column of phrases. A column may have boosts beside it, and a heading above."""
    table = under_headings(rows_of(text, name), _HEADINGS, ("boost", "weight", "score"))
    rows = [list(filter(None, row)) for row in table]

    def is_entry(row: list[str]) -> bool:
        return len(row) == 1 or (len(row) == 2 and bool(re.fullmatch(_BOOST, row[1])))

    headed = (n for n, row in enumerate(rows[:5]) if not is_entry(row) and _is_heading(row[0]))
    rows = rows[next(headed, 0) :]  # A spreadsheet can put a title above the heading.
    if len(rows) == 1 and not is_entry(rows[0]):
        return map(_split_boost, rows[0])
    has_boosts = any(row[1:] for row in rows[1:])
    is_odd = has_boosts and not is_entry(rows[0]) and not _NO_HEADING.fullmatch(rows[0][1])
    if rows[1:] and (_is_heading(rows[0][0]) or is_odd):
        del rows[0]
    if odd := next((row for row in rows if not is_entry(row)), None):
        raise OptionError(
            f"{name} has a row of several columns, {', '.join(odd)[:60]!r}. "
            "Keep one column of phrases, and at most one of boosts."
        )
    return (
        (row[0], float(row[1].replace(",", "."))) if row[1:] else _split_boost(row[0])
        for row in rows
    )


def _is_heading(cell: str) -> bool:
    return cell.lower().removesuffix("s") in _HEADINGS


def _split_boost(entry: str) -> tuple[str, float | None]:
    """`phrase:2.5`, or a tab in place of the colon. "Apollo: 13" and "John 3:16" stay whole."""
    if len(entry) < 2 * MAX_HOTWORD_LENGTH and (match := _BOOST_SUFFIX.fullmatch(entry.strip())):
        return match[1], float(match[2].replace(",", "."))
    return entry, None
