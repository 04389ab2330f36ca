"""Token-and-duration transducers: their interface, and batched greedy decoding."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import mlx.core as mx

from mlx_speech.backend.ops import compiled, logsumexp
from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.decoding.loop import read

_LOOKS_PER_LABEL = 2
_LABELS_PER_READ = 16


class Transducer(Protocol):
    blank: int
    """The last token id. The joint's outputs after it score the durations."""
    durations: tuple[int, ...]
    max_symbols: int
    """After this many tokens on one frame, time moves on."""

    def empty_state(self, rows: int) -> mx.array:
        """(rows, state size)."""

    def predict(self, tokens: mx.array, state: mx.array) -> mx.array:
        """The state after (rows,) tokens."""

    def joint(self, frames: mx.array, state: mx.array) -> mx.array:
        """frames: (rows, width). Returns (rows, blank + 1 + durations) float32 logits."""


class Emission(NamedTuple):
    """How one token came about. A transducer's hypothesis has a tuple of these as its `trail`."""

    frame: int
    duration: int
    logprob: float


class GreedySearch:
    """Label looping: rows pass over blanks with the joint alone, then the predictor runs once.

    The inner loop has a fixed length, so a step has a fixed shape and needs no host read. A row
    that met only blanks carries on looking in the next step.
    """

    def __init__(self, model: Transducer) -> None:
        self._model = model
        self._step = compiled(functools.partial(_step, model))

    def __call__(
        self, frames: mx.array, lengths: Sequence[int], bans: mx.array | None = None
    ) -> list[Hypothesis]:
        """frames: (rows, time, width), valid up to `lengths`. bans: (rows, blank + 1), additive."""
        model, rows = self._model, len(lengths)
        bans = mx.zeros((rows, 1)) if bans is None else bans
        ends = mx.array(list(lengths))
        state = model.predict(mx.full(rows, model.blank), model.empty_state(rows))
        time = symbols = mx.zeros(rows, mx.int32)
        emitted: list[list[tuple[int, Emission]]] = [[] for _ in lengths]
        while True:
            labels = []
            for _ in range(_LABELS_PER_READ):
                label, time, symbols, state = self._step(frames, ends, bans, time, symbols, state)
                mx.async_eval(label, state)
                labels.append(label)
            found, reached = read(mx.stack(labels, axis=1), time)
            for row, steps in zip(emitted, found, strict=True):
                row += [
                    (int(token), Emission(int(frame), int(duration), logprob))
                    for token, frame, duration, logprob in steps
                    if token != model.blank
                ]
            if all(now >= end for now, end in zip(reached, lengths, strict=True)):
                break
        return [
            Hypothesis(
                tuple(token for token, _ in row),
                sum(emission.logprob for _, emission in row),
                trail=tuple(emission for _, emission in row),
            )
            for row in emitted
        ]


def _step(
    model: Transducer,
    frames: mx.array,
    ends: mx.array,
    bans: mx.array,
    time: mx.array,
    symbols: mx.array,
    state: mx.array,
) -> tuple[mx.array, mx.array, mx.array, mx.array]:
    """Returns a (rows, 4) label (token or blank, frame, duration, log-probability) and the rest."""
    rows, durations = mx.arange(len(frames)), mx.array(model.durations)
    label = mx.full((len(frames), 4), model.blank, mx.float32)
    for _ in range(_LOOKS_PER_LABEL):
        looking = (label[:, 0] == model.blank) & (time < ends)
        logits = model.joint(frames[rows, mx.minimum(time, frames.shape[1] - 1)], state)
        token_logits, duration_logits = mx.split(logits, [model.blank + 1], axis=1)
        allowed = token_logits + bans
        token = mx.argmax(allowed, axis=1).astype(mx.int32)
        duration = durations[mx.argmax(duration_logits, axis=1)]
        # Among all tokens: one that won only through a ban should count as doubtful.
        logprob = allowed.max(axis=1) - logsumexp(token_logits)[:, 0]
        label = mx.where(
            looking[:, None], mx.stack([token, time, duration, logprob], axis=1), label
        )

        must_move = (token == model.blank) | (symbols + 1 >= model.max_symbols)
        stride = mx.maximum(duration, must_move.astype(mx.int32))
        symbols = mx.where(looking, mx.where(stride > 0, 0, symbols + 1), symbols)
        time = mx.where(looking, time + stride, time)
    token = label[:, 0].astype(mx.int32)
    state = mx.where((token != model.blank)[:, None], model.predict(token, state), state)
    return label, time, symbols, state
