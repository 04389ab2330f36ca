"""Rotary position tables, in the half-split layout that a Core ML step takes as input."""

import math
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.core.errors import ModelError


def frequencies(head_dim: int, theta: float, scaling: Mapping[str, Any]) -> np.ndarray:
    """(head_dim / 2,) radians per position."""
    plain = theta ** (-np.arange(0, head_dim, 2) / head_dim)
    kind = scaling.get("rope_type", scaling.get("type", "default"))
    if kind in ("default", "dynamic"):  # Dynamic scaling starts only past the trained length.
        return plain
    if kind == "linear":
        return plain / scaling["factor"]
    if kind == "llama3":
        turns = scaling["original_max_position_embeddings"] * plain / (2 * math.pi)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        return plain * (kept + (1 - kept) / scaling["factor"])
    raise ModelError(f"Rope scaling {kind!r} is not supported. Use a model with default rope.")


def tables(frequencies: np.ndarray, stop: int, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Float32 cos and sin, each (stop - first, head_dim) with equal halves."""
    angles = np.tile(np.arange(first, stop)[:, None] * frequencies, 2)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


class Rotation:
    """Turns element j of each head with element j + head_dim / 2.

    Not `mx.fast.rope`: that takes no tables, and on Metal it needs a second kernel in each layer,
    for the gains or to copy a batch's queries and keys out of their shared product.
    """

    def __init__(self, cos: mx.array, sin: mx.array) -> None:
        """cos, sin: (rows, n, head_dim), or broadcastable to that."""
        halves = (*cos.shape[:2], 1, 2, -1)
        self._cos = cos.reshape(halves)
        self._signed_sin = sin.reshape(halves) * mx.array([[-1], [1]], sin.dtype)

    def __call__(self, x: mx.array, gains: mx.array | None = None) -> mx.array:
        """(rows, n, heads, head_dim), times (heads, head_dim), to (rows, heads, n, head_dim)."""
        # Swapping the halves is a view, so the whole turn fuses into one kernel.
        x = mx.unflatten(x, -1, (2, -1))
        swapped = x[..., ::-1, :]
        if gains is not None:
            gains = mx.unflatten(gains, -1, (2, -1))
            x, swapped = x * gains, swapped * gains[..., ::-1, :]
        return (x * self._cos + swapped * self._signed_sin).flatten(3).swapaxes(1, 2)


def half_split(table: np.ndarray) -> np.ndarray:
    """A (positions, head_dim) table with equal halves, if it came with equal neighbours."""
    interleaved = np.array_equal(table[:, ::2], table[:, 1::2])
    return np.tile(table[:, ::2], 2) if interleaved else table
