"""A text to be spoken, cut at its pauses: headings, paragraphs and `[pause:1s]`."""

import itertools
import re
from collections.abc import Iterator

from mlx_speech.core.errors import OptionError
from mlx_speech.core.speaking import PAUSE_MARKUP
from mlx_speech.core.wordlists import word_set
from mlx_speech.text.breaks import split_words
from mlx_speech.text.scripts import width
from mlx_speech.text.sentences import TITLES, ends_clause, ends_sentence

_LONGEST_PAUSE, _MOST_SILENCE = 600, 3600  # Seconds.
_LONGEST_HEADING = 60  # Cells.
_LENGTH = re.compile(r"(\d*[.,]?\d+)\s*(ms|s|sec|seconds?)?", re.I)
_ITEM = re.compile(r"(?:[-*•#]+|\d+[.)])\s")
_BARE_ITEM = re.compile(r"\w+( \w+)?")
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
    pairs = list(itertools.pairwise(lines))
    is_a_list = len(lines) > 2 and all(map(_BARE_ITEM.fullmatch, lines))
    widest, is_wrapped = max(map(width, lines), default=0), any(_goes_on(*pair) for pair in pairs)
    first = 0
    for stop, (line, following) in enumerate(pairs, 1):
        is_full = is_wrapped and width(f"{line} {split_words(following[:99])[0]}") > widest
        is_open = not (ends_sentence(line[-20:]) or (ends_clause(line) and line[-1] != ":"))
        long_words = [word for word in line.split() if word[3:]]
        is_a_title = len(long_words) > 3 and all(word[0].isupper() for word in long_words)
        is_short = width(line) <= _LONGEST_HEADING * (1 + is_a_title)
        stands = is_open and is_short and not (is_full or _goes_on(line, following))
        if stands or is_a_list or _ITEM.match(following):
            yield _joined(lines[first:stop])
            first = stop
    if lines:
        yield _joined(lines[first:])


def _goes_on(line: str, following: str) -> bool:
    last = line.split()[-1]
    return following[0].islower() or last in _UNFINISHED or last in TITLES


def _joined(lines: list[str]) -> str:
    """A word that was divided at a line's end is one again."""
    return re.sub(r"(?<=[a-zà-ÿ])-\n(?=[a-zà-ÿ])", "", "\n".join(lines))
