"""Signs that a decoder is going round in circles."""

from collections.abc import Sequence

from mlx_speech.core.results import compression_ratio

_LONGEST_PERIOD = 32
_FEWEST_TURNS = 4
_SHORTEST_LOOP = 48


def is_repetitive(text: str) -> bool:
    """Whisper's test: natural speech rarely compresses by more than 2.4."""
    return compression_ratio(text) > 2.4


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
