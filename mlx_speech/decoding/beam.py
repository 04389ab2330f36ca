"""Beam search for autoregressive decoders: all beams of all rows advance in one step."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import mlx.core as mx

from mlx_speech.backend.ops import by_rows, compiled, logsumexp
from mlx_speech.decoding.hotwords import ROOT, HotwordTrie
from mlx_speech.decoding.hypotheses import Hypotheses, Hypothesis
from mlx_speech.decoding.loop import Stops, read
from mlx_speech.decoding.processors import Hooks, check_possible
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import top_k
from mlx_speech.decoding.stepper import DecodeState, Stepper, rows_to_keep


class _Beams(NamedTuple):
    """The live beams after a step, best first. Arrays are (rows, beams); `memory` has a third axis.

    `endings` has, for each beam of the step before, its total score had it stopped there.
    """

    tokens: mx.array
    parents: mx.array
    totals: mx.array
    endings: mx.array
    nodes: mx.array
    memory: mx.array


def beam_search(
    stepper: Stepper,
    state: DecodeState,
    logits: mx.array,
    rules: Rules,
    stops: Stops,
    width: int,
    patience: float = 1.0,
    hotwords: HotwordTrie | None = None,
    memory: mx.array | None = None,
    hooks: Hooks | None = None,
    history: mx.array | None = None,
) -> list[Hypotheses]:
    """Search from (rows, vocab) `logits` until each row has width x patience finished readings."""
    count, steps = len(logits), max(stops.limits)
    plain = _compiled_expansion(rules, hotwords, stops.ids, width)
    history = None if history is None else history[:, None]

    def expand(logits: mx.array, totals: mx.array, *rest: mx.array) -> _Beams:
        nonlocal history
        if not hooks or history is None:
            return _Beams(*plain(logits, totals, *rest))
        own = logits.flatten(0, 1)
        logits = hooks.process(history.flatten(0, 1), own - logsumexp(own)).reshape(logits.shape)
        # What a processor takes away stays lost, so that a beam which it has cornered falls behind.
        kept = mx.logsumexp(logits, axis=-1)
        logits = mx.where(kept[..., None] > -mx.inf, logits, 0)
        beams = _Beams(*plain(logits, totals + mx.minimum(kept, 0), *rest))
        before = mx.take_along_axis(history, beams.parents[..., None], axis=1)
        history = mx.concatenate([before, beams.tokens[..., None]], axis=-1)
        return beams

    searches = [_Search(width, max(1, round(width * patience)), hotwords) for _ in range(count)]
    rows = list(range(count))

    memory = rules.start(count) if memory is None else memory
    start = mx.zeros((count, 1)), mx.full((count, 1), ROOT, mx.int32), memory[:, None]
    beams = expand(logits[:, None], *start)
    mx.async_eval(*beams)
    for step in range(1, steps + 1):
        chosen = beams[:4]
        if step < steps:
            state.visible = mx.take_along_axis(state.visible, beams.parents[..., None], axis=1)
            logits = stepper.step(state, beams.tokens)
            beams = expand(logits, beams.totals, beams.nodes, beams.memory)
            mx.async_eval(*beams)
        for row, *outcome in zip(rows, *read(*chosen), strict=True):
            search = searches[row]
            if not search.done:
                if hooks and not search.finished:
                    check_possible(max(outcome[2][0], *outcome[3]))
                search.advance(*outcome)
                if search.done or stops.cut_off(row, search.live[0][0]):
                    search.close()
        if all(search.done for search in searches):
            break
        if kept := rows_to_keep([searches[row].done for row in rows]):
            index = mx.array(kept)
            rows = [rows[i] for i in kept]
            state.keep(index)
            beams = _Beams(*(array[index] for array in beams))
            history = None if history is None else history[index]
    return [search.finished for search in searches]


class _Search:
    """One row, on the host: each live beam's tokens and running totals, and the finished."""

    def __init__(self, width: int, wanted: int, hotwords: HotwordTrie | None) -> None:
        self._width, self._wanted, self._hotwords = width, wanted, hotwords
        self.live: list[tuple[tuple[int, ...], tuple[float, ...]]] = [((), (0.0,))]
        self.finished = Hypotheses()
        self.done = False

    def advance(
        self, tokens: list[int], parents: list[int], totals: list[float], endings: list[float]
    ) -> None:
        # An ending counts only if it outranks the worst beam that lives on.
        for total, parent in sorted(((e, i) for i, e in enumerate(endings)), reverse=True):
            if total > totals[-1] and len(self.finished) < self._wanted:
                self._finish(*self.live[parent], total, ended=True)
        self.live = [
            ((*self.live[parent][0], token), (*self.live[parent][1], total))
            for token, parent, total in zip(tokens, parents, totals, strict=True)
        ]
        self.done = len(self.finished) >= self._wanted

    def close(self) -> None:
        self.done = True
        for tokens, totals in self.live:
            if len(self.finished) < self._width and (totals[-1] > -math.inf or not self.finished):
                self._finish(tokens, totals, totals[-1], ended=False)

    def _finish(
        self, tokens: tuple[int, ...], totals: tuple[float, ...], total: float, *, ended: bool
    ) -> None:
        node, bonus, held = ROOT, 0.0, 0.0
        trail = [after - before for before, after in itertools.pairwise(totals)]
        if self._hotwords:
            for index, token in enumerate(tokens):
                node, change = self._hotwords.step(node, token)
                bonus, trail[index] = bonus + change, min(0.0, trail[index] - change)
            held = self._hotwords.held[node]
        # A stop token has already refunded an unfinished match; a cut-off beam still holds it.
        logprob = total - (bonus - held if ended else bonus)
        self.finished.add(Hypothesis(tokens, logprob, bonus - held, ended=ended, trail=trail))


@functools.lru_cache(maxsize=16)
def _compiled_expansion(
    rules: Rules, hotwords: HotwordTrie | None, stop_ids: tuple[int, ...], width: int
) -> Callable:
    stop = mx.array(stop_ids)

    @compiled
    @by_rows
    def expand(
        logits: mx.array, totals: mx.array, nodes: mx.array, memory: mx.array
    ) -> tuple[mx.array, ...]:
        """logits: (rows, beams, vocab). Returns the fields of `_Beams`."""
        rows, beams, _ = logits.shape
        nodes, memory = nodes.flatten(), memory.flatten(0, 1)
        scores = rules.apply(logits.flatten(0, 1), memory)
        offsets = totals.reshape(-1, 1) - logsumexp(scores)
        if hotwords:
            # Ranking with the bonus lets a phrase's first token enter the beam.
            scores = scores + hotwords.bonuses(nodes)
        endings = mx.logsumexp(scores[:, stop], axis=-1, keepdims=True) + offsets

        best, ids = top_k(scores, width + len(stop_ids))
        best = mx.where((ids[..., None] == stop).any(axis=-1), -mx.inf, best + offsets)
        before = totals.flatten()
        totals, order = top_k(best.reshape(rows, -1), width)
        tokens = mx.take_along_axis(ids.reshape(rows, -1), order, axis=1)
        parents = order // ids.shape[1]

        flat = (parents + beams * mx.arange(rows)[:, None]).flatten()
        nodes = hotwords.advance(nodes[flat], tokens.flatten()) if hotwords else nodes[flat]
        gains = mx.where(totals.flatten() > -mx.inf, totals.flatten() - before[flat], 0)
        memory = rules.advance(memory[flat], tokens.flatten(), gains).reshape(*tokens.shape, -1)
        endings = endings.reshape(rows, beams)
        return tokens, parents, totals, endings, nodes.reshape(tokens.shape), memory

    return expand
