"""The likeliest text that a grammar allows, if it is likelier than a floor.

Scores stay the model's own, among all its tokens: a text that it can only be forced into falls
through the floor. So only the few tokens above the floor are held against the grammar.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.backend.ops import compiled, logsumexp
from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.decoding.transducer import Transducer
from mlx_speech.text.matching import Cursor, Guide, letters

WIDTH = 8
_MOST_TRIES = 2000  # At each step.
_MARGIN = 12.0  # Behind the best at the same step, a text no longer recovers.


class Path(NamedTuple):
    total: float
    cursor: Cursor
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    letters: int = 0
    parent: int = 0
    """Its row among the states that it goes on from."""

    @property
    def kind(self) -> object:
        """Two paths of a kind have much the same future, so the better one serves for both."""
        return self.cursor, self.tokens[-1:]


def _offers(
    live: Sequence[Path], logprobs: np.ndarray, floor: float, guide: Guide, tokenizer: Tokenizer
) -> Iterator[Path]:
    """The paths with one more token, best first. logprobs: (paths, vocab)."""
    totals = np.array([path.total for path in live])
    rows, tokens = np.nonzero(logprobs > (floor - totals)[:, None].astype(np.float32))
    own = logprobs[rows, tokens]
    order, best = np.argsort(-(totals[rows] + own))[:_MOST_TRIES], -math.inf
    seen: set[tuple[Cursor, int]] = set()
    for row, token, logprob in zip(*(a[order].tolist() for a in (rows, tokens, own)), strict=True):
        path, piece = live[row], tokenizer._piece(token)
        if (total := path.total + logprob) < best - _MARGIN or len(seen) == WIDTH:
            return
        if piece and (cursor := guide.after(path.cursor, piece)) and (cursor, token) not in seen:
            seen.add((cursor, token))
            best, count = max(best, total), path.letters + letters(piece.decode(errors="ignore"))
            yield Path(total, cursor, (*path.tokens, token), (*path.logprobs, logprob), count, row)


def autoregressive(
    stepper: Stepper,
    logits: mx.array,
    state: DecodeState,
    guide: Guide,
    tokenizer: Tokenizer,
    floor: float,
    limit: int,
) -> Path | None:
    """From one row's state and its (1, vocab) logits."""
    live, best = [Path(0.0, guide.start)], None
    for _ in range(limit):
        logprobs = np.asarray(logits - logsumexp(logits))[: len(live)]
        for path, ending in zip(live, logprobs[:, tokenizer.stops].max(axis=1), strict=True):
            if (total := path.total + float(ending)) > floor and (
                total := total + guide.ending(path.cursor, tokenizer.decode(path.tokens))
            ) > floor:
                best, floor = path._replace(total=total), total
        if not (live := list(_offers(live, logprobs, floor, guide, tokenizer))):
            break
        beams = live + live[:1] * (WIDTH - len(live))
        state.visible = state.visible[:, mx.array([path.parent for path in beams])]
        logits = stepper.step(state, mx.array([[path.tokens[-1] for path in beams]]))[0]
    return best


class FrameByFrame:
    """For a transducer. Only paths at one frame compete, since they have heard the same."""

    def __init__(self, model: Transducer) -> None:
        start = model.start(1)
        edges = np.cumsum([part.shape[1] for part in start])[:-1].tolist()

        def step(frames: mx.array, frame: mx.array, labels: mx.array, states: mx.array) -> tuple:
            after = model.predict(
                labels, list(mx.split(states.astype(frames.dtype), edges, axis=1))
            )
            logits = mx.split(model.joint(frames[frame], after), [model.blank + 1], axis=1)
            return mx.concatenate(after, 1).astype(mx.float32), *(x - logsumexp(x) for x in logits)

        self._model, self._step = model, compiled(step)

    def __call__(
        self, frames: mx.array, length: int, guide: Guide, tokenizer: Tokenizer, floor: float
    ) -> Path | None:
        """frames: (time, width), valid up to `length`."""
        model = self._model
        # Each path with the predictor's state before its last label, and that label.
        waiting: dict[int, dict[object, tuple[Path, np.ndarray, int]]] = defaultdict(dict)
        first = np.array(mx.concatenate(model.start(1), axis=1)[0].astype(mx.float32))
        waiting[0][None] = Path(0.0, guide.start), first, model.blank
        frame = symbols = 0

        def go_on(path: Path, state: np.ndarray, label: int, durations: list[float]) -> None:
            for duration, logprob in zip(model.durations, durations, strict=True):
                moves = duration or (label != model.blank and symbols < model.max_symbols)
                if not moves or (total := path.total + logprob) < floor - _MARGIN:
                    continue
                rivals = waiting[min(frame + duration, length)]
                own = path, state, label
                if rival := rivals.get(path.kind):
                    own = rival if rival[0].total > total else own
                    total = float(np.logaddexp(total, rival[0].total))
                rivals[path.kind] = own[0]._replace(total=total), *own[1:]

        while waiting and (soonest := min(waiting)) < length:
            frame, symbols = soonest, (symbols + 1) * (soonest == frame)
            ahead = max(each[0].total for own in waiting.values() for each in own.values())
            bar = max(floor, ahead - 2 * _MARGIN)
            # Passing over words is cheap, and such paths would crowd out those that write them.
            here = [each for each in waiting.pop(frame).values() if each[0].total > bar]
            here.sort(key=lambda each: -each[0].total - guide.shortfall(each[0].letters))
            if not (here := here[:WIDTH]):
                continue
            live, states, labels = zip(*here, *here[:1] * (WIDTH - len(here)), strict=True)
            outputs = self._step(
                frames, mx.array([frame]), mx.array(labels), mx.array(np.stack(states))
            )
            mx.eval(outputs)
            after, logprobs, durations = (np.asarray(each)[: len(here)] for each in outputs)
            for row, path in enumerate(live[: len(here)]):
                passed = path._replace(total=path.total + float(logprobs[row, -1]))
                go_on(passed, after[row], model.blank, durations[row].tolist())
            for path in _offers(live[: len(here)], logprobs, bar, guide, tokenizer):
                go_on(path, after[path.parent], path.tokens[-1], durations[path.parent].tolist())
        ended = (
            path._replace(
                total=path.total + guide.ending(path.cursor, tokenizer.decode(path.tokens))
            )
            for path, _, _ in waiting[length].values()
        )
        return max((p for p in ended if p.total > floor), key=lambda p: p.total, default=None)
