"""Which words are spoken punctuation, and which only speak of it."""

import itertools
import re

from mlx_speech.text.dictation.items import Item, Mark, marking, touch
from mlx_speech.text.dictation.window import Step, Window

_LONGEST_QUOTATION = 80  # Words.


def commands(window: Window) -> Step | None:
    if not (found := _command(window, 0)):
        return None
    (heard, words), table = found, window.table
    mark, context = table.commands[words], _context(window, heard)
    cues = ("noun", f"noun {mark.text}", f"noun {' '.join(words)}")
    if any(table.shows(cue, context) for cue in cues):
        return len(heard), heard
    if table.has("needs_closing", " ".join(words)) and not _is_closed(window, mark):
        return None
    texts = [mark.text] if mark.opens else re.findall(r"\n+|[^\n]+", mark.text)
    capital = "\n" in mark.text and not table.shows("goes_on", context)
    return len(heard), [marking(heard, Mark(text, mark.opens, capital)) for text in texts]


def _command(window: Window, skipped: int) -> tuple[list[Item], tuple[str, ...]] | None:
    """The longest that starts so many words on."""
    heard, words, found = list[Item](), tuple[str, ...](), None
    for item in window.ahead(skipped):
        parted = heard and heard[-1].closing == "," and window.table.has("parted", words[-1])
        if heard and not (touch(heard[-1], item) or (parted and item.core.islower())):
            break
        heard, words = [*heard, item], (*words, *item.letters.split("-"))
        if words in window.table.commands:
            found = heard, words
        if words not in window.table.openings:
            break
    return found


def _context(window: Window, heard: list[Item]) -> str:
    """A command that follows counts as its mark, and a capital as a sentence's end."""
    context = window.around(len(heard), pauses=True)
    if heard[-1].ends_sentence or not (after := window.at(len(heard))):
        return context
    following = _command(window, len(heard))
    is_sentence = after.core.istitle() and not window.table.has("capitalized", after.letters)
    if following or is_sentence:
        is_comma = following and window.table.commands[following[1]].text == ","
        return re.sub("_,?", "_," if is_comma else "_.", context, count=1)
    return context


def _is_closed(window: Window, opening: Mark) -> bool:
    for offset, _ in enumerate(itertools.islice(window.ahead(2), _LONGEST_QUOTATION), 2):
        if found := _command(window, offset):
            mark = window.table.commands[found[1]]
            if mark.text == opening.text:
                return not mark.opens
    return False
