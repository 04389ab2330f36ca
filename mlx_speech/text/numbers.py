"""Spoken numbers as digits, by text2num."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import text_to_num

from mlx_speech.core.replacements import DIGIT_LANGUAGES
from mlx_speech.text.identify import language_odds

_SCALES = ("hundred", "thousand", "million", "billion", "trillion")
_YEAR = re.compile(r"(19|20) \d\d")
_OWN_WORD_LETTERS = 6  # A shorter number, such as "ten", is often a word of another language.


@dataclass(frozen=True)
class Spoken:
    """A word as text2num takes it."""

    letters: str
    follows_a_mark: bool

    def text(self) -> str:
        return self.letters

    def nt_separated(self, previous: "Spoken") -> bool:
        return self.follows_a_mark

    def not_a_number_part(self) -> bool:
        return False


@functools.lru_cache(4096)
def may_be_number(letters: str, language: str | None) -> bool:
    """With no language, in any that is known."""
    if language is None:
        return any(may_be_number(letters, each) for each in DIGIT_LANGUAGES)
    return language in DIGIT_LANGUAGES and (
        bool(_found([Spoken(letters, False)], language, 0)) or (letters, language) == ("a", "en")
    )


def numbers(
    before: Sequence[Spoken], run: Sequence[Spoken], language: str | None
) -> Iterator[tuple[int, int, str]]:
    """The (first, stop, digits) of each number in `run`. `before` is only context."""
    if not (language := language or _likely_language(before, run)):
        return
    words, skipped = [*before, *run], len(before)
    found = [each for each in _found(words, language, 3) if each[0] >= skipped]
    if language == "en" and _YEAR.fullmatch(" ".join(digits for *_, digits in found)):
        (first, middle, century), (second, stop, year) = found
        if middle == second and not words[second].follows_a_mark:
            found = [(first, stop, century + year)]
    for first, stop, digits in found:
        scale, previous = words[first].letters, words[first - 1].letters if first else ""
        if language == "en" and scale in _SCALES:
            # "A hundred" is a number. "Half a million" and "a few thousand" stay as they are.
            half = "half" in (word.letters for word in words[max(0, first - 2) : first])
            if previous != "a" or half or first == skipped:
                continue
            first -= 1
        elif previous[-1:].isdigit() and digits.endswith("000"):  # As in "5 Millionen".
            continue
        yield first - skipped, stop - skipped, digits


def _found(words: Sequence[Spoken], language: str, smallest: int) -> list[tuple[int, int, str]]:
    """Alone, a number under `smallest` stays a word."""
    found = text_to_num.find_numbers(list(words), language, smallest)
    return [(each.start, each.end, each.text) for each in found]


def _likely_language(before: Sequence[Spoken], run: Sequence[Spoken]) -> str | None:
    def letters(language: str) -> int:
        spans = itertools.chain(*(run[a:b] for a, b, _ in _found(run, language, 0)))
        return sum(len(word.letters) for word in spans)

    if letters(best := max(DIGIT_LANGUAGES, key=letters)) >= _OWN_WORD_LETTERS:
        return best
    odds = language_odds(" ".join(word.letters for word in (*before, *run)))
    return likeliest if (likeliest := next(iter(odds))) in DIGIT_LANGUAGES else None
