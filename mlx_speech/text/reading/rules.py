"""Rules that say what is read for figures, symbols and abbreviations."""

import datetime
import functools
import re
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

from icu4py.messageformat import MessageFormat

LETTER_STOP = "\u2024"
"""Follows a letter that is spelled out. It looks like a full stop, and ends no sentence."""

Owner = TypeVar("Owner")
Rule = Callable[[re.Match[str], Owner], str | None]
"""Gives the words for a match, or None to leave it to the later rules."""


class Reader(Protocol):
    def replacements(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the words of each stretch that is not read as it is spelled."""


class Rules(Generic[Owner]):
    """Of those that match at a place, the first one wins."""

    def __init__(self) -> None:
        self._rules: list[tuple[re.Pattern[str], Rule[Owner]]] = []

    def __call__(self, pattern: str) -> Callable[[Rule[Owner]], Rule[Owner]]:
        def register(rule: Rule[Owner]) -> Rule[Owner]:
            self._rules.append((re.compile(pattern), rule))
            return rule

        return register

    def fixed(self, words_by_pattern: dict[str, str]) -> None:
        for pattern, words in words_by_pattern.items():
            self(pattern)(_saying(words))

    def replacements(self, text: str, owner: Owner) -> Iterator[tuple[int, int, str]]:
        done = 0
        for place in re.finditer(r"[^\W\d_\u3000-\u9fff]+|\d+|\S", text):
            start = max(done, place.start())
            for pattern, rule in self._rules if start < place.end() else ():
                match = pattern.match(text, start)
                if match and match[0] and (words := rule(match, owner)) is not None:
                    yield start, (done := match.end()), words
                    break


def _saying(words: str) -> Rule[object]:
    return lambda match, owner: words


def formatted(value: int | datetime.date, pattern: str, language: str) -> str:
    """By one of ICU's patterns, such as `spellout`."""
    return _formatter(pattern, language).format({"n": value}).replace("\xad", "")


@functools.cache
def _formatter(pattern: str, language: str) -> MessageFormat:
    return MessageFormat(f"{{n,{pattern}}}", language)
