"""Whisper's six timestamp rules, each row judged alone."""

from collections.abc import Iterable, Sequence

import mlx.core as mx

from mlx_speech.backend.ops import logsumexp
from mlx_speech.decoding.rules import Rules, ban

_LATEST_FIRST_STEP = 50  # 1.0 s
_LATEST_FIRST_STEP_IN_SOUND = 10
_NOTHING = -1
_SURE_LOGPROB = -0.3


class TimestampRules(Rules):
    """Remembers, per row: the last two tokens, the last timestamp, where its sound ends, and by
    how many thousandths its log-probabilities have passed `_SURE_LOGPROB` in all."""

    def __init__(
        self, vocab_size: int, end_of_text: int, first_timestamp: int, banned: Iterable[int]
    ) -> None:
        self._end_of_text = end_of_text
        self._first_timestamp = first_timestamp
        # Rule 1: no-timestamps, the id just below the timestamps, is never sampled.
        self._penalty = ban([*banned, first_timestamp - 1], vocab_size)

    def start(self, rows: int) -> mx.array:
        return mx.full((rows, 5), _NOTHING, mx.int32)

    def start_with_ends(self, timestamps: Sequence[int | None]) -> mx.array:
        """As `start`, with two more rules for rows that are sound from their start to this end.

        Their text opens within 0.2 s: after a later opening, Whisper may skip whole clauses.
        While a row is sure, a segment that opens before the end is written. Whisper would leave it
        to the next window, which costs an encoder pass and pays only where speech is unclear.
        A row with no end gets neither rule.
        """
        return mx.array([[*[_NOTHING] * 3, end or _NOTHING, 0] for end in timestamps])

    def memory_of(self, tokens: mx.array) -> mx.array:
        """What `advance` makes of (rows, so far) tokens, from the first timestamp."""
        tokens = mx.pad(tokens.astype(mx.int32), [(0, 0), (2, 0)])
        timed = tokens >= self._first_timestamp
        text = mx.where(mx.cumsum(timed, axis=1) > 0, tokens, _NOTHING)
        last_timestamp = mx.where(timed, tokens, _NOTHING).max(axis=1)
        known = mx.stack([text[:, -1], text[:, -2], last_timestamp], axis=1)
        return mx.pad(known, [(0, 0), (0, 2)], constant_values=_NOTHING)

    def advance(self, memory: mx.array, tokens: mx.array, logprobs: mx.array) -> mx.array:
        last_timestamp = mx.where(tokens >= self._first_timestamp, tokens, memory[:, 2])
        sureness = memory[:, 4] + (1000 * (logprobs - _SURE_LOGPROB)).astype(mx.int32)
        return mx.stack([tokens, memory[:, 0], last_timestamp, memory[:, 3], sureness], axis=1)

    def apply(self, logits: mx.array, memory: mx.array) -> mx.array:
        first = self._first_timestamp
        last, before_last, last_timestamp, end, sureness = mx.split(memory, 5, axis=1)
        at_start = last == _NOTHING
        opened = (last >= first) & ((before_last >= first) | (before_last == _NOTHING))
        closed = (last >= first) & ~opened
        logits = logits + self._penalty
        text, control, times = mx.split(logits, [self._end_of_text, first], axis=1)

        ids = mx.arange(first, logits.shape[1])
        latest_first = mx.where(end == _NOTHING, _LATEST_FIRST_STEP, _LATEST_FIRST_STEP_IN_SOUND)
        banned_times = (
            opened  # Rule 2: text follows an opening timestamp.
            | (ids < mx.where(closed, last_timestamp, last_timestamp + 1))  # Rule 4: time advances.
            | (at_start & (ids > first + latest_first))  # Rule 5: the first is early.
        )
        times = mx.where(banned_times, -mx.inf, times)
        # Rule 3: no text follows a closing timestamp.
        best_text = mx.where(closed, -mx.inf, text.max(axis=1, keepdims=True))
        best_other = mx.maximum(best_text, control.max(axis=1, keepdims=True))
        # Rule 6. Both sides share the softmax denominator, so there is no need to normalise.
        only_times = at_start | (~opened & (logsumexp(times) > best_other))

        announced = (last >= first) & (before_last >= first) & (last < end) & (sureness > 0)
        rest = mx.concatenate([mx.where(only_times | announced, -mx.inf, control), times], axis=1)
        # Overwriting the short end spares a copy of the text scores, which joining would make.
        logits = logits + mx.where(only_times | closed, -mx.inf, 0.0)
        logits[:, self._end_of_text :] = rest
        return logits
