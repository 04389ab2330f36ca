"""Replacements as people give them: a mapping, a text file or a spreadsheet's table."""

import os
import re
from collections.abc import Iterator, Mapping

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, expanded, read_text
from mlx_speech.core.sheets import rows_of, under_headings

Replacements = StrPath | Mapping[str, str]
Pairs = tuple[tuple[str, str], ...]
DIGIT_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt", "da")
"""Those whose numbers text2num reads."""

_MOST, _LONGEST_HEARD, _LONGEST_WRITTEN = 10_000, 200, 10_000
_HEARD = ("heard", "spoken", "from", "find", "search", "original", "word")
_WRITTEN = ("written", "to", "replace", "replacement", "respelling", "pronunciation", "phonemes")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


def parse_replacements(given: Replacements, option: str = "replace") -> Pairs:
    """(heard, written) pairs. Of two that hear the same, the later counts."""
    if isinstance(given, str | os.PathLike):
        pairs = dict(_read(given))
    elif isinstance(given, Mapping) and all(isinstance(t, str) for t in (*given, *given.values())):
        pairs = dict(given)
    else:
        raise OptionError(f"{option} must be a file, or a mapping from text to text.")
    if len(pairs) > _MOST:
        raise OptionError(f"Got {len(pairs)} replacements. Keep at most {_MOST}.")
    for heard, written in pairs.items():
        if not any(map(str.isalnum, heard)):
            raise OptionError(f"{heard[:30]!r} has no word to replace. Give one before the =>.")
        if len(heard) > _LONGEST_HEARD or len(written) > _LONGEST_WRITTEN:
            raise OptionError(
                f"The replacement of {heard[:30]!r} is too long. "
                f"Hear at most {_LONGEST_HEARD} characters, and write at most {_LONGEST_WRITTEN}."
            )
    return tuple(pairs.items())


def check_digits(language: str | None) -> None:
    if language not in (None, *DIGIT_LANGUAGES):
        raise OptionError(
            f"digits knows the numbers of {', '.join(DIGIT_LANGUAGES)} only. Leave it out."
        )


def _read(path: StrPath) -> Iterator[tuple[str, str]]:
    text = read_text(path)
    lines = [line for line in text.split("\n") if line.strip() and line.lstrip()[:2] != "# "]
    if any("=>" in line for line in lines[:2]):
        rows = [[cell.strip() for cell in line.split("=>", 1)] for line in lines]
    elif expanded(path).suffix.lower() == ".csv" or "\t" in text:
        rows = under_headings(rows_of(text, str(path)), _HEARD, _WRITTEN)
    else:
        rows = [[line] for line in lines]
    for row in rows:
        if len(row) < 2 or any(row[2:]):
            raise OptionError(
                f"{path} has the line {', '.join(row)[:60]!r}. "
                "Write each as `old => new`, or save two columns as CSV."
            )
        yield row[0], re.sub(r"\\([nt\\])", lambda found: _ESCAPES[found[1]], row[1])
