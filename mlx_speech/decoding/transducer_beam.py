"""Beam search for token-and-duration transducers: every hypothesis of every row in one step."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.backend.ops import compiled, logsumexp, round_up
from mlx_speech.decoding.confidence import entropy
from mlx_speech.decoding.hotwords import ROOT, HotwordTrie
from mlx_speech.decoding.hypotheses import Hypotheses, Hypothesis, row_splits
from mlx_speech.decoding.loop import read
from mlx_speech.decoding.processors import Hooks, check_possible, padded
from mlx_speech.decoding.samplers import top_k
from mlx_speech.decoding.transducer import Emission, State, Transducer

_MARGIN = 10.0  # Readings this many nats behind the best are dropped; more, in a wider beam.


class _Trail(NamedTuple):
    """`parent` is a row of the last step's states, and `label` what was chosen there."""

    parent: int
    label: int
    symbols: int = 0
    node: int = ROOT
    emissions: tuple[Emission, ...] = ()


class BeamSearch:
    def __init__(self, model: Transducer) -> None:
        self._model = model
        self._steps = functools.lru_cache(8)(lambda *how: compiled(_step_for(model, *how)))

    def __call__(
        self,
        frames: mx.array,
        lengths: Sequence[int],
        width: int,
        hotwords: HotwordTrie | None = None,
        bans: mx.array | None = None,
        hooks: Hooks | None = None,
    ) -> list[Hypotheses]:
        """Each row's readings, summed over alignments.

        frames: (rows, time, width). bans: (rows, blank + 1), added to the tokens' logits.
        """
        model = self._model
        bans = mx.zeros((len(lengths), 1)) if bans is None else bans
        step = self._steps(hotwords, min(width, model.blank))
        by_blank = bool(hooks and hooks.judges_endings)
        searches = [_Search(model, length, width, hotwords, by_blank) for length in lengths]
        states = model.start(1)
        while live := [(row, h) for row, search in enumerate(searches) for h in search.live]:
            table = [(row, h.frame, h.trail.parent, h.trail.label, h.trail.node) for row, h in live]
            table += table[:1] * (round_up(len(table), 16) - len(table))
            if hooks:
                texts = [each.tokens for _, each in live]
                history = padded(texts + texts[:1] * (len(table) - len(live)), model.blank)
                process = functools.partial(hooks.process, history)
                step = _step_for(model, hotwords, min(width, model.blank), process)
            states, *outputs = step(frames, bans, states, mx.array(table))
            scores = [np.array(output) for output in read(*outputs)]
            splits = row_splits([search.live for search in searches])
            for search, (first, stop) in zip(searches, itertools.pairwise(splits), strict=True):
                if first < stop:
                    search.advance(first, *(array[first:stop] for array in scores))
        for search in searches if hooks else ():
            check_possible(max((each.logprob for each in search.finished), default=-np.inf))
        return [Hypotheses(search.finished.top(max(width, 2))) for search in searches]


class _Search:
    """One row's live and finished hypotheses."""

    def __init__(
        self,
        model: Transducer,
        length: int,
        width: int,
        hotwords: HotwordTrie | None,
        ends_by_blank: bool,
    ) -> None:
        """ends_by_blank: so that processors see a text's end, as a token that they can refuse."""
        self._last_for_a_token = length - ends_by_blank
        self._model, self._length, self._width, self._hotwords = model, length, width, hotwords
        self._margin = max(_MARGIN, width)
        self.live = [Hypothesis(trail=_Trail(0, model.blank))] if length else []
        self.finished = Hypotheses([] if length else [Hypothesis(trail=())])

    def advance(
        self,
        offset: int,
        labels: np.ndarray,
        logprobs: np.ndarray,
        bonuses: np.ndarray,
        duration_logprobs: np.ndarray,
        entropies: np.ndarray,
    ) -> None:
        """labels, logprobs, bonuses: (live, offers). duration_logprobs: (live, durations)."""
        model = self._model
        before = np.array([hypothesis.score() for hypothesis in self.live])
        totals = (before[:, None] + logprobs + bonuses)[..., None] + duration_logprobs[:, None]
        totals[(labels == model.blank)[..., None] & (np.array(model.durations) == 0)] = -np.inf
        floor = max([totals.max(), *(each.score() for each in self.finished)]) - self._margin
        hopeful = np.argwhere(totals > floor)[np.argsort(-totals[totals > floor], kind="stable")]

        kept = Hypotheses()
        texts: set[tuple[int, ...]] = set()
        for i, offer, d in hopeful.tolist():
            old, label, duration = self.live[i], int(labels[i, offer]), model.durations[d]
            tokens = old.tokens if label == model.blank else (*old.tokens, label)
            crowded = old.trail.symbols + 1 >= model.max_symbols
            stride = max(duration, int(crowded))
            last = self._length if label == model.blank or crowded else self._last_for_a_token
            frame = min(old.frame + stride, last)
            stride = frame - old.frame
            # One text at several frames can fill a beam, so other texts get places of their own.
            new_text = tokens not in texts and len(texts) < self._width
            if not (len(kept) < self._width or new_text or (tokens, frame) in kept):
                continue
            texts.add(tokens)
            logprob = float(logprobs[i, offer])
            emission = Emission(old.frame, duration, logprob, float(entropies[i]))
            trail = self._trail(old, offset + i, label, stride, emission)
            logprob += old.logprob + float(duration_logprobs[i, d])
            bonus = old.bonus + float(bonuses[i, offer])
            kept.add(Hypothesis(tokens, logprob, bonus, frame=frame, trail=trail))

        self.live = [hypothesis for hypothesis in kept if hypothesis.frame < self._length]
        for done in (hypothesis for hypothesis in kept if hypothesis.frame == self._length):
            refund = self._hotwords.held[done.trail.node] if self._hotwords else 0.0
            self.finished.add(replace(done, bonus=done.bonus - refund, trail=done.trail.emissions))

    def _trail(
        self, old: Hypothesis, parent: int, label: int, stride: int, emission: Emission
    ) -> _Trail:
        trail: _Trail = old.trail
        if label == self._model.blank:
            return _Trail(parent, label, 0, trail.node, trail.emissions)
        node = self._hotwords.step(trail.node, label)[0] if self._hotwords else ROOT
        symbols = 0 if stride else trail.symbols + 1
        return _Trail(parent, label, symbols, node, (*trail.emissions, emission))


def _step_for(
    model: Transducer, hotwords: HotwordTrie | None, offers: int, process: Callable | None = None
) -> Callable:
    def step(
        frames: mx.array, bans: mx.array, states: State, table: mx.array
    ) -> tuple[State, mx.array, mx.array, mx.array, mx.array, mx.array]:
        """Each hypothesis's state, and its offers: the best tokens, then blank."""
        row, time, parent, label, node = table.T
        states = model.predict(label, [part[parent] for part in states])
        logits, durations = mx.split(model.joint(frames[row, time], states), [model.blank + 1], 1)
        doubt = entropy(logits, whole := logsumexp(logits))
        if process:  # What it takes away stays lost, as in the other beam search.
            logits = process(logits - whole)
            whole = mx.maximum(mx.logsumexp(logits, axis=1, keepdims=True), 0)
        allowed = logits + bans[row]
        tokens = allowed[:, :-1]
        bonuses = hotwords.bonuses(node) if hotwords else mx.zeros_like(tokens)
        _, ids = top_k(tokens + bonuses if hotwords else tokens, offers)
        labels = mx.pad(ids, [(0, 0), (0, 1)], constant_values=model.blank)
        return (
            states,
            labels,
            mx.take_along_axis(allowed, labels, axis=1) - whole,
            mx.pad(mx.take_along_axis(bonuses, ids, axis=1), [(0, 0), (0, 1)]),
            durations - logsumexp(durations),
            doubt,
        )

    return step
