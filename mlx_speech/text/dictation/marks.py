"""Dictated marks in place of the model's own, with the spaces and capitals that go with them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mlx_speech.text.dictation.items import STOPS, Item, Mark, capitalized
from mlx_speech.text.dictation.tables import table_of
from mlx_speech.text.frequency import zipf
from mlx_speech.text.sentences import TITLES, ends_sentence

_CLOSERS = r"\"'”’“»)\]"
_OWN_STOPS = re.compile(rf"\s*[{STOPS}]+(\s*[{_CLOSERS}]*)[{STOPS}]*$")
_ABBREVIATION = re.compile(r"\W*(?:(?:\w\.){2,}|etc\.|usw\.)")


class Marks:
    """Holds one word, since the next may be a mark for it."""

    def __init__(self) -> None:
        self.held: list[Item] = []
        self._dictated = False
        self._opening = ""
        self._after_break = self._capital = self._small = False

    def feed(self, items: Iterable[Item], *, last: bool) -> list[Item]:
        done = [each for item in items for each in self._take(item)]
        return done + self._released() if last else done

    def pause(self) -> list[Item]:
        """Only the model's last mark waits on, in case the speaker goes on with another."""
        if self._dictated or not (self.held and (own := _OWN_STOPS.search(self.held[0].text))):
            return self._released()
        (item,), self.held = self.held, []
        mark = replace(item.word, word=own[0], start=item.word.end)
        self.held = [item._replace(word=mark)]
        return [item.with_text(item.text[: own.start()])] if own.start() else []

    def _released(self) -> list[Item]:
        done, self.held = self.held, []
        return done

    def _take(self, item: Item) -> Iterator[Item]:
        if not (mark := item.mark):
            yield from self._released()
            self.held, self._dictated = [item.with_text(self._led(item))], False
            self._opening, self._capital, self._small = "", False, False
            self._after_break = item.text[-1:].isspace()
            return
        self._capital |= mark.capital
        if mark.opens:
            self._opening += mark.text
            self._small |= mark.text in "([" and not (self.held and self.held[0].ends_sentence)
        elif mark.text.isspace():
            self._capital |= bool(self.held) and self.held[0].ends_sentence
            yield from self._released()
            yield item.with_text(mark.text)
            self._after_break = True
        elif mark.text:
            before = self.held[0] if self.held else item.with_text("")
            self.held = [before.with_text(self._closed(before.text, item, mark))]

    def _led(self, item: Item) -> str:
        """A word's text, after the marks that came before it."""
        text, table = item.text, table_of(item.language)
        if self._capital:
            text = capitalized(text)
        elif self._small and item.core.istitle() and not table.has("never_small", item.letters):
            # The model had ended its sentence. Only so common a word is surely no name.
            is_common = table.code and zipf(item.letters, item.language) >= table.small_letter_zipf
            text = text.lower() if is_common else text
        if self._opening:
            text = " " + self._opening + text.lstrip(self._opening + ' "“«')
        return text.lstrip(" ") if self._after_break else text

    def _closed(self, text: str, item: Item, mark: Mark) -> str:
        """The word with this mark."""
        is_stop, space = (
            mark.text[0] in STOPS,
            " " * (mark.text[0] in table_of(item.language).spaced),
        )
        keeps_its_dot = _ABBREVIATION.fullmatch(text) or text.strip() in TITLES
        if not (self._dictated or keeps_its_dot):
            text = _OWN_STOPS.sub(r"\1", text) if is_stop else text.rstrip(",.")
        if not text.endswith(mark.text) or (self._dictated and not is_stop):
            text += space + mark.text
        self._dictated, self._after_break = True, False
        if is_stop:
            self._capital, self._small = ends_sentence(mark.text), mark.text in ",;:"
        elif item.text and item.text[-1] in STOPS and not ends_sentence(text.replace(" ", "")):
            # What the model wrote after a closing quote or bracket may be all that there is.
            text, self._dictated = text + item.text.lstrip(_CLOSERS), False
        return text
