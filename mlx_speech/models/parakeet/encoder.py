"""The FastConformer encoder and its front end, under transformers' tensor names."""

import math

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.mel import mel_filters, mel_power
from mlx_speech.backend import ops
from mlx_speech.layers.joined import Joined
from mlx_speech.models.parakeet.config import ParakeetConfig

# In v3 only the first layer's residual is large: 20,000 on speech, and 65,000 for a click amid
# digital silence. That layer adds 10,000 more.
_FLOAT16_ROOM = 45_000
_FEATURES_AT_ONCE = 3200


class Features:
    """Log-mel frames, each band normalised over the clip's own frames."""

    def __init__(self, config: ParakeetConfig) -> None:
        self._config = config
        window = np.zeros(config.fft_size, np.float32)
        margin = (config.fft_size - config.window_size) // 2
        window[margin : margin + config.window_size] = np.hanning(config.window_size)
        self._window = mx.array(window)
        self._filters = mx.array(mel_filters(config.bands, config.fft_size))

    def __call__(self, samples: Samples, frames: int) -> mx.array:
        """(samples,) to (frames, bands) float32, with zeros past the clip's end."""
        config = self._config
        padded = np.zeros(frames * config.hop + config.fft_size, np.float32)
        emphasised = padded[config.fft_size // 2 :][: len(samples)]
        emphasised += samples
        emphasised[1:] -= config.preemphasis * samples[:-1]
        levels = mx.log(mel_power(padded, self._window, self._filters, config.hop) + 2**-24)

        count = len(samples) // config.hop
        real = (mx.arange(frames) < count)[:, None]
        centred = (levels - (levels * real).sum(axis=0) / max(1, count)) * real
        return centred / (mx.sqrt(mx.square(centred).sum(axis=0) / max(1, count - 1)) + 1e-5)


class Depthwise(nn.Module):
    """One filter per channel, over one or two axes, padded to keep the length at stride 1."""

    def __init__(self, channels: int, kernel: tuple[int, ...], stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.weight, self.bias = mx.zeros((channels, *kernel, 1)), mx.zeros(channels)

    def __call__(self, x: mx.array) -> mx.array:
        return ops.depthwise(x, self.weight, self.stride) + self.bias


class Subsampling(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        channels = config.subsampling_channels
        self.layers: list[nn.Module] = [nn.Conv2d(1, channels, 3, stride=2, padding=1), nn.ReLU()]
        for _ in range(int(math.log2(config.subsampling)) - 1):
            self.layers += [
                Depthwise(channels, (3, 3), 2),
                nn.Linear(channels, channels),
                nn.ReLU(),
            ]
        self.linear = nn.Linear(channels * -(-config.bands // config.subsampling), config.width)

    def __call__(self, features: mx.array, lengths: mx.array) -> mx.array:
        """(rows, frames, bands), valid up to (rows,) lengths, to (rows, frames / 8, width)."""
        x = features[..., None]
        for layer in self.layers:
            if isinstance(layer, nn.ReLU):
                lengths = (lengths + 1) // 2
                real = (mx.arange(x.shape[1]) < lengths[:, None]).astype(x.dtype)
                x = mx.maximum(x, 0) * real[..., None, None]
            else:
                x = layer(x)
        return self.linear(x.swapaxes(2, 3).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.linear1 = nn.Linear(config.width, config.inner_width, config.attention_bias)
        self.linear2 = nn.Linear(config.inner_width, config.width, config.attention_bias)

    def __call__(self, x: mx.array) -> mx.array:
        return self.linear2(ops.silu(self.linear1(x)))


class RelativeAttention(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.heads, width, bias = config.heads, config.width, config.attention_bias
        self.q_proj, self.k_proj = nn.Linear(width, width, bias), nn.Linear(width, width, bias)
        self.v_proj, self.o_proj = nn.Linear(width, width, bias), nn.Linear(width, width, bias)
        self.relative_k_proj = nn.Linear(width, width, bias=False)
        self.bias_u = mx.zeros((self.heads, width // self.heads))
        self.bias_v = mx.zeros((self.heads, width // self.heads))

    def join_projections(self) -> None:
        self._qkv = Joined([self.q_proj, self.k_proj, self.v_proj])

    def distance_keys(self, table: mx.array) -> mx.array:
        """(distances, width) sinusoids to (heads, distances, head dim), already scaled."""
        keys = ops.split_heads(self.relative_k_proj(table[None]), self.heads)[0]
        return mx.contiguous(keys * keys.shape[-1] ** -0.5)

    def __call__(self, x: mx.array, distance_keys: mx.array, padding: mx.array) -> mx.array:
        """x: (rows * n, width). distance_keys: from n - 1 down to 1 - n. padding: additive mask."""
        rows, n = len(padding), padding.shape[-1]
        queries, keys, values = mx.split(ops.split_heads(self._qkv(x), 3 * self.heads, rows), 3, 1)
        by_distance = (queries + self.bias_v[:, None]) @ distance_keys.swapaxes(1, 2)
        # Query i meets key j at column n - 1 - i + j, which is a matter of strides.
        plane = n * (2 * n - 1)
        strides = (self.heads * plane, plane, 2 * n - 2, 1)
        by_position = mx.as_strided(by_distance, (rows, self.heads, n, n), strides, n - 1)
        mask = by_position + padding
        mixed = ops.attention(queries + self.bias_u[:, None], keys, values, mask)
        return self.o_proj(mixed.flatten(0, 1))


class Convolution(nn.Module):
    """The batch norm is folded into `depthwise_conv` when the weights load."""

    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.pointwise_conv1 = nn.Linear(config.width, 2 * config.width, config.convolution_bias)
        self.depthwise_conv = Depthwise(config.width, (config.kernel_size,))
        self.pointwise_conv2 = nn.Linear(config.width, config.width, config.convolution_bias)

    def __call__(self, x: mx.array, real: mx.array) -> mx.array:
        """x: (rows * n, width). real: (rows, n, 1), 1 for a clip's frames and 0 for padding."""
        doubled = mx.unflatten(self.pointwise_conv1(x), 0, real.shape[:2])
        values, gates = mx.split(doubled, 2, axis=-1)
        mixed = ops.silu(self.depthwise_conv(values * ops.sigmoid(gates) * real))
        return self.pointwise_conv2(mixed.flatten(0, 1))


class Block(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.norm_feed_forward1, self.feed_forward1 = (
            nn.LayerNorm(config.width),
            FeedForward(config),
        )
        self.norm_self_att, self.self_attn = nn.LayerNorm(config.width), RelativeAttention(config)
        self.norm_conv, self.conv = nn.LayerNorm(config.width), Convolution(config)
        self.norm_feed_forward2, self.feed_forward2 = (
            nn.LayerNorm(config.width),
            FeedForward(config),
        )
        self.norm_out = nn.LayerNorm(config.width)

    def __call__(
        self, x: mx.array, distance_keys: mx.array, padding: mx.array, real: mx.array
    ) -> mx.array:
        x = x + 0.5 * self.feed_forward1(self.norm_feed_forward1(x))
        x = x + self.self_attn(self.norm_self_att(x), distance_keys, padding)
        x = x + self.conv(self.norm_conv(x), real)
        return self.norm_out(x + 0.5 * self.feed_forward2(self.norm_feed_forward2(x)))


class Encoder(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.config = config
        self.subsampling = Subsampling(config)
        self.layers = [Block(config) for _ in range(config.layers)]
        self.through = ops.compiled_for_layers()

    @property
    def dtype(self) -> mx.Dtype:
        return self.layers[0].norm_out.weight.dtype

    def distance_keys(self, longest: int) -> list[mx.array]:
        """Every layer's position projection, for clips of up to `longest` output frames."""
        turns = 10000.0 ** (-np.arange(0, self.config.width, 2) / self.config.width)
        angles = np.arange(longest - 1, -longest, -1)[:, None] * turns
        table = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(angles), -1)
        sinusoids = mx.array(table.astype(np.float32)).astype(self.dtype)
        return [layer.self_attn.distance_keys(sinusoids) for layer in self.layers]

    def __call__(
        self, features: mx.array, lengths: mx.array, distance_keys: list[mx.array]
    ) -> mx.array:
        """(rows, frames, bands), valid up to (rows,) lengths, to (rows, frames / 8, width)."""
        # Subsampling needs seven times the memory of a layer, so it takes a few rows at a time.
        step = max(1, _FEATURES_AT_ONCE // features.shape[1])
        shares = (slice(first, first + step) for first in range(0, len(features), step))
        x = mx.concatenate(
            [self.subsampling(features[s].astype(self.dtype), lengths[s]) for s in shares]
        )
        if self.config.scale_input:
            x = x * math.sqrt(self.config.width)
        if x.dtype == mx.float16:
            x = mx.clip(x, -_FLOAT16_ROOM, _FLOAT16_ROOM)
        n = x.shape[1]
        # Even an empty clip keeps one key, since a fully masked row would be NaN.
        real = mx.arange(n) * self.config.subsampling < mx.maximum(lengths, 1)[:, None]
        padding, gate = ops.additive_mask(real[:, None], x.dtype), real[..., None].astype(x.dtype)
        x = x.flatten(0, 1)
        for layer, keys in zip(self.layers, distance_keys, strict=True):
            middle = keys.shape[1] // 2
            x = self.through(layer, x, keys[:, middle - n + 1 : middle + n], padding, gate)
        return mx.unflatten(x, 0, (-1, n))
