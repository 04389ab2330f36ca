"""What a transcript got wrong, word by word."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from mlx_speech.text.scripts import has_unspaced

_PASSAGE = 50  # Words or characters: longer than most runs of errors.


def word_errors(reference: str, hypothesis: str) -> tuple[int, int, int]:
    """Substitutions, deletions and insertions."""
    if reference == hypothesis:
        return 0, 0, 0
    tags = [edit.tag for edit in Levenshtein.editops(reference.split(), hypothesis.split())]
    return tags.count("replace"), tags.count("delete"), tags.count("insert")


def character_errors(reference: str, hypothesis: str) -> int:
    # The hint changes no result. It keeps the search near the diagonal for as long as it can.
    return Levenshtein.distance(reference, hypothesis, score_hint=len(reference) // 16)


def units(text: str, by_character: bool) -> Sequence[str]:
    return text.replace(" ", "") if by_character else text.split()


def by_passage(said: Sequence[str], written: Sequence[str]) -> list[tuple[int, int]]:
    """The errors in each passage of the reference, and its length."""
    last = max(0, len(said) - 1)
    errors = Counter(min(op.src_pos, last) // _PASSAGE for op in Levenshtein.editops(said, written))
    firsts = enumerate(range(0, len(said), _PASSAGE))
    return [(errors[index], min(_PASSAGE, len(said) - first)) for index, first in firsts]


def stretches(
    said: Sequence[str], written: Sequence[str]
) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Both texts in step: whether they agree for a stretch, and what each has there."""
    for op in Levenshtein.opcodes(said, written):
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
            (written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos]) in self.words
            for edit in (Levenshtein.editops(said, written) if self.words else ())
        )

    def count(self, text: str) -> Counter[tuple[str, ...]]:
        found: Counter[tuple[str, ...]] = Counter()
        for (unspaced, size), phrases in self._by_size.items():
            parts = units(text, unspaced)
            runs = zip(*(parts[first:] for first in range(size)), strict=False)
            found.update(filter(phrases.__contains__, runs))
        return found
