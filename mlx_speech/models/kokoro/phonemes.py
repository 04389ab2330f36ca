"""The other languages as phonemes, a phrase at a time, and which word each phoneme belongs to."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from mlx_speech.models.kokoro.markup import GIVEN, Given
from mlx_speech.models.kokoro.symbols import MARKS, PRIMARY, Owned
from mlx_speech.text.reading.rules import LETTER_STOP

Phonemize = Callable[[str], str]
_LATIN = r"[A-Za-zÀ-ɏ](?:[ '-]?[A-Za-zÀ-ɏ])*"
_CLOSING = ";:,.!?…)”"


class PhraseSounds:
    def __init__(self, phonemize: Phonemize, english: Phonemize | None = None) -> None:
        """english: for the Latin letters of a language that is written without spaces."""
        self._own, self._english = phonemize, english

    def __call__(self, texts: Sequence[str], given: Given) -> list[Owned]:
        """texts: what is said for each written word, with the space before it."""
        cuts = re.compile(f"([{MARKS}]|{GIVEN.pattern})")
        pieces = [(p, owner) for owner, text in enumerate(texts) for p in cuts.split(text) if p]
        found: list[Owned] = []
        for is_cut, run in itertools.groupby(pieces, lambda each: bool(cuts.match(each[0]))):
            parts, owners = zip(*run, strict=True)
            if not is_cut:
                found += [(" ", None)] * (parts[0][0] == " ")
                found += self._phrase(parts, owners)
                found += [(" ", None)] * (parts[-1][-1] == " ")
            for part, owner in zip(parts, owners, strict=True) if is_cut else ():
                if part in MARKS:
                    found.append((part, None))
                else:
                    found += ((symbol, owner) for symbol in given.sound(part, self._said))
                found += [(" ", None)] * bool(self._english and part not in '(“"')
        return list(_tidily_spaced(found))

    def _phrase(self, words: Sequence[str], owners: Sequence[int]) -> Iterator[Owned]:
        """A word sounds otherwise in company, and may join the next. Alone, it shows its place."""
        whole, alone = self._said("".join(words)), list(map(self._said, words))
        apart = [owner for each, owner in zip(alone, owners, strict=True) for _ in f"{each} "]
        for code in Levenshtein.opcodes(whole, " ".join(alone)):
            for offset, symbol in enumerate(whole[code.src_start : code.src_end]):
                place = code.dest_start + offset * (code.tag != "delete")
                yield symbol, None if symbol == " " else apart[place]

    def _said(self, text: str) -> str:
        text = text.replace(PRIMARY, "").replace(LETTER_STOP, " ")
        parts = re.split(f"({_LATIN})", text) if self._english else [text]
        ways = itertools.cycle([self._own, self._english or self._own])
        return " ".join(way(p.strip()) for p, way in zip(parts, ways, strict=False) if p.strip())


def _tidily_spaced(symbols: list[Owned]) -> Iterator[Owned]:
    last = " "
    for each, following in itertools.pairwise([*symbols, (" ", None)]):
        if each[0] != " " or (last not in " (“" and following[0] not in f" {_CLOSING}"):
            last = each[0]
            yield each
