"""Audio8's encoder, MLP tower and projector, under the vendor's tensor names."""

from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops
from mlx_speech.core import sizes
from mlx_speech.layers.audio_encoders import ChunkedEncoder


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
        self.audio_encoder = ChunkedEncoder(
            config["qwen3_asr_audio_config"], pads_a_lone_chunk=False
        )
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
