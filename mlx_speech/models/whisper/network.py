"""Whisper's encoder and decoder, under transformers' tensor names."""

from dataclasses import dataclass, fields
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.assets import narrowed, weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.layers.audio_encoders import Positions, WhisperEncoder
from mlx_speech.layers.cache import Buffers, CacheShape, KVCache, Memory
from mlx_speech.layers.transformer import Attention, SelfAttention, sinusoids

_FROM_MLX_WHISPER = {
    ".blocks.": ".layers.",
    ".cross_attn_ln": ".encoder_attn_layer_norm",
    ".cross_attn.": ".encoder_attn.",
    ".attn_ln": ".self_attn_layer_norm",
    ".attn.": ".self_attn.",
    ".mlp_ln": ".final_layer_norm",
    ".query.": ".q_proj.",
    ".key.": ".k_proj.",
    ".value.": ".v_proj.",
    ".out.": ".out_proj.",
    ".mlp1.": ".fc1.",
    ".mlp2.": ".fc2.",
    "positional_embedding": "embed_positions.weight",
    "token_embedding": "embed_tokens",
    "encoder.ln_post": "encoder.layer_norm",
    "decoder.ln.": "decoder.layer_norm.",
}
_MLX_WHISPER_SIZES = {
    "vocab_size": "n_vocab",
    "num_mel_bins": "n_mels",
    "d_model": "n_audio_state",
    "max_source_positions": "n_audio_ctx",
    "max_target_positions": "n_text_ctx",
    "encoder_layers": "n_audio_layer",
    "encoder_attention_heads": "n_audio_head",
    "decoder_layers": "n_text_layer",
    "decoder_attention_heads": "n_text_head",
}
_LIMITS = {
    "encoder_layers": sizes.LAYERS,
    "decoder_layers": sizes.LAYERS,
    "max_source_positions": sizes.WINDOW,
}
_UNUSED = ("proj_out.*",)  # A copy of the token embedding.


@dataclass(frozen=True)
class WhisperConfig:
    vocab_size: int
    num_mel_bins: int
    d_model: int
    max_source_positions: int
    max_target_positions: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_layers: int
    decoder_attention_heads: int
    decoder_ffn_dim: int

    @classmethod
    def parse(cls, config: dict[str, Any]) -> "WhisperConfig":
        names = _MLX_WHISPER_SIZES if "n_vocab" in config else {f.name: f.name for f in fields(cls)}
        width = sizes.size(config, names["d_model"])
        found = {"encoder_ffn_dim": 4 * width, "decoder_ffn_dim": 4 * width}
        for ours, theirs in names.items():
            if ours.endswith("heads"):
                found[ours] = sizes.heads(config, theirs, width)
            else:
                found[ours] = sizes.size(config, theirs, _LIMITS.get(ours, sizes.WIDTH))
        return cls(**found)


class DecoderLayer(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        width, heads = config.d_model, config.decoder_attention_heads
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = SelfAttention(width, heads, key_bias=False)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.encoder_attn = Attention(width, heads, key_bias=False)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, config.decoder_ffn_dim)
        self.fc2 = nn.Linear(config.decoder_ffn_dim, width)

    def __call__(
        self, x: mx.array, mask: mx.array, cache: KVCache, index: int, memory: Memory
    ) -> tuple[mx.array, mx.array]:
        """x: (rows * n, width). Returns the same shape, and the cross-attention's queries."""
        own, cross, rows = self.self_attn, self.encoder_attn, len(memory[index][0])
        queries, keys, values = own.project(self.self_attn_layer_norm(x), rows)
        keys, values = cache.update(index, keys, values)
        x = x + own.out_proj(ops.attention(queries, keys, values, mask).flatten(0, 1))
        queries = ops.split_heads(cross.q_proj(self.encoder_attn_layer_norm(x)), cross.heads, rows)
        x = x + cross.out_proj(ops.attention(queries, *memory[index]).flatten(0, 1))
        return x + self.fc2(ops.gelu(self.fc1(self.final_layer_norm(x)))), queries


class Decoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.embed_positions = Positions(config.max_target_positions, config.d_model)
        self.layers = [DecoderLayer(config) for _ in range(config.decoder_layers)]
        self.layer_norm = nn.LayerNorm(config.d_model)

    @property
    def cache_shape(self) -> CacheShape:
        heads = self.config.decoder_attention_heads
        return CacheShape(len(self.layers), heads, self.config.d_model // heads)

    def memory(self, features: mx.array) -> Buffers:
        """Cross-attention keys and values for (rows, frames, width) features.

        Contiguous, because Metal's short-query kernel would otherwise copy them at every step.
        """
        pairs = (layer.encoder_attn.keys_and_values(features) for layer in self.layers)
        return [(mx.contiguous(keys), mx.contiguous(values)) for keys, values in pairs]

    def embed(self, tokens: mx.array) -> mx.array:
        return self.embed_tokens(tokens)

    def hidden(
        self, x: mx.array, positions: mx.array, mask: mx.array, cache: KVCache, memory: Memory
    ) -> mx.array:
        return self.hidden_and_queries(x, positions, mask, cache, memory)[0]

    def hidden_and_queries(
        self, x: mx.array, positions: mx.array, mask: mx.array, cache: KVCache, memory: Memory
    ) -> tuple[mx.array, list[mx.array]]:
        """Also returns each layer's (rows, heads, n, head dim) cross-attention queries."""
        shape = x.shape
        # Flat, a product is three operations and not five.
        x = (x + self.embed_positions.weight[positions]).flatten(0, 1)
        asked = []
        for index, layer in enumerate(self.layers):
            x, queries = layer(x, mask, cache, index, memory)
            asked.append(queries)
        return self.layer_norm(x).reshape(shape), asked

    def forced(self, tokens: list[int], memory: Memory) -> tuple[mx.array, list[mx.array]]:
        """`hidden_and_queries` for one whole sequence. The hidden states are (n, width)."""
        x, steps = self.embed(mx.array([tokens])), mx.arange(len(tokens))
        mask = ops.additive_mask((steps <= steps[:, None])[None], x.dtype)
        cache = KVCache(self.cache_shape.allocate(1, len(tokens), x.dtype), mx.array([0]))
        positions = mx.minimum(steps, self.config.max_target_positions - 1)[None]
        hidden, queries = self.hidden_and_queries(x, positions, mask, cache, memory)
        return hidden[0], queries

    def logits(self, hidden: mx.array) -> mx.array:
        return self.embed_tokens.as_linear(hidden)


class Whisper(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = WhisperEncoder(
            *(config.num_mel_bins, config.max_source_positions, config.d_model),
            *(config.encoder_attention_heads, config.encoder_ffn_dim, config.encoder_layers),
        )
        self.decoder = Decoder(config)
        self.alignment_heads = mx.zeros((0, 2), mx.int32)
        """(heads, 2): the layer and index of each head that follows the speech."""


def load_network(checkpoint: Checkpoint, precision: Precision) -> Whisper:
    with reading(f"the configuration of {checkpoint.name}"):
        network = Whisper(WhisperConfig.parse(checkpoint.config))
    tensors = checkpoint.tensors()
    if not checkpoint.converted:
        with reading(f"the weights of {checkpoint.name}"):
            tensors = _adapt(tensors, checkpoint, network.config)
    network.alignment_heads = tensors.get("alignment_heads", network.alignment_heads)
    return narrowed.fill(network, tensors, precision, checkpoint, _UNUSED)


def _adapt(tensors: Tensors, checkpoint: Checkpoint, config: WhisperConfig) -> Tensors:
    # mlx-audio keeps transformers' configuration beside mlx-whisper's tensors.
    if any(".blocks." in name for name in tensors):
        tensors = weights.rename(tensors, _FROM_MLX_WHISPER)
        # mlx-whisper stores no table for the encoder.
        table = sinusoids(config.max_source_positions, config.d_model)
        like = tensors.get("encoder.conv1.weight", table)
        tensors.setdefault("encoder.embed_positions.weight", table.astype(like.dtype))
    else:
        tensors = weights.channels_last({k.removeprefix("model."): v for k, v in tensors.items()})
    if "alignment_heads" not in tensors:
        listed = checkpoint.settings("generation_config.json").get("alignment_heads", [])
        # Distilled models can inherit a list that names layers they no longer have.
        layers, heads = range(config.decoder_layers), range(config.decoder_attention_heads)
        if not listed or not all(layer in layers and head in heads for layer, head in listed):
            listed = [(layer, head) for layer in layers[len(layers) // 2 :] for head in heads]
        tensors["alignment_heads"] = mx.array(listed)
    tensors["alignment_heads"] = tensors["alignment_heads"].astype(mx.int32)
    return tensors
