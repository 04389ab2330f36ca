"""A word on its way through the passes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.results import Word
from mlx_speech.text.breaks import split_words
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import spread

STOPS = ",.;:!?…、。，！？"


class Mark(NamedTuple):
    """Dictated punctuation, or a break."""

    text: str
    opens: bool = False
    capital: bool = False
    """Whether the next word takes one, whatever the mark."""


class Item(NamedTuple):
    word: Word
    language: str | None = None
    place: int = 0
    """Its segment's number."""
    written: bool = False
    """Whether it is a result, which nothing rewrites again."""
    mark: Mark | None = None
    """If it has one, its text is what the model wrote after the command."""

    @property
    def text(self) -> str:
        return self.word.word

    @property
    def opening(self) -> str:
        return edges(self.text)[0]

    @property
    def core(self) -> str:
        return edges(self.text)[1]

    @property
    def closing(self) -> str:
        return edges(self.text)[2]

    @property
    def letters(self) -> str:
        """As the tables have them."""
        plain = unicodedata.normalize("NFC", self.core).lower().replace("’", "'")
        return "" if self.written else plain

    @property
    def ends_sentence(self) -> bool:
        return ends_sentence(self.text.rstrip())

    def with_text(self, text: str) -> "Item":
        return self._replace(word=replace(self.word, word=text))


def is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] in "PZC" and character not in "#%&@"


def edges(text: str) -> tuple[str, str, str]:
    """The space and marks before a word, the word, and the marks after it."""
    first, stop = 0, len(text)
    while stop and is_mark(text[stop - 1]):
        stop -= 1
    while first < stop and is_mark(text[first]):
        first += 1
    return text[:first], text[first:stop], text[stop:]


def touch(before: Item, after: Item) -> bool:
    """Whether no mark and no line break lies between them."""
    return not (before.closing or after.opening.strip(" \u00a0\u202f"))


def capitalized(text: str) -> str:
    """Only a plain word: "iPhone" and an address stay."""
    opening, core, _ = edges(next(iter(split_words(text)), ""))
    if core.islower() and all(c.isalpha() or c in "'’-" for c in core):
        return opening + core[0].title() + text[len(opening) + 1 :]
    return text


def marking(heard: Sequence[Item], mark: Mark) -> Item:
    return heard[0].with_text(heard[-1].closing)._replace(written=True, mark=mark)


def rewritten(heard: Sequence[Item], text: str) -> list[Item]:
    """With the outer marks of the old words."""
    return timed(heard, heard[0].opening + text + heard[-1].closing)


def timed(heard: Sequence[Item], text: str) -> list[Item]:
    """New words at the times of the old. They stay in the first segment, to overlap no other."""
    old = [item.word for item in heard if item.place == heard[0].place]
    texts = split_words(text) or [""]
    texts[-1] += text[len(text.rstrip()) :]
    spans = [(word.start, word.end) for word in old]
    if len(texts) != len(old):
        spans = spread(texts, old[0].start, max(old[0].start, old[-1].end))
    least = min((item.word for item in heard), key=lambda word: word.probability)
    return [
        heard[0]._replace(word=replace(least, word=each, start=start, end=end), written=True)
        for each, (start, end) in zip(texts, spans, strict=True)
    ]
