"""A pass looks through a window, and waits wherever it would see a word that is yet to come.

So live text is rewritten just as a file is.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from mlx_speech.text.dictation.items import Item
from mlx_speech.text.dictation.tables import Table, table_of
from mlx_speech.text.dictation.values import cardinal

_LONGEST_GAP_SECONDS = 2.0  # Words that lie further apart are no phrase.
_PAUSE_SECONDS = 0.3
_WORDS_BEFORE, _WORDS_AFTER = 8, 3

Step = tuple[int, list[Item]]
"""How many words were decided, and what they become."""


class _UndecidedError(Exception):
    pass


class Window:
    def __init__(self, items: Sequence[Item], first: int, *, last: bool) -> None:
        self._items, self._first, self._last = items, first, last
        self.item = items[first]

    @property
    def table(self) -> Table:
        return table_of(self.item.language)

    @property
    def previous(self) -> Item | None:
        return next(self._behind(), None)

    @property
    def opens_sentence(self) -> bool:
        before = self.previous
        return not before or before.ends_sentence or "\n" in before.closing + self.item.opening

    def ahead(self, skipped: int = 0) -> Iterator[Item]:
        """This word and those of its phrase that follow."""
        for index in range(self._first, len(self._items)):
            if index > self._first and not _adjoin(*self._items[index - 1 : index + 1]):
                return
            if index >= self._first + skipped:
                yield self._items[index]
        if not self._last:
            raise _UndecidedError

    def at(self, offset: int) -> Item | None:
        return next(self.ahead(offset), None)

    def take(self, count: int) -> list[Item]:
        return list(itertools.islice(self.ahead(), count))

    def around(self, count: int, *, pauses: bool = False) -> str:
        """The text around so many words, as `languages/README.md` describes it."""
        before = list(itertools.islice(self._behind(), _WORDS_BEFORE))[::-1]
        items = [*before, *self.take(count)]
        if not items[-1].ends_sentence:
            items += itertools.islice(self.ahead(count), _WORDS_AFTER)
        tokens = []
        for index, (item, after) in enumerate(itertools.zip_longest(items, items[1:])):
            paused = pauses and after and after.word.start - item.word.end >= _PAUSE_SECONDS
            mark = "." if item.ends_sentence else "," if item.closing or paused else ""
            if not len(before) <= index < len(before) + count:
                tokens.append(self._token(item) + mark)
            elif index == len(before) + count - 1:
                tokens.append("_" + mark)
        return re.sub(r"(?<!\S)(0 )+(?=0(?!\w))", "", " ".join(tokens))

    def _token(self, item: Item) -> str:
        word = item.letters or item.core.lower()
        table = self.table
        spelled = table.has("scale", word) or cardinal(word, table) is not None
        spelled &= not table.has("article", word)
        return "0" if spelled or re.fullmatch(r"\d[^-]*", word) else word

    def _behind(self) -> Iterator[Item]:
        for index in range(self._first, 0, -1):
            if not _adjoin(*self._items[index - 1 : index + 1]):
                return
            yield self._items[index - 1]


class Pass:
    def __init__(self, step: Callable[[Window], Step | None]) -> None:
        """step: gives None where the first word stays."""
        self._step = step
        self._seen: list[Item] = []
        self.held: list[Item] = []

    def feed(self, items: Iterable[Item], *, last: bool) -> list[Item]:
        every, done, first = [*self._seen, *self.held, *items], list[Item](), len(self._seen)
        with contextlib.suppress(_UndecidedError):
            while first < len(every):
                count, decided = self._step(Window(every, first, last=last)) or (1, [every[first]])
                first += count
                done += decided
        self._seen, self.held = every[:first][-_WORDS_BEFORE:], every[first:]
        return done


def _adjoin(before: Item, after: Item) -> bool:
    gap = after.word.start - before.word.end
    return before.word.speaker == after.word.speaker and gap <= _LONGEST_GAP_SECONDS
