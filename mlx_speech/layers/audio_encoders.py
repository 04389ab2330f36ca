"""The two audio encoders that several families share, under their makers' tensor names."""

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


class ChunkedEncoder(nn.Module):
    """Qwen3-ASR's and Audio8's: convolutions by the second, and attention in windows of 8 s."""

    def __init__(self, config: Mapping[str, Any], *, pads_a_lone_chunk: bool) -> None:
        super().__init__()
        self._pads_a_lone_chunk = pads_a_lone_chunk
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
        self.proj2 = nn.Linear(width, sizes.size(config, "output_dim"))

    def rows(self, frames: int) -> int:
        whole, rest = divmod(frames, self.chunk_frames)
        return whole * _reduced(self.chunk_frames) + _reduced(rest)

    def visible(self, frames: int, padded: int) -> np.ndarray:
        """The (rows, rows) bool attention mask of so many frames. Padding sees itself alone."""
        rows = np.arange(self.rows(padded))
        window = rows // self.rows(self.window_chunks * self.chunk_frames)
        group = np.where(rows < self.rows(frames), window, -1 - rows)
        return np.asarray(group[:, None] == group)

    def __call__(self, mel: mx.array) -> mx.array:
        """One clip's (frames, bands) to (rows, output width)."""
        return self.project(self.hidden(mel))

    def project(self, x: mx.array) -> mx.array:
        return self.proj2(ops.gelu(self.proj1(x)))

    def hidden(self, mel: mx.array) -> mx.array:
        """(frames, bands) to (rows, width)."""
        frames, bands = mel.shape
        rows = self.rows(frames)
        size = self.chunk_frames if self._pads_a_lone_chunk else min(frames, self.chunk_frames)
        mel = mx.pad(mel, [(0, -frames % size), (0, 0)]).astype(self.conv2d1.weight.dtype)
        chunks = mel.reshape(-1, size, bands)
        parts = []
        for first in range(0, len(chunks), self.window_chunks):
            parts.append(self._downsample(chunks[first : first + self.window_chunks]))
            mx.async_eval(parts[-1])
            mx.eval(parts[-2:-1])  # The convolutions of a whole clip at once would need 600 MB.
        x = mx.concatenate(parts)[:rows]

        # Attention never crosses a window, so the windows become a batch.
        window = min(self.window_chunks * _reduced(self.chunk_frames), ops.round_up(rows, 16))
        x = mx.pad(x, [(0, -rows % window), (0, 0)]).reshape(-1, window, x.shape[-1])
        real = mx.arange(len(x) * window).reshape(-1, 1, window) < rows
        mask = ops.additive_mask(real, x.dtype)
        for layer in self.layers:
            x = layer(x, mask)
        return self.ln_post(x).flatten(0, 1)[:rows]

    def _downsample(self, chunks: mx.array) -> mx.array:
        """(chunks, frames, bands) to (chunks * frames / 8, width). Positions restart per chunk."""
        x = chunks.swapaxes(1, 2)[..., None]
        for convolution in (self.conv2d1, self.conv2d2, self.conv2d3):
            x = ops.gelu(convolution(x))
        x = self.conv_out(x.transpose(0, 2, 3, 1).flatten(2))
        return (x + sinusoids(*x.shape[1:]).astype(x.dtype)).flatten(0, 1)


class Positions(nn.Module):
    """A position table. Not an `nn.Embedding`, so that it is never quantised."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.weight = mx.zeros((length, width))


class WhisperEncoder(nn.Module):
    """Whisper's and Voxtral's."""

    def __init__(
        self, bands: int, positions: int, width: int, heads: int, inner: int, layers: int
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(bands, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = Positions(positions, width)
        self.layers = [EncoderLayer(width, heads, inner, key_bias=False) for _ in range(layers)]
        self.layer_norm = nn.LayerNorm(width)

    def __call__(
        self, mel: mx.array, positions: mx.array | None = None, bias: mx.array | None = None
    ) -> mx.array:
        """(rows, 2 * n, bands) to (rows, n, width). bias: added to every attention's scores."""
        x = self.embed(mel, positions)
        for layer in self.layers:
            x = layer(x, bias)
        return self.layer_norm(x)

    def embed(self, mel: mx.array, positions: mx.array | None = None) -> mx.array:
        """With (n,) `positions`, those frames of a full window that `mel` begins and pads."""
        x = ops.gelu(self.conv2(ops.gelu(self.conv1(mel.astype(self.conv1.weight.dtype)))))
        table, length = self.embed_positions.weight, x.shape[1]
        if positions is None:
            return x + table[:length]
        # Over padding the convolutions give one row throughout, and another at the window's edge.
        rows = mx.minimum(positions, length - 2) + (positions == len(table) - 1)
        return x[:, rows] + table[positions]
