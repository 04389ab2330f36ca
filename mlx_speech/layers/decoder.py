"""The rotary decoder of Llama and Qwen, under transformers' tensor names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops
from mlx_speech.core import sizes
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError
from mlx_speech.layers import rotary
from mlx_speech.layers.cache import CacheShape, KVCache, Memory
from mlx_speech.layers.joined import Joined
from mlx_speech.layers.rotary import Rotation

LONGEST_CONTEXT = 2**20
UNUSED_TENSORS = ("*rotary_emb.inv_freq",)  # Older transformers stored this table.


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    rope_theta: float
    rope_scaling: Mapping[str, Any] = field(default_factory=dict)
    trained_context: int = LONGEST_CONTEXT
    biased: frozenset[str] = frozenset()
    """The projections that have a bias, such as `q_proj`."""
    tied: bool = True
    normed: bool = False
    """Whether each head's queries and keys have a norm, as Qwen3's do."""

    @classmethod
    def parse(cls, config: Mapping[str, Any], tensors: Mapping[str, mx.array]) -> "DecoderConfig":
        """Sizes come from the configuration; which optional parts exist, from the tensors."""
        if config.get("hidden_act", "silu") != "silu" or config.get("use_sliding_window"):
            raise ModelError("Only SiLU decoders with full attention are supported. Use another.")
        width = sizes.size(config, "hidden_size")
        heads = sizes.size(config, "num_attention_heads", sizes.HEAD_SIZE)
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        theta = rope.get("rope_theta") or config.get("rope_theta") or 10000.0
        return cls(
            vocab_size=sizes.size(config, "vocab_size"),
            hidden_size=width,
            intermediate_size=sizes.size(config, "intermediate_size"),
            layers=sizes.size(config, "num_hidden_layers", sizes.LAYERS),
            heads=heads,
            kv_heads=sizes.heads(config, "num_key_value_heads", heads, default=heads),
            head_dim=sizes.size(config, "head_dim", sizes.HEAD_SIZE, default=width // heads),
            norm_eps=sizes.number("rms_norm_eps", config.get("rms_norm_eps", 1e-6), 0, 1),
            rope_theta=sizes.number("rope_theta", theta, 1, 1e12),
            rope_scaling=rope,
            trained_context=sizes.size(config, "max_position_embeddings", 2**31, LONGEST_CONTEXT),
            biased=biased_projections(tensors),
            normed="layers.0.self_attn.q_norm.weight" in tensors,
            tied="lm_head.weight" not in tensors,
        )


def biased_projections(names: Collection[str]) -> frozenset[str]:
    biases = (name for name in names if name.startswith("layers.") and name.endswith(".bias"))
    return frozenset(name.split(".")[-2] for name in biases)


class Attention(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.heads, self.kv_heads = config.heads, config.kv_heads
        width, biased = config.hidden_size, config.biased
        self.q_proj = nn.Linear(width, config.heads * config.head_dim, "q_proj" in biased)
        self.k_proj = nn.Linear(width, config.kv_heads * config.head_dim, "k_proj" in biased)
        self.v_proj = nn.Linear(width, config.kv_heads * config.head_dim, "v_proj" in biased)
        self.o_proj = nn.Linear(config.heads * config.head_dim, width, "o_proj" in biased)
        if config.normed:
            self.q_norm = nn.RMSNorm(config.head_dim, config.norm_eps)
            self.k_norm = nn.RMSNorm(config.head_dim, config.norm_eps)

    def join_projections(self) -> None:
        self._qkv = Joined([self.q_proj, self.k_proj, self.v_proj])
        if "q_norm" in self:
            gains = [self.q_norm.weight] * self.heads + [self.k_norm.weight] * self.kv_heads
            self._gains = mx.stack(gains)
            mx.eval(self._gains)

    def __call__(
        self, x: mx.array, rotation: Rotation, mask: mx.array, cache: KVCache, layer: int
    ) -> mx.array:
        turning = self.heads + self.kv_heads
        x = mx.unflatten(self._qkv(x), -1, (turning + self.kv_heads, -1))
        values = x[:, :, turning:].swapaxes(1, 2)
        if "q_norm" in self:  # The values too, since a slice would first be copied.
            x = mx.fast.rms_norm(x, None, self.q_norm.eps)
        turned = rotation(x[:, :, :turning], self.get("_gains"))
        keys, values = cache.update(layer, turned[:, self.heads :], values)
        return self.o_proj(ops.attention(turned[:, : self.heads], keys, values, mask))


class MLP(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        width, inner, biased = config.hidden_size, config.intermediate_size, config.biased
        self.gate_proj = nn.Linear(width, inner, "gate_proj" in biased)
        self.up_proj = nn.Linear(width, inner, "up_proj" in biased)
        self.down_proj = nn.Linear(inner, width, "down_proj" in biased)

    def join_projections(self) -> None:
        self._gate_and_up = Joined([self.gate_proj, self.up_proj])

    def __call__(self, x: mx.array) -> mx.array:
        gate, up = mx.split(self._gate_and_up(x), 2, axis=-1)
        return self.down_proj(ops.silu(gate) * up)


class Layer(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(config.hidden_size, config.norm_eps)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(config.hidden_size, config.norm_eps)
        self.mlp = MLP(config)

    def __call__(
        self, x: mx.array, rotation: Rotation, mask: mx.array, cache: KVCache, layer: int
    ) -> mx.array:
        x = x + self.self_attn(self.input_layernorm(x), rotation, mask, cache, layer)
        return x + self.mlp(self.post_attention_layernorm(x))


class RotaryDecoder(nn.Module):
    """`hidden` turns by its own rope. `transform` takes whatever it is given."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = [Layer(config) for _ in range(config.layers)]
        self.norm = nn.RMSNorm(config.hidden_size, config.norm_eps)
        if not config.tied:
            self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.with_rope_base(config.rope_theta)

    def with_rope_base(self, theta: float | None) -> Self:
        """None leaves the rope as it is."""
        check_range("rope_theta", theta, 1, 1e12)
        if theta:
            self._turns = rotary.frequencies(self.config.head_dim, theta, self.config.rope_scaling)
            self._speeds = mx.array(np.tile(self._turns, 2).astype(np.float32))
            self._tables: list[mx.array] = []
        return self

    def use_tables(self, cos: np.ndarray, sin: np.ndarray) -> None:
        """In the place of a base. cos, sin: (positions, head_dim)."""
        self._tables = [mx.array(cos, mx.float32), mx.array(sin, mx.float32)]

    def rope_tables(self, stop: int, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rows of cos and sin for these positions."""
        if self._tables:
            return np.array(self._tables[0][first:stop]), np.array(self._tables[1][first:stop])
        return rotary.tables(self._turns, stop, first)

    @property
    def context(self) -> int:
        return len(self._tables[0]) if self._tables else LONGEST_CONTEXT

    @property
    def dtype(self) -> mx.Dtype:
        return self.norm.weight.dtype

    @property
    def cache_shape(self) -> CacheShape:
        return CacheShape(self.config.layers, self.config.kv_heads, self.config.head_dim)

    def embed(self, tokens: mx.array) -> mx.array:
        return self.embed_tokens(tokens)

    def hidden(
        self, x: mx.array, positions: mx.array, mask: mx.array, cache: KVCache, memory: Memory
    ) -> mx.array:
        if self._tables:
            # A finished row keeps stepping until it leaves the batch, and Metal checks no bounds.
            cos, sin = (table[mx.minimum(positions, self.context - 1)] for table in self._tables)
        else:
            angles = positions[..., None].astype(mx.float32) * self._speeds
            cos, sin = mx.cos(angles), mx.sin(angles)
        return self.transform(x, Rotation(cos.astype(x.dtype), sin.astype(x.dtype)), mask, cache)

    def transform(
        self, x: mx.array, rotation: Rotation, mask: mx.array, cache: KVCache
    ) -> mx.array:
        """x: (rows, n, width). mask: additive, (rows, 1, n, slots). Returns (rows, n, width)."""
        for index, layer in enumerate(self.layers):
            x = layer(x, rotation, mask, cache, index)
        return self.norm(x)

    def logits(self, hidden: mx.array) -> mx.array:
        return self.embed_tokens.as_linear(hidden) if self.config.tied else self.lm_head(hidden)
