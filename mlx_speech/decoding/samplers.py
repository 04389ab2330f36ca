"""Greedy, temperature, top-k and top-p sampling over a batch."""

import math
from dataclasses import dataclass

import mlx.core as mx
import numpy as np


@dataclass(frozen=True)
class Sampling:
    """A temperature of 0 is greedy. A `top_k` of 0 and a `top_p` of 1 keep every token."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0


def top_k(scores: mx.array, k: int) -> tuple[mx.array, mx.array]:
    """The k best scores of each row, best first, and their ids. Ties go to the lower id.

    scores: (rows, n). Returns two (rows, min(k, n)) arrays.
    """
    rows, n = scores.shape
    width = math.isqrt(n // k)
    if width < 4:
        ids = mx.argsort(-scores, axis=-1)[:, :k].astype(mx.int32)
        return mx.take_along_axis(scores, ids, axis=-1), ids
    # Selection is a full sort on Metal. The k best lie in the k blocks with the highest peaks,
    # so two short sorts replace one over the whole vocabulary.
    padded = mx.pad(scores, [(0, 0), (0, -n % width)], constant_values=-mx.inf)
    peaks = padded.reshape(rows, -1, width).max(axis=-1)
    blocks = mx.sort(mx.argsort(-peaks, axis=-1)[:, :k], axis=-1).astype(mx.int32)
    candidates = (blocks[..., None] * width + mx.arange(width)).reshape(rows, -1)
    values = mx.take_along_axis(padded, candidates, axis=-1)
    order = mx.argsort(-values, axis=-1)[:, :k]
    return mx.take_along_axis(values, order, -1), mx.take_along_axis(candidates, order, -1)


def sample(
    logits: mx.array, uniform: mx.array, temperature: mx.array, k: int, top_p: float
) -> mx.array:
    """Draw a token per row: keep the top k, then the shortest prefix that reaches `top_p`.

    logits: (rows, vocab) float32. uniform: (rows,) draws from [0, 1). Returns (rows,) int32.
    """
    ids = None
    if k or top_p < 1:
        logits, ids = top_k(logits, k or logits.shape[-1])
    weights = mx.softmax(logits / temperature, axis=-1)
    running = mx.cumsum(weights, axis=-1)
    eligible = weights > 0
    if top_p < 1:
        eligible = eligible & (running - weights < top_p)
    running = mx.where(eligible, running, -1.0)
    reached = running >= uniform[:, None] * running.max(axis=-1, keepdims=True)
    choice = mx.argmax(reached, axis=-1, keepdims=True)
    return (choice if ids is None else mx.take_along_axis(ids, choice, -1))[:, 0].astype(mx.int32)


def uniforms(seeds: list[int], steps: int) -> mx.array:
    """(rows, steps) draws. Each row has its own stream, so batching changes no sample."""
    # NumPy's streams, unlike MLX's, do not depend on how many values are asked for.
    return mx.array(np.stack([np.random.default_rng(s).random(steps, np.float32) for s in seeds]))
