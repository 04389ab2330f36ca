"""How much it hurts a reader to have a line end between two words."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from mlx_speech.core.results import Word
from mlx_speech.text.scripts import width
from mlx_speech.text.sentences import TITLES, ends_clause, ends_sentence

_BOUND, _NAME = 3000.0, 300.0
_READING_RATE = 17  # Cells a second, which most adults keep up with.
_SHORTEST_READING_SECONDS = 1.0
_LEANS_FORWARD = {
    *("a", "an", "the", "of", "to", "in", "on", "at", "for", "and", "or", "my", "his", "our", "i")
}
_OPENS_CLAUSE = {"and", "but", "or", "that", "which", "who", "when", "because", "if"}
_RANK = re.compile(
    "captain|colonel|commander|lieutenant|sergeant|general|major|admiral|officer|president|"
    "minister|senator|governor|mayor|judge|doctor|professor|mister|missus|miss|sir|dame|lord|lady|"
    "king|queen|prince|princess|saint|father|reverend|herr|frau|monsieur|madame|señora?|signora?"
)
_NAME_PARTICLES = {"van", "von", "de", "der", "den", "da", "di", "del", "la", "le", "bin", "al"}
_INITIALS = re.compile(r"(?!I\.$)([^\W\d_]\.)+")
_NUMBER = re.compile(
    r".*\d|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|half|"
    r"(twen|thir|for|fif|six|seven|eigh|nine)ty(-\w+)?|hundred|thousand|[mb]illion|trillion"
)
_UNIT = re.compile(
    r"(kilo|centi|milli|micro|mega|giga|tera)?(met(er|re)|gram|lit(er|re)|watt|byte|hertz|second)s?|"
    r"(minute|hour|day|week|month|year|mile|yard|pound|ounce|ton|tonne|gallon|degree|dollar|euro|"
    r"cent|kilo|volt|acre|knot)s?|feet|foot|inch(es)?|per|percent|o'clock|[ap]\.?m"
)
_PUNCTUATION = ".,;:!?…\"'“”‘’()[]«»"
TIE = "\u2007"
"""Forbids a break, and is then written as an ordinary space."""
_UNBREAKABLE_SPACES = ("\u00a0", "\u202f", TIE)


def reading_seconds(text: str) -> float:
    return max(max(width(text), len(text)) / _READING_RATE, _SHORTEST_READING_SECONDS)


def break_costs(words: Sequence[Word]) -> Iterator[float]:
    """For each pair of neighbours. It is 0 between sentences."""
    titled = False
    for before, after in itertools.pairwise(words):
        left, right = before.word.strip(), after.word.strip()
        opening = left.lstrip(_PUNCTUATION)
        abbreviated = opening.capitalize() in TITLES or (
            opening.isupper() and bool(_INITIALS.fullmatch(opening))
        )
        unpunctuated = abbreviated or left[-1:].isalnum()
        titled |= abbreviated or _is_title(opening)
        in_name = (
            unpunctuated and (right[:1].isupper() or right in _NAME_PARTICLES) and right != "I"
        )
        titled &= in_name
        if titled or _is_quantity(left, right) or after.word.startswith(_UNBREAKABLE_SPACES):
            yield _BOUND + _cost(before, after)
        elif (in_name and opening[:1].isupper() and opening != "I") or _is_stray_mark(left, right):
            yield _NAME + _cost(before, after)
        else:
            yield _cost(before, after)


def _is_title(word: str) -> bool:
    return bool(_RANK.fullmatch(word.lower())) or f"{word}." in TITLES


def _is_quantity(left: str, right: str) -> bool:
    left, right = left.lower().lstrip(_PUNCTUATION), right.lower().rstrip(_PUNCTUATION)
    if left and right[:1].isdigit() and unicodedata.category(left[-1]) == "Sc":
        return True
    if not _NUMBER.fullmatch(left):
        return False
    # No list has every language's units, so what follows a figure stays with it.
    if left[-1].isdigit():
        return right not in _LEANS_FORWARD | _OPENS_CLAUSE or right == "in"
    return bool(_UNIT.fullmatch(right) or _NUMBER.fullmatch(right))


def _is_stray_mark(left: str, right: str) -> bool:
    return left in ("-", "«", "(", "¿", "¡") or not right.strip("!?:;»),.…")


def _cost(before: Word, after: Word) -> float:
    if ends_sentence(before.word):
        return 0.0
    if ends_clause(before.word):
        return 3.0
    if before.word.strip().lower() in _LEANS_FORWARD:
        return 20.0
    if after.start - before.end >= 0.4:
        return 7.0
    if not after.word[:1].isspace():
        return 18.0  # Scripts without spaces between words have them between phrases.
    return 10.0 if after.word.strip().lower() in _OPENS_CLAUSE else 14.0
