"""Replacements as people give them: a mapping, a text file or a spreadsheet's table."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, expanded, read_text
from mlx_speech.core.sheets import rows_of, under_headings
from mlx_speech.core.wordlists import word_set

Replacements = StrPath | Mapping[str, str] | Sequence[StrPath]
Pairs = tuple[tuple[str, str], ...]
DIGIT_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt", "da")
"""Those whose numbers text2num reads."""
_PUNCTUATION_LANGUAGES = ("en", "de", "es", "fr")

_MOST, _LONGEST_HEARD, _LONGEST_WRITTEN = 10_000, 200, 10_000
_HEARD = word_set(
    """heard spoken said say from find search original word term phrase text old wrong incorrect
    error mistake misheard before source input pattern trigger shortcut abbreviation key alt
    falsch suchen gehört gesprochen von wort ancien faux chercher rechercher entendu mot avant
    antiguo incorrecto buscar oído palabra ante oud fout zoeken vecchio errato cerca"""
)
_WRITTEN = word_set(
    """written write to replace replacement respelling pronunciation phoneme new right correct
    corrected correction fix after target output substitute substitution expansion value result
    spelling with neu richtig ersetzen ersatz geschrieben nach korrektur nouveau juste remplacer
    remplacement écrit aprè nuevo correcto reemplazar reemplazo escrito despué nieuw goed vervangen
    nuovo corretto sostituisci"""
)
_FILLING = word_set("what by as it i should be form version name column durch par por con")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


def parse_replacements(given: Replacements, option: str = "replace") -> Pairs:
    """(heard, written) pairs. Of two that hear the same, the later counts."""
    files = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(each, str | os.PathLike) for each in files):
        pairs = dict(pair for each in files for pair in _read(cast(StrPath, each)))
    elif isinstance(given, Mapping) and all(isinstance(t, str) for t in (*given, *given.values())):
        pairs = dict(given)
    else:
        raise OptionError(
            f"{option} must be a file, a list of files, or a mapping from text to text."
        )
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


def check_dictation(language: str | None, digits: bool, spoken_punctuation: bool) -> None:
    asked: dict[str, Sequence[str]] = {"digits": DIGIT_LANGUAGES} if digits else {}
    asked |= {"spoken_punctuation": _PUNCTUATION_LANGUAGES} if spoken_punctuation else {}
    for option, known in asked.items():
        if language not in (None, *known):
            raise OptionError(f"{option} knows {', '.join(known)} only. Leave it out.")


def _read(path: StrPath) -> Iterator[tuple[str, str]]:
    text = read_text(path)
    lines = [line for line in text.split("\n") if line.strip() and line.lstrip()[:2] != "# "]
    if any("=>" in line for line in lines[:2]):
        rows = [[cell.strip() for cell in line.split("=>", 1)] for line in lines]
    elif expanded(path).suffix.lower() == ".csv" or "\t" in text:
        rows = _without_heading(rows_of(text, str(path)))
    else:
        rows = [[line] for line in lines]
    for row in rows:
        if len(row) < 2 or any(row[2:]):
            raise OptionError(
                f"{path} has the line {', '.join(row)[:60]!r}. "
                "Write each as `old => new`, or save two columns as CSV."
            )
        yield row[0], re.sub(r"\\([nt\\])", lambda found: _ESCAPES[found[1]], row[1])


def _without_heading(rows: list[list[str]]) -> list[list[str]]:
    """Under a looser heading, such as "Old text, Replace with", the columns keep their order."""

    def names_a_column(cell: str) -> bool:
        words = [each.removesuffix("s") for each in re.findall(r"[^\W\d_]+", cell.lower())]
        return 0 < len(words) < 4 and set(words) <= _HEARD | _WRITTEN | _FILLING

    if (found := under_headings(rows, _HEARD, _WRITTEN)) is not rows:
        return found
    first = list(filter(None, rows[0])) if rows else []
    return rows[len(first) == 2 and all(map(names_a_column, first)) :]
