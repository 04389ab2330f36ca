"""Phrases, and the places in a text that sound like one of them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from mlx_speech.text.sounds import sound_of
from mlx_speech.text.words import WORD, spelling

_LEAST_LIKENESS = 60  # Per cent.
_MOST_FOR_A_PLACE = 6
_SPARE_WORDS = 2  # A name can be heard as so many more words than it has.
_JOINT = re.compile(r"[ '’./&-]|")
_ENOUGH_TO_SHOUT = 10  # So many phrases with no small letter are no list of abbreviations.


class Match(NamedTuple):
    """Characters of a text, and a phrase that may have been said there."""

    start: int
    stop: int
    phrase: str
    likeness: float
    listed: bool = False
    """Whether the text has the phrase's very letters."""


class Lexicon:
    def __init__(self, phrases: Sequence[str]) -> None:
        if len(phrases) >= _ENOUGH_TO_SHOUT and not any(map(str.islower, "".join(phrases))):
            phrases = [each.lower() for each in phrases]
        owners = (each[:-2] for each in phrases if each.endswith(("'s", "’s")))
        self.phrases = [each for each in dict.fromkeys([*phrases, *owners]) if sound_of(each)]
        self._sounds = list(map(sound_of, self.phrases))
        self._by_letters = {spelling(each): each for each in reversed(self.phrases)}
        sizes = (len(WORD.findall(each)) for each in self.phrases)
        self._most_words = max(sizes, default=0) + _SPARE_WORDS

    def places(self, text: str) -> Iterator[tuple[int, int]]:
        """Each run of words that could be one phrase."""
        words = [each.span() for each in WORD.finditer(text)]
        for index, (start, stop) in enumerate(words):
            if stop - start < 3 and text[start - 1 : start] in ("'", "’") and index:
                continue
            yield start, stop
            for (_, end), (begin, last) in itertools.pairwise(words[index:][: self._most_words]):
                if not _JOINT.fullmatch(text[end:begin]):
                    break
                yield start, last

    def listed(self, text: str) -> Iterator[Match]:
        """The places that have a phrase already, in any case and perhaps with a plural's ending."""
        for start, stop in self.places(text):
            letters = spelling(text[start:stop])
            for ending in ("", "s", "es"):
                if text[start:stop].lower().endswith(ending) and (
                    phrase := self._by_letters.get(letters.removesuffix(ending))
                ):
                    if text[start:stop].count(" ") <= phrase.count(" ") or not ending:
                        end = start + len(text[start : stop - len(ending)].rstrip("'’"))
                        yield Match(start, end, phrase, 1.0, listed=True)
                    break

    def near(self, text: str, places: Sequence[tuple[int, int]]) -> Iterator[Match]:
        """The likest few phrases for each place, and for each without a plural's ending."""
        stems = [(a, b - 1) for a, b in places if text[b - 1] == "s" and text[b - 2].isalpha()]
        places = [*places, *stems]
        sounds = [sound_of(text[start:stop]) for start, stop in places]
        table = process.cdist(
            sounds, self._sounds, scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS, dtype=np.uint8
        )
        for (start, stop), row in zip(places, table, strict=True):
            found, words = np.flatnonzero(row), text[start:stop].split()
            for index in found[np.argsort(~row[found], kind="stable")[:_MOST_FOR_A_PLACE]]:
                # A phrase may not swallow a neighbour that brings it no closer.
                shorter = (sound_of("".join(each)) for each in (words[1:], words[:-1]))
                if all(round(fuzz.ratio(s, self._sounds[index])) < row[index] for s in shorter):
                    yield Match(start, stop, self.phrases[index], int(row[index]) / 100)
