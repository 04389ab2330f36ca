"""A text to be spoken, cut at its pauses: headings, paragraphs and `[pause:1s]`."""

import itertools
import re
from collections.abc import Iterator

from mlx_speech.core.errors import OptionError
from mlx_speech.core.speaking import PAUSE_MARKUP
from mlx_speech.core.wordlists import word_set
from mlx_speech.text.breaks import split_words
from mlx_speech.text.scripts import width
from mlx_speech.text.sentences import ends_clause, ends_sentence

_LONGEST_PAUSE, _MOST_SILENCE = 600, 3600  # Seconds.
_LONGEST_HEADING = 60  # Cells.
_LENGTH = re.compile(r"(\d*[.,]?\d+)\s*(ms|s|sec|seconds?)?", re.I)
_ITEM = re.compile(r"(?:[-*•#]+|\d+[.)])\s")
_UNFINISHED = word_set("a an the of to and or in on with for by from at that his her their my")


def passages(text: str) -> list[str | float]:
    """Headings and paragraphs, and between them any seconds that were asked for."""
    found: list[str | float] = []
    for part, length in itertools.zip_longest(*[iter(PAUSE_MARKUP.split(text))] * 2):
        for paragraph in re.split(r"\n\s*\n", part):
            found += _blocks([line.strip() for line in paragraph.split("\n") if line.strip()])
        found += [] if length is None else [_seconds(length.strip())]
    if sum(each for each in found if isinstance(each, float)) > _MOST_SILENCE:
        raise OptionError("The pauses add up to over an hour. Speak the text in parts.")
    return found


def _seconds(length: str) -> float:
    if found := _LENGTH.fullmatch(length[:20]):
        seconds = float(found[1].replace(",", ".")) / (
            1000 if (found[2] or "").lower() == "ms" else 1
        )
        if seconds <= _LONGEST_PAUSE:
            return seconds
    raise OptionError(
        f"[pause:{length[:20]}] is no pause of up to {_LONGEST_PAUSE} s. Write it as [pause:1.5s]."
    )


def _blocks(lines: list[str]) -> Iterator[str]:
    """A short line stands alone, unless its sentence goes on, as in text that was wrapped."""
    widest = max(map(width, lines), default=0)
    is_wrapped = widest > _LONGEST_HEADING // 2 and any(line[0].islower() for line in lines[1:])
    first = 0
    for stop, (line, following) in enumerate(itertools.pairwise(lines), 1):
        is_full = width(f"{line} {split_words(following[:99])[0]}") > widest
        goes_on = (
            following[0].islower() or line.split()[-1] in _UNFINISHED or (is_wrapped and is_full)
        )
        is_open = not (ends_sentence(line[-20:]) or (ends_clause(line) and line[-1] != ":"))
        if _ITEM.match(following) or (is_open and not goes_on and width(line) <= _LONGEST_HEADING):
            yield "\n".join(lines[first:stop])
            first = stop
    if lines:
        yield "\n".join(lines[first:])
