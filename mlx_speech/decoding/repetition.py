"""Signs that a decoder is going round in circles."""

import itertools
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace

from mlx_speech.core.results import Segment
from mlx_speech.text.sentences import sentences

_LONGEST_PERIOD = 32
_FEWEST_TURNS = 4
_SHORTEST_LOOP = 48
_REPEATS = re.compile(r"(.{1,100}?)\1{3,}", re.DOTALL)


def is_repetitive(text: str) -> bool:
    """Whisper's test: natural speech rarely compresses by more than 2.4.

    A character counts as one byte, since in UTF-8 any Hindi or Thai would compress by more.
    """
    data = bytes(ord(character) % 256 for character in text)
    return len(data) > 2.4 * len(zlib.compress(data))


def said_once(text: str) -> str:
    return " ".join(dict.fromkeys(sentences(_REPEATS.sub(r"\1", text))))


def fresh_share(text: str) -> float:
    return min(1, len(said_once(text)) / max(1, len(text.strip())))


def without_repeats(segment: Segment) -> Segment:
    """A phrase that stands four times or more in a row is written once."""
    extra = [range(match.end(1), match.end()) for match in _REPEATS.finditer(segment.text)]
    ends = itertools.accumulate(len(word.word) for word in segment.words)
    pairs = zip(segment.words, ends, strict=True)
    words = tuple(word for word, end in pairs if not any(end - 1 in span for span in extra))
    text = "".join(word.word for word in words) or _REPEATS.sub(r"\1", segment.text)
    return (
        replace(segment, text=text, words=words, tokens=(), token_logprobs=(), timed_tokens=())
        if extra
        else segment
    )


def loop_period(tokens: Sequence[int]) -> int:
    """The phrase's length if the last 48 tokens or more are one phrase said four times; else 0."""
    for period in range(1, _LONGEST_PERIOD + 1):
        span = max(_SHORTEST_LOOP, period * _FEWEST_TURNS)
        if span > len(tokens):
            break
        if tokens[-1] == tokens[-1 - period] and tokens[period - span :] == tokens[-span:-period]:
            return period
    return 0


def ends_in_loop(tokens: Sequence[int]) -> bool:
    return loop_period(tokens) > 0


def without_loop(tokens: tuple[int, ...]) -> tuple[int, ...]:
    """Cut a closing loop back to its first turn."""
    period, stop = loop_period(tokens), len(tokens)
    while 0 < period < stop and tokens[stop - 1] == tokens[stop - 1 - period]:
        stop -= 1
    return tokens[:stop]
