"""The user's replacements, and then digits, on words that may come a few at a time."""

import abc
import functools
import itertools
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.replacements import Pairs
from mlx_speech.core.results import Segment, Word
from mlx_speech.text.breaks import split_words
from mlx_speech.text.scripts import has_unspaced, starts_unspaced
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.timeline import segment_of
from mlx_speech.text.words import spread, timed_words

_LONGEST_GAP_SECONDS = 2.0  # Words that lie further apart are no phrase.
_CONTEXT_WORDS = 12
_LONGEST_RUN = 64  # Of number words, so that someone who counts on still gets text.
_CLOSING = (*",.;:!?…)]}%”’»、。，！？",)


class Item(NamedTuple):
    word: Word
    language: str | None = None
    place: int = 0
    """Its segment's number."""
    written: bool = False
    """Whether it is a result, which nothing rewrites again."""


class _Pass(abc.ABC):
    def __init__(self) -> None:
        self.held: list[Item] = []

    def feed(self, items: Iterable[Item], *, last: bool) -> list[Item]:
        waiting, done, first = [*self.held, *items], list[Item](), 0
        while first < len(waiting) and (step := self._step(waiting, first, last)):
            first, decided = step
            done += decided
        self.held = waiting[first:]
        return done

    @abc.abstractmethod
    def _step(self, items: list[Item], first: int, last: bool) -> tuple[int, list[Item]] | None:
        """Where to go on, and what the items up to there become. None if later words decide."""


class _Phrases(_Pass):
    def __init__(self, pairs: Pairs) -> None:
        super().__init__()
        self._written, self._openings = _index(pairs)

    def _step(self, items: list[Item], first: int, last: bool) -> tuple[int, list[Item]] | None:
        best, heard = (first + 1, [items[first]]), tuple[str, ...]()
        for index in range(first, len(items)):
            if index > first and not _adjoin(items[index - 1].word, items[index].word):
                return best
            heard += (atoms := _atoms(items[index].word.word))
            if atoms and heard in self._written:
                best = index + 1, _written(items[first : index + 1], self._written[heard])
            if heard not in self._openings:
                return best
        return best if last else None


class _Digits(_Pass):
    def __init__(self) -> None:
        super().__init__()
        self._before: deque[Item] = deque(maxlen=_CONTEXT_WORDS)

    def _step(self, items: list[Item], first: int, last: bool) -> tuple[int, list[Item]] | None:
        from mlx_speech.text import numbers

        language, stop = items[first].language, first
        # One other word may lie between two of a number's, as "and" and "point" do.
        for index in range(first, min(len(items), first + _LONGEST_RUN)):
            if index > first and not _adjoin(items[index - 1].word, items[index].word):
                break
            if numbers.may_be_number(_letters(items[index]), language):
                stop = index + 1
            elif index == first or index > stop:
                break
        else:
            if not last and len(items) < first + _LONGEST_RUN:
                return None
        run, before = items[first : max(stop, first + 1)], list(self._before)
        self._before += run
        if stop == first:
            return first + 1, run
        marks = [False, *(bool(_edges(each.word.word)[2]) for each in (*before, *run))]
        spoken = list(map(numbers.Spoken, map(_letters, (*before, *run)), marks))
        found = numbers.numbers(spoken[: len(before)], spoken[len(before) :], language)
        for start, end, digits in reversed(list(found)):
            run[start:end] = _written(run[start:end], digits)
        return stop, run


class Rewriter:
    """Holds back the words that a later one could still change."""

    def __init__(self, pairs: Pairs, digits: bool) -> None:
        self._passes: list[_Pass] = [_Phrases(pairs)] if pairs else []
        self._passes += [_Digits()] if digits else []
        self._previous = ""
        self._unparted: list[Word] = []
        self._segments: dict[int, tuple[Segment, list[Word]]] = {}
        self._words: dict[int, list[Word]] = defaultdict(list)
        self._places = itertools.count()

    @property
    def held(self) -> list[Word]:
        return [item.word for item in self._held] + self._unparted

    def words(self, words: Sequence[Word], language: str | None, *, last: bool) -> list[Word]:
        """last: nothing more belongs to these."""
        if not self._passes:
            return list(words)
        words = [*self._unparted, *words]
        # In a script without spaces, only the whole clause tells where its words end.
        whole = len(words)
        while whole and not last and _may_go_on(words[whole - 1].word[-1:]):
            whole -= 1
        words, self._unparted = words[:whole], words[whole:]
        if any(has_unspaced(word.word) for word in words):
            words = timed_words([segment_of(words)])
        return [item.word for item in self._fed((Item(w, language) for w in words), last)]

    def segments(
        self, segments: Iterable[Segment], language: str | None, *, last: bool
    ) -> list[Segment]:
        """A phrase that spans two goes to the first. One that is left with no words goes."""
        if not self._passes:
            return list(segments)
        items: list[Item] = []
        for segment, place in zip(segments, self._places, strict=False):
            self._segments[place] = segment, (words := timed_words([segment]))
            items += (Item(word, segment.language or language, place) for word in words)
        for item in self._fed(items, last):
            self._words[item.place].append(item.word)
        open_place = min((item.place for item in self._held), default=None)
        done = list(itertools.takewhile(lambda place: place != open_place, self._segments))
        rebuilt = (_rebuilt(*self._segments.pop(p), self._words.pop(p, [])) for p in done)
        return list(filter(None, rebuilt))

    @property
    def _held(self) -> list[Item]:
        return [item for each in reversed(self._passes) for item in each.held]

    def _fed(self, items: Iterable[Item], last: bool) -> Iterator[Item]:
        for each in self._passes:
            items = each.feed(items, last=last)
        for item in items:
            text = item.word.word
            if item.written and text.startswith(_CLOSING) and self._previous.endswith(text[0]):
                text = text[1:]  # The model heard the comma, and then the word for it.
            if self._previous[-1:].isspace():
                text = text.lstrip(" ")
            if text:
                self._previous = text
                yield item._replace(word=replace(item.word, word=text))


def _rebuilt(segment: Segment, before: list[Word], words: list[Word]) -> Segment | None:
    if words == before:
        return segment
    if not words:
        return None
    text, end = "".join(word.word for word in words), max(segment.end, words[-1].end)
    timed = tuple(words) if segment.words else ()
    return replace(segment, text=text, end=end, words=timed, timed_tokens=())


def _may_go_on(letter: str) -> bool:
    return starts_unspaced(letter) and not _is_mark(letter)


def _adjoin(before: Word, after: Word) -> bool:
    return before.speaker == after.speaker and after.start - before.end <= _LONGEST_GAP_SECONDS


@functools.lru_cache(4)
def _index(pairs: Pairs) -> tuple[dict[tuple[str, ...], str], set[tuple[str, ...]]]:
    written = {_atoms(heard): text for heard, text in pairs}
    return written, {atoms[:count] for atoms in written for count in range(1, len(atoms))}


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] in "PZC" and character not in "#%&@"


def _atoms(text: str) -> tuple[str, ...]:
    """What is compared: the parts between marks, or the letters of a script without spaces."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i̇", "i")
    folded = re.sub(r"(?<=\w)['’](?=\w)", "ʼ", folded)  # A letter, so that it parts nothing.
    return tuple(
        "".join(
            " " if _is_mark(c) else f" {c} " if starts_unspaced(c) else c for c in folded
        ).split()
    )


def _edges(text: str) -> tuple[str, str, str]:
    """The space and marks before a word, the word, and the marks after it."""
    inner = [index for index, character in enumerate(text) if not _is_mark(character)]
    first, stop = (inner[0], inner[-1] + 1) if inner else (0, 0)
    return text[:first], text[first:stop], text[stop:]


def _letters(item: Item) -> str:
    return "" if item.written else _edges(item.word.word)[1].lower()


def _written(heard: Sequence[Item], text: str) -> list[Item]:
    """The new words, with the times and the outer punctuation of the old."""
    old = [item.word for item in heard]
    opening, closing = _edges(old[0].word)[0], _edges(old[-1].word)[2]
    if not text:
        opening, closing = "", closing if ends_sentence(closing) else ""
    elif not _edges(text)[1] or text[-1].isspace() or text.endswith(closing):
        closing = ""  # A command brings its own punctuation.
    if text[:1].isspace() or (text.startswith(_CLOSING) and not text[1:2].isalnum()):
        opening = ""
    whole = opening + text + closing
    texts = split_words(whole) or [""]
    texts[-1] += whole[len(whole.rstrip()) :]
    spans = [(word.start, word.end) for word in old]
    if len(texts) != len(old):
        spans = spread(texts, old[0].start, max(old[0].start, old[-1].end))
    least = min(old, key=lambda word: word.probability)
    return [
        heard[0]._replace(word=replace(least, word=each, start=start, end=end), written=True)
        for each, (start, end) in zip(texts, spans, strict=True)
    ]
