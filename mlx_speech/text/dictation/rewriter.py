"""The passes in turn, on words that may come a few at a time."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mlx_speech.core.languages import code_of
from mlx_speech.core.replacements import Pairs
from mlx_speech.core.results import Segment, Word
from mlx_speech.text.dictation.addresses import addresses
from mlx_speech.text.dictation.commands import commands
from mlx_speech.text.dictation.digits import digits as in_digits
from mlx_speech.text.dictation.items import STOPS, Item, is_mark
from mlx_speech.text.dictation.marks import Marks
from mlx_speech.text.dictation.phrases import Phrases, writes_marks
from mlx_speech.text.dictation.window import Pass
from mlx_speech.text.identify import is_plainly_english, language_by_words
from mlx_speech.text.scripts import has_unspaced, starts_unspaced
from mlx_speech.text.timeline import segment_of
from mlx_speech.text.words import WORD, timed_words

_TELLING_WORDS, _EARLIER_WORDS, _EARLIER_WEIGHT = 4, 20, 0.3


class Rewriter:
    """Holds back the words that a later one could still change."""

    def __init__(self, pairs: Pairs, digits: bool, spoken_punctuation: bool) -> None:
        self._needs_language = digits or spoken_punctuation
        self._passes: list[Pass | Marks] = [Pass(Phrases(pairs))] if pairs else []
        self._passes += [Pass(addresses), Pass(commands)] if spoken_punctuation else []
        self._passes += [Marks()] if spoken_punctuation or writes_marks(pairs) else []
        self._passes += [Pass(in_digits)] if digits else []
        self._earlier: deque[str] = deque(maxlen=_EARLIER_WORDS)
        self._waiting: list[Word] = []
        self._segments: dict[int, tuple[Segment, list[Word]]] = {}
        self._words: dict[int, list[Word]] = defaultdict(list)
        self._places = itertools.count()

    @property
    def held(self) -> list[Word]:
        return [item.word for item in self._held if not item.mark] + self._waiting

    def words(
        self, words: Sequence[Word], language: str | None, *, last: bool, resumes: bool = False
    ) -> list[Word]:
        """last: nothing more belongs to these. resumes: but a dictated mark may yet follow."""
        if not self._passes:
            return list(words)
        words = [*self._waiting, *words]
        # In a script without spaces, only the whole clause tells where its words end.
        whole = len(words)
        while whole and not last and _may_go_on(words[whole - 1].word[-1:]):
            whole -= 1
        unsure = self._needs_language and not language
        if unsure and not last and len(self._earlier) + whole < _TELLING_WORDS:
            whole = 0
        words, self._waiting = words[:whole], words[whole:]
        if any(has_unspaced(word.word) for word in words):
            words = timed_words([segment_of(words)])
        return [item.word for item in self._fed(self._items(words, language, 0), last, resumes)]

    def segments(
        self, segments: Iterable[Segment], language: str | None, *, last: bool
    ) -> list[Segment]:
        """A phrase that spans two goes to the first. One that is left with no words goes."""
        if not self._passes:
            return list(segments)
        items: list[Item] = []
        for segment, place in zip(segments, self._places, strict=False):
            self._segments[place] = segment, (words := _with_their_marks(timed_words([segment])))
            items += self._items(words, segment.language or language, place)
        for item in self._fed(items, last):
            self._words[item.place].append(item.word)
        open_place = min((item.place for item in self._held), default=None)
        done = list(itertools.takewhile(lambda place: place != open_place, self._segments))
        rebuilt = (_rebuilt(*self._segments.pop(p), self._words.pop(p, [])) for p in done)
        return list(filter(None, rebuilt))

    @property
    def _held(self) -> list[Item]:
        return [item for each in reversed(self._passes) for item in each.held]

    def _items(self, words: Sequence[Word], language: str | None, place: int) -> list[Item]:
        if words and self._needs_language and not language:
            language = self._likely_language("".join(word.word for word in words))
        return [Item(word, code_of(language), place) for word in words]

    def _likely_language(self, text: str) -> str:
        own = WORD.findall(text.lower())
        weights = dict.fromkeys(self._earlier, _EARLIER_WEIGHT) | dict.fromkeys(own, 1.0)
        self._earlier += own
        return "en" if is_plainly_english(text) else language_by_words(weights)

    def _fed(self, items: list[Item], last: bool, resumes: bool = False) -> list[Item]:
        for each in self._passes:
            if last and resumes and isinstance(each, Marks):
                items = each.feed(items, last=False) + each.pause()
            else:
                items = each.feed(items, last=last)
        return [item for item in items if item.text]


def _with_their_marks(words: Sequence[Word]) -> list[Word]:
    """French puts a space before some."""
    joined: list[Word] = []
    for word in words:
        if joined and not word.word.strip(STOPS + "» \u00a0\u202f"):
            joined[-1] = replace(joined[-1], word=joined[-1].word + word.word, end=word.end)
        else:
            joined.append(word)
    return joined


def _rebuilt(segment: Segment, before: list[Word], words: list[Word]) -> Segment | None:
    if words == before:
        return segment
    if not words:
        return None
    text, timed = "".join(word.word for word in words), tuple(words) if segment.words else ()
    return replace(segment, text=text, words=timed, timed_tokens=())


def _may_go_on(letter: str) -> bool:
    return starts_unspaced(letter) and not is_mark(letter)
