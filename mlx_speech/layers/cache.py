"""The KV cache: preallocated buffers, addressed by slot.

A slot is not a position. Masks say which slots a query sees, so one layout serves left-padded
batches, beams that share their ancestors, and a Core ML step's `update_mask`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mlx.core as mx

Buffers = list[tuple[mx.array, mx.array]]
"""Keys and values for each layer, both (rows, kv heads, slots, head dim)."""
Memory = Sequence[tuple[mx.array, ...]]
"""For cross-attention: `Buffers`, each pair perhaps followed by a bias to add to the scores."""


class CacheShape(NamedTuple):
    layers: int
    heads: int
    head_dim: int

    def allocate(self, rows: int, slots: int, dtype: mx.Dtype) -> Buffers:
        shape = (rows, self.heads, slots, self.head_dim)
        return [(mx.zeros(shape, dtype), mx.zeros(shape, dtype)) for _ in range(self.layers)]


@dataclass
class KVCache:
    """Buffers, and where this pass writes to them.

    `target` is the first slot as a (1,) integer array, or a (1, 1, slots, n) float mask that
    blends n new entries into the old ones, as a Core ML step does.
    """

    buffers: Buffers
    target: mx.array

    def update(self, layer: int, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        """Store (rows, kv heads, n, head dim) keys and values. Returns the layer's buffers."""
        old_keys, old_values = self.buffers[layer]
        self.buffers[layer] = self._write(old_keys, keys), self._write(old_values, values)
        return self.buffers[layer]

    def _write(self, buffer: mx.array, new: mx.array) -> mx.array:
        if self.target.ndim == 1:
            return mx.slice_update(buffer, new, self.target, axes=(2,))
        if self.target.shape[-1] == 1:
            return buffer * (1 - self.target) + new * self.target
        return buffer * (1 - self.target.sum(axis=-1, keepdims=True)) + self.target @ new
