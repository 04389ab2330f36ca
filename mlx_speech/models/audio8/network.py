"""Audio8's encoder, MLP tower and projector, under the vendor's tensor names."""

from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops
from mlx_speech.core import sizes
from mlx_speech.layers.transformer import EncoderLayer, sinusoids

_REDUCTION = 8  # Three convolutions of stride 2.


def _reduced(frames: int) -> int:
    return -(-frames // _REDUCTION)


class Encoder(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width, channels = (
            sizes.size(config, "d_model"),
            sizes.size(config, "downsample_hidden_size"),
        )
        self.bands = sizes.size(config, "num_mel_bins", sizes.WINDOW)
        self.chunk_frames = 2 * sizes.size(config, "n_window", sizes.WINDOW)
        window = config["n_window_infer"]
        window = sizes.checked("n_window_infer", window, sizes.WINDOW, least=self.chunk_frames)
        self.window_chunks = window // self.chunk_frames
        self.conv2d1 = nn.Conv2d(1, channels, 3, stride=2, padding=1)
        self.conv2d2 = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.conv2d3 = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.conv_out = nn.Linear(channels * _reduced(self.bands), width, bias=False)
        heads = sizes.heads(config, "encoder_attention_heads", width)
        inner = sizes.size(config, "encoder_ffn_dim")
        self.layers = [
            EncoderLayer(width, heads, inner, key_bias=True)
            for _ in range(sizes.size(config, "encoder_layers", sizes.LAYERS))
        ]
        self.ln_post = nn.LayerNorm(width)
        self.proj1 = nn.Linear(width, width)
        self.proj2 = nn.Linear(width, config["output_dim"])

    def rows(self, frames: int) -> int:
        whole, rest = divmod(frames, self.chunk_frames)
        return whole * _reduced(self.chunk_frames) + _reduced(rest)

    def __call__(self, mel: mx.array) -> mx.array:
        """One clip's (frames, bands) to (rows, output width)."""
        frames, bands = mel.shape
        rows = self.rows(frames)
        # The vendor pads a short last chunk, except when it is the only one.
        size = min(frames, self.chunk_frames)
        mel = mx.pad(mel, [(0, -frames % size), (0, 0)]).astype(self.conv2d1.weight.dtype)
        chunks = mel.reshape(-1, size, bands)
        parts = []
        for first in range(0, len(chunks), self.window_chunks):
            parts.append(self._downsample(chunks[first : first + self.window_chunks]))
            mx.eval(parts[-1])  # The convolutions of a whole clip at once would need 600 MB.
        x = mx.concatenate(parts)[:rows]

        # Attention never crosses a window, so the windows become a batch.
        window = min(self.window_chunks * _reduced(self.chunk_frames), ops.round_up(rows, 16))
        x = mx.pad(x, [(0, -rows % window), (0, 0)]).reshape(-1, window, x.shape[-1])
        real = mx.arange(len(x) * window).reshape(-1, 1, window) < rows
        mask = ops.additive_mask(real, x.dtype)
        for layer in self.layers:
            x = layer(x, mask)
        return self.proj2(ops.gelu(self.proj1(self.ln_post(x)))).flatten(0, 1)[:rows]

    def _downsample(self, chunks: mx.array) -> mx.array:
        """(chunks, frames, bands) to (chunks * frames / 8, width). Positions restart per chunk."""
        x = chunks.swapaxes(1, 2)[..., None]
        for convolution in (self.conv2d1, self.conv2d2, self.conv2d3):
            x = ops.gelu(convolution(x))
        x = self.conv_out(x.transpose(0, 2, 3, 1).flatten(2))
        return (x + sinusoids(*x.shape[1:]).astype(x.dtype)).flatten(0, 1)


class TowerBlock(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, inner)
        self.fc2 = nn.Linear(inner, width)

    def __call__(self, x: mx.array) -> mx.array:
        return x + self.fc2(ops.gelu(self.fc1(self.norm(x))))


class Tower(nn.Module):
    def __init__(self, width: int, inner: int, layers: int) -> None:
        super().__init__()
        self.layers = [TowerBlock(width, inner) for _ in range(layers)]
        self.final_norm = nn.LayerNorm(width)

    def __call__(self, x: mx.array) -> mx.array:
        for layer in self.layers:
            x = layer(x)
        return self.final_norm(x)


class AudioNetwork(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = sizes.size(config["qwen3_asr_audio_config"], "output_dim")
        self.merge_factor = sizes.size(config, "merge_factor", sizes.WINDOW)
        self.audio_encoder = Encoder(config["qwen3_asr_audio_config"])
        inner = config.get("qwen3_asr_mlp_tower_hidden_size") or 4 * width
        layers = sizes.size(config, "qwen3_asr_mlp_tower_layers", sizes.LAYERS)
        self.audio_mlp_tower = Tower(width, sizes.checked("the tower's width", inner), layers)
        self.audio_projector = [
            nn.LayerNorm(width),
            nn.Linear(width, sizes.size(config, "hidden_size")),
        ]

    def __call__(self, mel: mx.array) -> mx.array:
        """One clip's (frames, bands) to the (slots, decoder width) embeddings of its prompt."""
        return self.project(self.pooled(self.tower(mel), len(mel)))

    def tower(self, mel: mx.array) -> mx.array:
        """(frames, bands) to (rows, width)."""
        return self.audio_mlp_tower(self.audio_encoder(mel))

    def pooled(self, x: mx.array, frames: int) -> mx.array:
        """The tower's (rows, width) for so many mel frames, to (slots, width)."""
        slots = max(1, (frames + 1) // 2 // self.merge_factor)
        return (mx.array(_pooling(len(x), slots)) @ x).astype(x.dtype)

    def project(self, pooled: mx.array) -> mx.array:
        """(..., width) to (..., decoder width)."""
        norm, projection = self.audio_projector
        return projection(norm(pooled))


def _pooling(rows: int, slots: int) -> np.ndarray:
    """(slots, rows) weights of adaptive average pooling. Neighbouring slots may share a row."""
    slot, row = np.arange(slots)[:, None], np.arange(rows)
    inside = (row >= slot * rows // slots) & (row < -(-(slot + 1) * rows // slots))
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
