"""What a transcript got wrong, word by word."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rapidfuzz.distance import Editops, Levenshtein

from mlx_speech.text.scripts import has_unspaced

_PASSAGE = 50  # Words or characters: longer than most runs of errors.
_PIECE, _TRIES = 4000, 200
_ANCHOR_WORDS, _ANCHOR_CHARACTERS = 10, 40


def _pieces(said: Sequence[str], written: Sequence[str]) -> list[tuple[slice, slice]]:
    """Long texts are cut within passages that each has just once, to keep the time linear."""
    cuts, length = [(0, 0)], _ANCHOR_CHARACTERS if isinstance(said, str) else _ANCHOR_WORDS
    if len(said) > 2 * _PIECE:
        letters: dict[str, str] = {}
        ours, theirs = (
            "".join(letters.setdefault(unit, chr(len(letters) % 0x110000)) for unit in units)
            for units in (said, written)
        )
        for first in range(_PIECE, len(said) - _PIECE, _PIECE):
            for at in range(first, first + _TRIES):
                # A passage that has moved far is no anchor.
                anchor, step = ours[at : at + length], at - cuts[-1][0]
                place = theirs.find(
                    anchor, cuts[-1][1] + step * 4 // 5, cuts[-1][1] + step * 5 // 4
                )
                if place >= 0 and ours.count(anchor) == theirs.count(anchor) == 1:
                    cuts.append((at + length // 2, place + length // 2))
                    break
    ends = itertools.pairwise([*cuts, (len(said), len(written))])
    return [(slice(a, b), slice(c, d)) for (a, c), (b, d) in ends]


def _edits(said: Sequence[str], written: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each one's kind, and its place in both."""
    for ours, theirs in _pieces(said, written):
        for edit in Levenshtein.editops(said[ours], written[theirs]):
            yield edit.tag, ours.start + edit.src_pos, theirs.start + edit.dest_pos


def word_errors(reference: str, hypothesis: str) -> tuple[int, int, int]:
    """Substitutions, deletions and insertions."""
    if reference == hypothesis:
        return 0, 0, 0
    tags = [kind for kind, _, _ in _edits(reference.split(), hypothesis.split())]
    return tags.count("replace"), tags.count("delete"), tags.count("insert")


def character_errors(reference: str, hypothesis: str) -> int:
    pieces = _pieces(reference, hypothesis)
    return sum(Levenshtein.distance(reference[ours], hypothesis[theirs]) for ours, theirs in pieces)


def units(text: str, by_character: bool) -> Sequence[str]:
    return text.replace(" ", "") if by_character else text.split()


def by_passage(said: Sequence[str], written: Sequence[str]) -> list[tuple[int, int]]:
    """The errors in each passage of the reference, and its length."""
    last = max(0, len(said) - 1)
    errors = Counter(min(at, last) // _PASSAGE for _, at, _ in _edits(said, written))
    firsts = enumerate(range(0, len(said), _PASSAGE))
    return [(errors[index], min(_PASSAGE, len(said) - first)) for index, first in firsts]


def stretches(
    said: Sequence[str], written: Sequence[str]
) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Both texts in step: whether they agree for a stretch, and what each has there."""
    found: list[Any] = list(_edits(said, written))
    for op in Editops(found, len(said), len(written)).as_opcodes():
        yield (
            op.tag == "equal",
            said[op.src_start : op.src_end],
            written[op.dest_start : op.dest_end],
        )


class Phrases:
    """Counts hotwords in normalised text."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_size: dict[tuple[bool, int], set[tuple[str, ...]]] = {}
        for phrase in filter(None, phrases):
            parts = tuple(units(phrase, unspaced := has_unspaced(phrase)))
            self._by_size.setdefault((unspaced, len(parts)), set()).add(parts)
        self.words = {word for own in self._by_size.values() for parts in own for word in parts}

    def errors(self, reference: str, hypothesis: str) -> int:
        """Those on a listed word, as the LibriSpeech biasing benchmark counts them."""
        said, written = reference.split(), hypothesis.split()
        return sum(
            (written[place] if kind == "insert" else said[at]) in self.words
            for kind, at, place in (_edits(said, written) if self.words else ())
        )

    def count(self, text: str) -> Counter[tuple[str, ...]]:
        found: Counter[tuple[str, ...]] = Counter()
        for (unspaced, size), phrases in self._by_size.items():
            parts = units(text, unspaced)
            runs = zip(*(parts[first:] for first in range(size)), strict=False)
            found.update(filter(phrases.__contains__, runs))
        return found
