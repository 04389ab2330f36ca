"""The token loop: one sampled sequence per row, pipelined, with finished rows leaving."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import mlx.core as mx

from mlx_speech.backend.ops import compiled, logsumexp
from mlx_speech.decoding import samplers
from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.decoding.processors import Hooks, check_possible
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.decoding.stepper import DecodeState, Stepper, rows_to_keep


@dataclass(frozen=True)
class Stops:
    """A row ends at one of `ids`. It is cut off at its limit, or once `hopeless(tokens)`."""

    ids: tuple[int, ...]
    limits: Sequence[int]
    hopeless: Callable[[Sequence[int]], bool] = lambda tokens: False

    def cut_off(self, row: int, tokens: Sequence[int]) -> bool:
        return len(tokens) >= self.limits[row] or self.hopeless(tokens)


def generate(
    stepper: Stepper,
    state: DecodeState,
    logits: mx.array,
    rules: Rules,
    stops: Stops,
    sampling: Sampling,
    seeds: list[int],
    memory: mx.array | None = None,
    hooks: Hooks | None = None,
    history: mx.array | None = None,
) -> list[Hypothesis]:
    """Continue every row of `state` from its (rows, vocab) `logits`. Stop ids are left out.

    memory: what the rules start from, if not from nothing.
    history: for the hooks, the (rows, n) tokens before the text.
    A result's `trail` has its tokens' log-probabilities.
    """
    count, steps = len(logits), max(stops.limits)
    choose = _compiled_choice(rules, sampling.temperature > 0, sampling.top_k, sampling.top_p)
    if hooks:
        plain = (
            _choice(rules, lambda x, *_: hooks.sample(x - logsumexp(x)))
            if hooks.sampler
            else choose
        )

        def choose(logits: mx.array, *rest: mx.array) -> tuple[mx.array, mx.array, mx.array]:
            nonlocal history
            assert history is not None
            tokens, logprobs, memory = plain(hooks.process(history, logits[:, 0])[:, None], *rest)
            history = mx.concatenate([history, tokens], axis=1)
            return tokens, logprobs, memory

    temperature = mx.array(max(sampling.temperature, 1e-6), mx.float32)
    draws = samplers.uniforms(seeds, steps)
    sequences: list[list[int]] = [[] for _ in range(count)]
    trails: list[list[float]] = [[] for _ in range(count)]
    results: dict[int, Hypothesis] = {}
    rows = list(range(count))

    memory = rules.start(count) if memory is None else memory
    tokens, logprobs, memory = choose(logits[:, None], memory, draws[:, 0], temperature)
    mx.async_eval(tokens, logprobs)
    for step in range(1, steps + 1):
        chosen = tokens, logprobs
        if step < steps:
            # The next step is queued on tokens that are still lazy, so the device never idles.
            logits = stepper.step(state, tokens)
            tokens, logprobs, memory = choose(logits, memory, draws[:, step], temperature)
            mx.async_eval(tokens, logprobs)
        for row, (token,), (logprob,) in zip(rows, *read(*chosen), strict=True):
            if row in results:
                continue
            if hooks:
                check_possible(logprob)
            trails[row].append(logprob)
            ended = token in stops.ids
            if not ended:
                sequences[row].append(token)
            if ended or stops.cut_off(row, sequences[row]):
                results[row] = Hypothesis(
                    tuple(sequences[row]), sum(trails[row]), ended=ended, trail=trails[row]
                )
        if len(results) == count:
            break
        if kept := rows_to_keep([row in results for row in rows]):
            index = mx.array(kept)
            rows = [rows[i] for i in kept]
            state.keep(index)
            tokens, logprobs, memory, draws = (a[index] for a in (tokens, logprobs, memory, draws))
            history = None if history is None else history[index]
    return [results[row] for row in range(count)]


def read(*arrays: mx.array) -> list[list]:
    """Wait for the device once and copy arrays to the host. Every search reads through here."""
    mx.eval(*arrays)
    return [cast(list, array.tolist()) for array in arrays]


@functools.lru_cache(maxsize=32)
def _compiled_choice(rules: Rules, sampled: bool, top_k: int, top_p: float) -> Callable:
    def pick(logits: mx.array, uniform: mx.array, temperature: mx.array) -> mx.array:
        if sampled:
            return samplers.sample(logits, uniform, temperature, top_k, top_p)
        return mx.argmax(logits, axis=-1).astype(mx.int32)

    return compiled(_choice(rules, pick))


def _choice(rules: Rules, pick: Callable[..., mx.array]) -> Callable:
    def choose(
        logits: mx.array, memory: mx.array, uniform: mx.array, temperature: mx.array
    ) -> tuple[mx.array, mx.array, mx.array]:
        """logits: (rows, 1, vocab). Returns (rows, 1) tokens and log-probabilities, and memory."""
        logits = rules.apply(logits.squeeze(1), memory)
        tokens = pick(logits, uniform, temperature)
        logprobs = mx.take_along_axis(logits, tokens[:, None], axis=-1) - logsumexp(logits)
        return tokens[:, None], logprobs, rules.advance(memory, tokens, logprobs[:, 0])

    return choose
