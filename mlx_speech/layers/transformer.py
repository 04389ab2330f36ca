"""The pre-norm transformer encoder layer of Whisper and Audio8, under their shared names."""

import math

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import ops
from mlx_speech.layers.joined import Joined


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, *, key_bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width, bias=key_bias)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def keys_and_values(self, x: mx.array) -> tuple[mx.array, mx.array]:
        """(rows, n, width) to two (rows, heads, n, head dim) arrays."""
        keys, values = self.k_proj(x), self.v_proj(x)
        return ops.split_heads(keys, self.heads), ops.split_heads(values, self.heads)


class SelfAttention(Attention):
    def join_projections(self) -> None:
        self._qkv = Joined([self.q_proj, self.k_proj, self.v_proj])

    def project(self, x: mx.array, rows: int) -> list[mx.array]:
        """(rows * n, width) to the queries, keys and values, each (rows, heads, n, head dim)."""
        return list(mx.split(ops.split_heads(self._qkv(x), 3 * self.heads, rows), 3, axis=1))


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, inner_width: int, *, key_bias: bool) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = SelfAttention(width, heads, key_bias=key_bias)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, inner_width)
        self.fc2 = nn.Linear(inner_width, width)

    def __call__(self, x: mx.array, mask: mx.array | None = None) -> mx.array:
        """x: (rows, n, width). Returns the same shape."""
        queries, keys, values = self.self_attn.project(self.self_attn_layer_norm(x), len(x))

        def updated(x: mx.array, queries: mx.array) -> mx.array:
            x = x + self.self_attn.out_proj(ops.attention(queries, keys, values, mask))
            x = x + self.fc2(ops.gelu(self.fc1(self.final_layer_norm(x))))
            # The residual stream of the large models comes close to float16's 65504.
            return mx.clip(x, -64500, 64500) if x.dtype == mx.float16 else x

        return ops.over_positions(updated, x, queries)


def sinusoids(length: int, width: int) -> mx.array:
    """(length, width) float32 position table: all the sines, then all the cosines."""
    half = width // 2
    angles = mx.arange(length)[:, None] * mx.exp(-math.log(10000) / (half - 1) * mx.arange(half))
    return mx.concatenate([mx.sin(angles), mx.cos(angles)], axis=1)
