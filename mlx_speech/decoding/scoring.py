"""The probability of given texts under a decoder that has heard a clip."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.backend.ops import additive_mask, logsumexp, round_up
from mlx_speech.decoding.loop import read
from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.decoding.transducer import Emission, Transducer
from mlx_speech.layers.cache import KVCache

_TOKENS_PER_PASS = 512  # Bounds the logits, which are the largest array.
_CELLS_PER_PASS = 4096

Tokens = Sequence[int]


def continued(
    stepper: Stepper, logits: mx.array, state: DecodeState, texts: Sequence[Tokens]
) -> list[list[float]]:
    """Each token's log-probability, after the one row of `state` and its (1, vocab) logits.

    The texts lie one after another on the query axis, so they share the row's keys and values.
    """
    (firsts,) = read((logits - logsumexp(logits))[0, mx.array([text[0] for text in texts])])
    passes: list[list[Tokens]] = [[]]
    for text in texts:
        if passes[-1] and sum(map(len, passes[-1])) + len(text) > _TOKENS_PER_PASS:
            passes.append([])
        passes[-1].append(text)
    rest = itertools.chain.from_iterable(_in_one_pass(stepper, state, each) for each in passes)
    return [
        [first, *itertools.islice(rest, len(t) - 1)] for first, t in zip(firsts, texts, strict=True)
    ]


def _in_one_pass(stepper: Stepper, state: DecodeState, texts: Sequence[Tokens]) -> list[float]:
    cells = [
        (n, at, *pair) for n, t in enumerate(texts) for at, pair in enumerate(itertools.pairwise(t))
    ]
    if not (count := len(cells)):
        return []
    cells += [(-1, 0, 0, 0)] * (round_up(count, 16) - count)
    owners, offsets, given, wanted = mx.array(cells).T
    used, order = state.used_slots, mx.arange(len(cells))
    own = (owners == owners[:, None]) & (order <= order[:, None])
    before = mx.broadcast_to(state.visible[0, :1, :used], (len(cells), used))
    room = [(0, 0), (0, 0), (0, len(cells)), (0, 0)]
    buffers = [(mx.pad(k[:, :, :used], room), mx.pad(v[:, :, :used], room)) for k, v in state.cache]
    x = stepper.decoder.embed(given[None])
    mask = additive_mask(mx.concatenate([before, own], axis=1)[None], x.dtype)
    cache, positions = KVCache(buffers, mx.array([used])), (state.positions + offsets)[None]
    logits = stepper.logits(stepper.decoder.hidden(x, positions, mask, cache, state.memory))[0]
    return read((mx.take_along_axis(logits, wanted[:, None], 1) - logsumexp(logits))[:count, 0])[0]


class Forced(NamedTuple):
    logprobs: list[float]
    """Each token's, given those before it, and then that of ending there."""
    emissions: list[Emission]
    """The likeliest of each token."""


def over_alignments(model: Transducer, frames: mx.array, texts: Sequence[Tokens]) -> list[Forced]:
    """frames: (time, width). A text's `logprobs` add up to its sum over all alignments."""
    longest = max(map(len, texts))
    tokens = mx.array([[*text, *[model.blank] * (longest + 1 - len(text))] for text in texts])
    states = [model.start(len(texts))]
    for step in range(longest):
        states.append(model.predict(tokens[:, step], states[-1]))
    outputs, found = mx.stack([state[-1] for state in states], axis=1), []
    for row, text in enumerate(texts):
        parts, size = [], max(1, _CELLS_PER_PASS // len(frames))
        for first in range(0, len(text) + 1, size):
            own = slice(first, min(first + size, len(text) + 1))
            logits = model.joint(frames, [outputs[row, own, None]])
            labels, durations = mx.split(logits, [model.blank + 1], axis=-1)
            pair = [mx.take_along_axis(labels, tokens[row, own, None, None], -1), labels[..., -1:]]
            pair = [each - logsumexp(labels) for each in pair]
            parts.append(mx.concatenate([*pair, durations - logsumexp(durations)], axis=-1))
            mx.eval(parts[-1])
        found.append(_forward(np.array(mx.concatenate(parts), np.float64), model.durations))
    return found


def _forward(scores: np.ndarray, durations: Sequence[int]) -> Forced:
    """scores: (tokens + 1, time, 2 + durations): of the next token, of blank, of each duration."""
    count, length, _ = scores.shape
    token, blank = (scores[..., kind, None] + scores[..., 2:] for kind in (0, 1))
    moves = [(index, each) for index, each in enumerate(durations) if each]
    # By tokens written and frame. Blanks are the slow axis, so all counts take a frame together.
    reached = np.full((count, length + max(durations) + 1), -np.inf)
    reached[0, 0] = 0
    for frame in range(length):
        now = reached[:, frame]
        if 0 in durations:  # Several tokens on one frame: a running sum of products.
            chain = np.append(0, np.cumsum(token[:-1, frame, durations.index(0)]))
            now[:] = chain + np.logaddexp.accumulate(now - chain)
        for index, duration in moves:
            later = reached[:, frame + duration]
            np.logaddexp(later, now + blank[:, frame, index], out=later)
            if frame + duration < length:
                later[1:] = np.logaddexp(later[1:], now[:-1] + token[:-1, frame, index])
    written = reached[:-1, :length] + scores[:-1, :, 0]
    logprobs = np.diff([0, *np.logaddexp.reduce(written, axis=1), reached[-1, length]]).tolist()
    frames = np.maximum.accumulate(written.argmax(axis=1)).tolist()
    lasts = (durations[int(scores[n, frame, 2:].argmax())] for n, frame in enumerate(frames))
    return Forced(logprobs, list(map(Emission, frames, lasts, logprobs)))
