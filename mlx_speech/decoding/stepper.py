"""Runs any autoregressive decoder: the prompt in one pass, then a compiled fixed-shape step."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import mlx.core as mx

from mlx_speech.backend.ops import additive_mask, compiled, round_up
from mlx_speech.layers.cache import Buffers, CacheShape, KVCache, Memory

_SLOT_BLOCK = 128


class Decoder(Protocol):
    @property
    def cache_shape(self) -> CacheShape: ...

    def embed(self, tokens: mx.array) -> mx.array:
        """(...) ids to (..., width)."""

    def hidden(
        self, x: mx.array, positions: mx.array, mask: mx.array, cache: KVCache, memory: Memory
    ) -> mx.array:
        """x: (rows, n, width). positions: (rows, n). memory: cross-attention keys and values."""

    def logits(self, hidden: mx.array) -> mx.array:
        """(..., width) to (..., vocab), in the model's dtype."""


@dataclass
class DecodeState:
    """A batch in flight. The beams of a row lie on the query axis and share the row's cache.

    `visible`, (rows, beams, slots), marks the slots of each beam's ancestors, so reordering beams
    moves no keys or values. `positions` is (rows,).
    """

    cache: Buffers
    memory: Memory
    visible: mx.array
    positions: mx.array
    used_slots: int

    def keep(self, rows: mx.array) -> None:
        self.cache = [(keys[rows], values[rows]) for keys, values in self.cache]
        self.memory = [tuple(each[rows] for each in layer) for layer in self.memory]
        self.visible = self.visible[rows]
        self.positions = self.positions[rows]

    def reserve(self, beams: int) -> None:
        """Make room for one more step. Buffers double, by `_SLOT_BLOCK` steps at the most."""
        if self.used_slots + beams <= self.visible.shape[-1]:
            return
        extra = (0, min(self.visible.shape[-1], _SLOT_BLOCK * beams))
        widths = [(0, 0), (0, 0), extra, (0, 0)]
        self.cache = [(mx.pad(keys, widths), mx.pad(values, widths)) for keys, values in self.cache]
        self.visible = mx.pad(self.visible, [(0, 0), (0, 0), extra])


def _room(buffer: mx.array, rows: int, slots: int) -> mx.array:
    """(rows or 1, heads, fewer slots, dim) to (rows, heads, slots, dim)."""
    repeated = mx.broadcast_to(buffer, (rows, *buffer.shape[1:]))
    return mx.pad(repeated, [(0, 0), (0, 0), (0, slots - buffer.shape[2]), (0, 0)])


class Stepper:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self._step = compiled(functools.partial(_step, decoder))

    def prefill(
        self,
        prompts: Sequence[mx.array],
        memory: Memory | None = None,
        after: DecodeState | None = None,
    ) -> tuple[mx.array, DecodeState]:
        """Run (length, width) prompts, padded on the left. Returns (rows, longest, width).

        after: what they go on from. It has a row for each or one for all, and is left as it is.
        """
        longest, used = max(len(prompt) for prompt in prompts), after.used_slots if after else 0
        x = mx.stack([mx.pad(prompt, [(longest - len(prompt), 0), (0, 0)]) for prompt in prompts])
        padding = mx.array([longest - len(prompt) for prompt in prompts])[:, None]
        size = round_up(used + longest + 1, _SLOT_BLOCK)
        queries, slots = mx.arange(longest), mx.arange(-used, size - used)
        # A padding query sees itself: a fully masked row would be NaN.
        first_seen = mx.minimum(padding, queries)
        visible = (slots >= first_seen[..., None]) & (slots <= queries[:, None])
        positions = mx.maximum(queries - padding, 0)
        if after:
            buffers = [(_room(k, len(x), size), _room(v, len(x), size)) for k, v in after.cache]
            visible |= mx.pad(after.visible, [(0, 0), (0, 0), (0, size - after.visible.shape[-1])])
            positions += after.positions[:, None]
        else:
            buffers = self.decoder.cache_shape.allocate(len(prompts), size, x.dtype)

        cache, mask = KVCache(buffers, mx.array([used])), additive_mask(visible, x.dtype)
        hidden = self.decoder.hidden(x, positions, mask, cache, memory or [])
        last = visible[:, -1:], positions[:, -1] + 1, used + longest
        return hidden, DecodeState(buffers, memory or [], *last)

    def logits(self, hidden: mx.array) -> mx.array:
        return self.decoder.logits(hidden).astype(mx.float32)

    def step(self, state: DecodeState, tokens: mx.array) -> mx.array:
        """Feed (rows, beams) tokens and advance `state`. Returns (rows, beams, vocab) float32."""
        beams = tokens.shape[1]
        state.reserve(beams)
        slot = mx.array([state.used_slots])
        # Rebinding drops the old buffers, which lets MLX write the new ones in place.
        logits, state.cache, state.visible, state.positions = self._step(
            tokens, slot, state.cache, state.memory, state.visible, state.positions
        )
        state.used_slots += beams
        return logits


def _step(
    decoder: Decoder,
    tokens: mx.array,
    slot: mx.array,
    buffers: Buffers,
    memory: Memory,
    visible: mx.array,
    positions: mx.array,
) -> tuple[mx.array, Buffers, mx.array, mx.array]:
    own_slots = slot + mx.arange(tokens.shape[1])
    visible = visible | (mx.arange(visible.shape[-1]) == own_slots[:, None])
    x = decoder.embed(tokens)
    cache = KVCache(list(buffers), slot)
    hidden = decoder.hidden(x, positions[:, None], additive_mask(visible, x.dtype), cache, memory)
    return decoder.logits(hidden).astype(mx.float32), cache.buffers, visible, positions + 1


def rows_to_keep(finished: Sequence[bool]) -> list[int] | None:
    """The rows of a smaller batch that holds every unfinished one, or None to go on as is.

    Sizes are powers of two and their midpoints, since every new size is traced anew.
    """
    live = finished.count(False)
    size = round_up(live, 1 << max(0, (live - 1).bit_length() - 2))
    if size >= len(finished):
        return None
    return sorted(sorted(range(len(finished)), key=finished.__getitem__)[:size])
