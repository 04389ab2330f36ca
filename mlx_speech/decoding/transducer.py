"""Token-and-duration transducers: their interface, and batched greedy decoding."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import mlx.core as mx

from mlx_speech.backend.ops import compiled, logsumexp
from mlx_speech.decoding.confidence import entropy
from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.decoding.loop import read
from mlx_speech.decoding.processors import Hooks, check_possible, padded

State = list[mx.array]
"""Each array has a row for each sequence."""
_FEWEST_STEPS_PER_READ = 3  # A wait costs about as much as a step.


class Transducer(Protocol):
    blank: int
    """The last token id. The joint's outputs after it score the durations."""
    durations: tuple[int, ...]
    max_symbols: int
    """After this many tokens on one frame, time moves on."""

    def start(self, rows: int) -> State: ...

    def predict(self, tokens: mx.array, state: State) -> State:
        """The state after (rows,) tokens. A blank leaves its row's as it is."""

    def joint(self, frames: mx.array, state: State) -> mx.array:
        """frames: (rows, width). Returns (rows, blank + 1 + durations) float32 logits.

        It takes only the last array of the state, which is broadcast against the frames.
        """


class Emission(NamedTuple):
    """How one token came about. A transducer's hypothesis has a tuple of these as its `trail`."""

    frame: int
    duration: int
    logprob: float
    entropy: float = 0.0


class GreedySearch:
    """Every step is one token or blank for each row, so it has a fixed shape and needs no read."""

    def __init__(self, model: Transducer) -> None:
        self._model = model
        self._steps = [compiled(functools.partial(_step, model, each)) for each in (False, True)]

    def __call__(
        self,
        frames: mx.array,
        lengths: Sequence[int],
        bans: mx.array | None = None,
        hooks: Hooks | None = None,
        *,
        with_entropy: bool = False,
    ) -> list[Hypothesis]:
        """frames: (rows, time, width), valid up to `lengths`. bans: (rows, blank + 1), additive."""
        model, rows = self._model, len(lengths)
        bans = mx.zeros((rows, 1)) if bans is None else bans
        state, time = model.start(rows), mx.zeros(rows, mx.int32)
        symbols, reached = time, [0] * rows
        emitted: list[list[tuple[int, Emission]]] = [[] for _ in lengths]
        while (left := max(map(operator.sub, lengths, reached))) > 0:
            # So many steps are sure to be needed, and can be queued unread.
            count, outputs = max(_FEWEST_STEPS_PER_READ, left // max(1, *model.durations)), []
            step = self._steps[with_entropy]
            if hooks:  # They are shown the tokens so far, so each step is read.
                history = padded([[token for token, _ in row] for row in emitted], model.blank)
                step = functools.partial(_step, model, with_entropy, hooks=hooks, history=history)
                count = 1
            for _ in range(count):
                label, (time, symbols, state) = step(frames, bans, time, symbols, state)
                mx.async_eval(label, time)
                outputs += [*label, time]
            found = iter(read(*outputs))
            for tokens, durations, logprobs, entropies, times in zip(*[found] * 5, strict=True):
                for row, token in enumerate(tokens):
                    if hooks and reached[row] < lengths[row]:
                        check_possible(logprobs[row])
                    if token != model.blank and reached[row] < lengths[row]:
                        emission = Emission(
                            reached[row],
                            durations[row],
                            logprobs[row],
                            with_entropy * entropies[row],
                        )
                        emitted[row].append((token, emission))
                reached = times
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
    with_entropy: bool,
    frames: mx.array,
    bans: mx.array,
    time: mx.array,
    symbols: mx.array,
    state: State,
    hooks: Hooks | None = None,
    history: Any = None,
) -> tuple[tuple[mx.array, ...], tuple[mx.array, mx.array, State]]:
    """Returns (rows,) tokens, durations, log-probabilities and entropies, and what comes next."""
    rows = mx.array(list(range(len(frames))))
    logits = model.joint(frames[rows, mx.minimum(time, frames.shape[1] - 1)], state)
    token_logits, duration_logits = mx.split(logits, [model.blank + 1], axis=1)
    token_logits = hooks.process(history, token_logits) if hooks else token_logits
    allowed = token_logits + bans
    if hooks and hooks.sampler:
        token = hooks.sample(allowed - logsumexp(allowed))
        chosen = mx.take_along_axis(allowed, token[:, None], axis=1)[:, 0]
    else:
        token, chosen = mx.argmax(allowed, axis=1), allowed.max(axis=1)
    duration = mx.array(model.durations)[mx.argmax(duration_logits, axis=1)]
    # Among all tokens: one that won only through a ban should count as doubtful.
    logprob = chosen - (whole := logsumexp(token_logits)).squeeze(1)
    doubt = entropy(token_logits, whole) if with_entropy else logprob
    must_move = (token == model.blank) | (symbols + 1 >= model.max_symbols)
    stride = mx.maximum(duration, must_move.astype(mx.int32))
    after = time + stride, mx.where(stride > 0, 0, symbols + 1), model.predict(token, state)
    return (token, duration, logprob, doubt), after
