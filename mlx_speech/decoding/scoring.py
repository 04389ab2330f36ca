"""The probability of given texts under a decoder that has heard a clip."""

import itertools
from collections.abc import Callable, Sequence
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
Branch = tuple[int, Tokens]
"""How many of a state's last tokens it does not see, and its own."""


class Edit(NamedTuple):
    """Other tokens in place of some of a reading's."""

    first: int
    stop: int
    tokens: tuple[int, ...]

    def after(self, count: int) -> "Edit":
        return Edit(self.first + count, self.stop + count, self.tokens)


def continued(
    stepper: Stepper, logits: mx.array, state: DecodeState, texts: Sequence[Tokens]
) -> list[list[float]]:
    """Each token's log-probability, after the one row of `state` and its (1, vocab) logits."""
    (firsts,) = read((logits - logsumexp(logits))[0, mx.array([text[0] for text in texts])])
    rests = branched(stepper, state, [(0, text) for text in texts])
    return [[first, *rest] for first, rest in zip(firsts, rests, strict=True)]


def branched(stepper: Stepper, state: DecodeState, branches: Sequence[Branch]) -> list[list[float]]:
    """The log-probability of each token but the first.

    The branches lie one after another on the query axis, so they share the row's keys and values.
    """
    passes: list[list[Branch]] = [[]]
    for branch in branches:
        if passes[-1] and sum(len(text) for _, text in (*passes[-1], branch)) > _TOKENS_PER_PASS:
            passes.append([])
        passes[-1].append(branch)
    found = itertools.chain.from_iterable(_in_one_pass(stepper, state, each) for each in passes)
    return [list(itertools.islice(found, len(text) - 1)) for _, text in branches]


def _in_one_pass(stepper: Stepper, state: DecodeState, branches: Sequence[Branch]) -> list[float]:
    cells = [
        (owner, unseen, at - unseen, *pair)
        for owner, (unseen, text) in enumerate(branches)
        for at, pair in enumerate(itertools.pairwise(text))
    ]
    if not (count := len(cells)):
        return []
    cells += [(-1, 0, 0, 0, 0)] * (round_up(count, 16) - count)
    owners, unseen, offsets, given, wanted = mx.array(cells).T
    used, order = state.used_slots, mx.arange(len(cells))
    own = (owners == owners[:, None]) & (order <= order[:, None])
    before = state.visible[0, :1, :used] & (mx.arange(used) < used - unseen[:, None])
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
            parts.append(_choices(model, frames, outputs[row, own, None], tokens[row, own, None]))
            mx.eval(parts[-1])
        found.append(_forward(np.array(mx.concatenate(parts), np.float64), model.durations))
    return found


class Stretch(NamedTuple):
    frames: mx.array
    """(time, width)."""
    before: Tokens
    tokens: Tokens
    to_the_end: bool
    """Whether nothing else is said in the frames. Otherwise the last token may come on any."""


def in_stretches(model: Transducer, predict: Callable, stretches: Sequence[Stretch]) -> list[float]:
    """The log-probability of each one's tokens, over all alignments, for one wait."""
    lead, longest = max(len(s.before) for s in stretches), max(len(s.tokens) for s in stretches)
    rows = [
        [
            *[model.blank] * (lead - len(before)),
            *before,
            *own,
            *[model.blank] * (longest + 1 - len(own)),
        ]
        for _, before, own, _ in stretches
    ]
    tokens = mx.array(rows + rows[:1] * (round_up(len(rows), 4) - len(rows)))
    states = [model.start(len(tokens))]
    for column in range(lead + longest):
        states.append(predict(tokens[:, column], states[-1]))
    outputs, frames = (
        mx.stack([each[-1] for each in states[lead:]], 1),
        [s.frames for s in stretches],
    )
    # A cell for each frame and token of each stretch, so that none is padded to the longest.
    shapes = [(len(each.tokens) + 1, len(each.frames)) for each in stretches]
    offsets = itertools.accumulate(map(len, frames), initial=0)
    cells = np.concatenate(
        [
            np.indices((1, *shape)).reshape(3, -1).T + np.array([row, 0, offset])
            for row, (shape, offset) in enumerate(zip(shapes, offsets, strict=False))
        ]
    )
    heard, parts = mx.concatenate(frames), []
    for first in range(0, len(cells), _CELLS_PER_PASS):
        row, place, time = mx.array(cells[first : first + _CELLS_PER_PASS], mx.int32).T
        parts.append(_choices(model, heard[time], outputs[row, place], tokens[row, lead + place]))
        mx.eval(parts[-1])
    ends = np.cumsum(np.prod(shapes, axis=1))
    tables = np.split(np.concatenate(list(map(np.array, parts)), dtype=np.float64), ends[:-1])
    return [
        sum(
            _forward(table.reshape(*shape, -1), model.durations).logprobs[
                : None if s.to_the_end else -1
            ]
        )
        for table, shape, s in zip(tables, shapes, stretches, strict=True)
    ]


def _choices(model: Transducer, frames: mx.array, outputs: mx.array, tokens: mx.array) -> mx.array:
    """(..., 2 + durations) log-probabilities: of the token, of blank, and of each duration.

    frames and the predictor's outputs, (..., width), are broadcast with (...) tokens.
    """
    labels, durations = mx.split(model.joint(frames, [outputs]), [model.blank + 1], axis=-1)
    pair = mx.concatenate([mx.take_along_axis(labels, tokens[..., None], -1), labels[..., -1:]], -1)
    return mx.concatenate([pair - logsumexp(labels), durations - logsumexp(durations)], axis=-1)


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
