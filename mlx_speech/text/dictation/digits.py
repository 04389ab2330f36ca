"""Runs of number words in digits. A run is converted whole, and where there is doubt not at all."""

import itertools
from collections.abc import Iterator, Sequence

from mlx_speech.text.dictation.figures import Figures
from mlx_speech.text.dictation.items import Item, rewritten, touch
from mlx_speech.text.dictation.values import cardinal, is_numeric, ordinal
from mlx_speech.text.dictation.window import Step, Window

_LONGEST_RUN = 200  # Words, so that someone who counts on still gets text.
_MOST_ANDS = 8
_JOINTS = ("and", "to", "point", "comma")
_SMALL = ("0", "1", "2")  # Alone, these stay words.

Part = list[Item]


def digits(window: Window) -> Step | None:
    if not (run := _run(window)):
        return None
    table, context = window.table, window.around(len(run))
    if table.shows("per_cent", context) and table.has("scale", run[0].letters):
        # This word ends "dix pour cent", unless it opens a number as in "pour cent vingt".
        return None if run[1:] and not is_numeric(run[1].letters, table) else (len(run), run)
    if len(run) > 1 and run[-1].letters == "second" and not table.shows("date", context):
        length = cardinal(" ".join(each.letters for each in run[:-1]), table) or 0
        if length % 10 or 0 < length < 20 or table.shows("length", context):
            run, context = run[:-1], window.around(len(run) - 1)
    found = None if _is_hemmed_in(window, run, context) else _Run(window, run, context).written()
    return len(run), found or run


def _run(window: Window) -> Part:
    """Number words, with a comma or one joining word between any two. An ordinal is the last."""
    table, run, waiting = window.table, list[Item](), list[Item]()
    for item in itertools.islice(window.ahead(), _LONGEST_RUN):
        word, before = item.letters, next(reversed(waiting or run), None)
        listed = bool(run) and not waiting and run[-1].closing == ","
        if before and not touch(before, item) and not listed:
            break
        if is_numeric(word, table) and not (
            waiting and _leads_otherwise(waiting[-1], item, window)
        ):
            last = bool(ordinal(word, table))
            if last and listed:
                break
            run, waiting = [*run, *waiting, item], []
            if last or item.closing not in ("", ","):
                break
        elif table.has("lead", word) or (
            run and not waiting and not listed and any(table.has(kind, word) for kind in _JOINTS)
        ):
            if waiting[1:] or not (run or item is window.item):
                break
            waiting.append(item)
        else:
            break
    return run


def _leads_otherwise(before: Item, item: Item, window: Window) -> bool:
    """ "A" belongs only to "a hundred" and its like."""
    kinds = ("scale", "million", "fraction")
    is_a = before.letters == "a" and window.table.has("lead", "a")
    return is_a and not any(window.table.has(kind, item.letters) for kind in kinds)


def _is_hemmed_in(window: Window, run: Part, context: str) -> bool:
    """By digits, which it may go on from or into; or by words that make it vague or a name."""
    before, after = window.previous, None if run[-1].closing else window.at(len(run))
    named = run[0].core[1:].islower() and run[0].core[0].isupper() and not window.opens_sentence
    return (
        len(run) >= _LONGEST_RUN
        or bool(before and before.text[-1:].isdigit() and not window.table.shows("year", context))
        or bool(after and after.core[:1].isdigit())
        or window.table.shows("vague", context)
        or (named and not window.table.shows("label", context))
    )


class _Run:
    def __init__(self, window: Window, run: Part, context: str) -> None:
        self._table, self._run, self._context = window.table, run, context
        self._figures = Figures(self._table, context)
        self._between = self._table.shows("between", context)

    def written(self) -> list[Item] | None:
        parts: list[Part] = []
        for stretch in self._stretches():
            if not (cut := [stretch] if self._is_joint(stretch) else self._cut_at_and(stretch)):
                return None
            parts += cut
        numbers = [part for part in parts if not self._is_joint(part)]
        if self._stays(numbers) or any(
            itertools.starmap(self._may_be_one, itertools.pairwise(numbers))
        ):
            return None
        return [item for part in parts for item in self._written(part)]

    def _stretches(self) -> Iterator[Part]:
        """Cut after each comma, and around each word such as "to"."""
        stretch: Part = []
        for item in self._run:
            if self._table.has("to", item.letters):
                yield from (stretch, [item])
                stretch = []
            elif stretch and stretch[-1].closing:
                yield stretch
                stretch = [item]
            else:
                stretch.append(item)
        yield stretch

    def _is_joint(self, part: Part) -> bool:
        return len(part) == 1 and any(self._table.has(k, part[0].letters) for k in ("and", "to"))

    def _cut_at_and(self, stretch: Part) -> list[Part] | None:
        """One figure, or two with "and" between them, if there is just one way to read it so."""
        whole = [[stretch]] if stretch and self._figure(stretch) else []
        ands = [n for n, item in enumerate(stretch) if self._table.has("and", item.letters)]
        if (whole and not self._between) or len(ands) > _MOST_ANDS:
            return next(iter(whole), None)
        cuts = ([stretch[:n], [stretch[n]], stretch[n + 1 :]] for n in ands)
        ways = whole + [cut for cut in cuts if self._figure(cut[0]) and self._figure(cut[2])]
        return ways[0] if len(ways) == 1 and (whole or self._are_two(*ways[0])) else None

    def _are_two(self, first: Part, joint: Part, second: Part) -> bool:
        """Not where "and" is likelier to lie within one number that we cannot read."""
        low, high = (self._figures.value(_words(part)) for part in (first, second))
        seam = self._figures.value([_words(first)[-1], *_words(joint), _words(second)[0]])
        far_apart = low and high and low >= 20 and high > 100 * low
        return not (seam and seam < 100) and (self._between or not far_apart)

    def _may_be_one(self, first: Part, second: Part) -> bool:
        """As "two to three hundred" shares its hundred, and "a thousand, two hundred" is a sum."""
        low, high = (self._figures.value(_words(part)) for part in (first, second))
        low = 1 if low is None else low  # A decimal can share it too.
        if not (low and high):
            return False
        if high < low and low % (1000 if first[-1].closing else 100) == 0:
            return True
        if self._table.has("million", second[-1].letters):
            return False
        return any(low < high // scale for scale in (100, 1000) if high % scale == 0)

    def _stays(self, numbers: list[Part]) -> bool:
        """Whether they are likelier to be ordinary words."""
        table, context = self._table, self._context
        lone = [part[0].letters for part in numbers if len(part) == 1]
        if table.shows("label", context) and not numbers[1:]:
            return any(table.has("article", word) for word in lone)
        ranged = bool(numbers[1:]) and (self._between or table.shows("from", context))
        counted = table.shows("unit", context) or (table.shows("date", context) and not numbers[1:])
        if any(table.has("article", word) for word in lone):
            return not ranged
        if any(table.has("homograph", word) for word in lone):
            return not (ranged or (counted and not numbers[1:]))
        if lone and self._figure(numbers[0]) == "1" and table.shows("pronoun", context):
            return True
        if len(numbers) == 1 and lone and table.has("scale", lone[0]):
            return not counted
        return all(self._figure(part) in _SMALL for part in numbers) and not counted

    def _figure(self, part: Part) -> str | None:
        return self._figures.any(_words(part)) if part else None

    def _written(self, part: Part) -> list[Item]:
        if self._is_joint(part) or not (figure := self._figure(part)):
            return part
        if self._table.has("million", part[-1].letters):  # It keeps its capital, and its time.
            return [*rewritten(part[:-1], figure.rpartition(" ")[0]), part[-1]]
        return rewritten(part, figure)


def _words(part: Sequence[Item]) -> list[str]:
    return [word for item in part for word in item.letters.split("-")]
