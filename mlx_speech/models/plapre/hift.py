"""The HiFT vocoder: a mel spectrogram to a waveform, under its own names.

It runs in float32 throughout, since its phase passes float16's range within a second.
"""

import math

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, read_tensors, reading
from mlx_speech.audio.mel import periodic_hann
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision

# The release has no configuration: what the tensors' shapes do not show is upstream's default.
_STRIDES = (8, 5, 3)
_DILATIONS = (1, 3, 5)
_FFT, _HOP = 16, 4
_BINS = _FFT // 2 + 1
_VOICED_HERTZ = 10.0
_SINE_AMPLITUDE, _VOICED_NOISE = 0.1, 0.003
_LIMIT = 0.99
SAMPLES_PER_FRAME = math.prod(_STRIDES) * _HOP


class Convolution(nn.Module):
    """Takes its sizes from its stored kernel. At stride 1 it keeps the length."""

    def __init__(self, tensors: Tensors, name: str, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.stride, self.dilation = stride, dilation
        self.weight = mx.zeros(tensors[f"{name}.weight"].shape)
        self.bias = mx.zeros(len(self.weight))

    def __call__(self, x: mx.array) -> mx.array:
        padding = self.dilation * (self.weight.shape[1] - self.stride) // 2
        return ops.convolution(x, self.weight, self.stride, padding, self.dilation) + self.bias


class Upsampling(Convolution):
    def __call__(self, x: mx.array) -> mx.array:
        padding = (self.weight.shape[1] - self.stride) // 2
        return ops.transposed_convolution(x, self.weight, self.stride, padding) + self.bias


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = mx.ones(channels)

    def __call__(self, x: mx.array) -> mx.array:
        return x + mx.square(mx.sin(self.alpha * x)) / (self.alpha + 1e-9)


class ResidualBlock(nn.Module):
    def __init__(self, tensors: Tensors, name: str) -> None:
        super().__init__()
        steps = list(enumerate(_DILATIONS))
        self.convs1 = [Convolution(tensors, f"{name}.convs1.{m}", dilation=d) for m, d in steps]
        self.convs2 = [Convolution(tensors, f"{name}.convs2.{m}") for m, _ in steps]
        self.activations1 = [Snake(len(layer.bias)) for layer in self.convs1]
        self.activations2 = [Snake(len(layer.bias)) for layer in self.convs2]

    def __call__(self, x: mx.array) -> mx.array:
        layers = self.activations1, self.convs1, self.activations2, self.convs2
        for snake1, conv1, snake2, conv2 in zip(*layers, strict=True):
            x = x + conv2(snake2(conv1(snake1(x))))
        return x


class PitchPredictor(nn.Module):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.condnet: list[nn.Module] = []
        while f"f0_predictor.condnet.{len(self.condnet)}.weight" in tensors:
            name = f"f0_predictor.condnet.{len(self.condnet)}"
            self.condnet += [Convolution(tensors, name), nn.ELU()]
        self.classifier = nn.Linear(tensors["f0_predictor.classifier.weight"].shape[1], 1)

    def __call__(self, mel: mx.array) -> mx.array:
        """(frames, bands) to (frames,) hertz."""
        x = mel[None]
        for layer in self.condnet:
            x = layer(x)
        return mx.abs(self.classifier(x))[0, :, 0]


class HiFT(nn.Module):
    def __init__(self, tensors: Tensors, sample_rate: int) -> None:
        super().__init__()
        self.sample_rate = sample_rate
        self.harmonics = tensors["m_source.l_linear.weight"].shape[1]
        self.f0_predictor = PitchPredictor(tensors)
        self.m_source = {"l_linear": nn.Linear(self.harmonics, 1)}
        self.conv_pre = Convolution(tensors, "conv_pre")
        stages = range(len(_STRIDES))
        self.ups = [Upsampling(tensors, f"ups.{i}", _STRIDES[i]) for i in stages]
        self.source_downs = [
            Convolution(tensors, f"source_downs.{i}", math.prod(_STRIDES[i + 1 :])) for i in stages
        ]
        self.source_resblocks = [ResidualBlock(tensors, f"source_resblocks.{i}") for i in stages]
        count = len({name.split(".")[1] for name in tensors if name.startswith("resblocks.")})
        self.resblocks = [ResidualBlock(tensors, f"resblocks.{i}") for i in range(count)]
        self.conv_post = Convolution(tensors, "conv_post")

    def __call__(self, mel: mx.array, noise: mx.array) -> mx.array:
        """mel: (frames, bands). noise: (480 frames, harmonics). Returns (480 frames,) samples."""
        mel = mel.astype(mx.float32)
        return self.filter(mel, self.source(self.f0_predictor(mel), noise))

    def source(self, f0: mx.array, noise: mx.array) -> mx.array:
        """(frames,) hertz to the (480 frames,) excitation: harmonics where voiced, and noise."""
        turns = f0[:, None] * mx.arange(1, self.harmonics + 1) / self.sample_rate % 1
        phase = mx.cumsum(turns, axis=0) * (2 * math.pi) * SAMPLES_PER_FRAME
        # Upstream interpolates the phase between the frames' centres; it is no running sum.
        offsets = (mx.arange(SAMPLES_PER_FRAME)[:, None] + 0.5) / SAMPLES_PER_FRAME - 0.5
        edged = mx.concatenate([phase[:1], phase, phase[-1:]])
        slopes = (edged[1:] - edged[:-1])[:, None]
        phase = phase[:, None] + offsets * mx.where(offsets < 0, slopes[:-1], slopes[1:])

        noise = noise.reshape(phase.shape)
        voiced = _SINE_AMPLITUDE * mx.sin(phase) + _VOICED_NOISE * noise
        waves = mx.where((f0 > _VOICED_HERTZ)[:, None, None], voiced, _SINE_AMPLITUDE / 3 * noise)
        return mx.tanh(self.m_source["l_linear"](waves)).flatten()

    def filter(self, mel: mx.array, source: mx.array) -> mx.array:
        spectrum = _stft(source)[None]
        x = self.conv_pre(mel[None])
        per_stage = len(self.resblocks) // len(self.ups)
        for i, upsample in enumerate(self.ups):
            x = upsample(mx.maximum(x, 0.1 * x))
            if i == len(self.ups) - 1:
                x = mx.concatenate([x[:, 1:2], x], axis=1)
            x = x + self.source_resblocks[i](self.source_downs[i](spectrum))
            blocks = self.resblocks[i * per_stage : (i + 1) * per_stage]
            x = mx.stack(ops.each(lambda block, x=x: block(x), blocks)).mean(axis=0)  # type: ignore[misc]
        return mx.clip(istft(self.conv_post(mx.maximum(x, 0.01 * x))[0]), -_LIMIT, _LIMIT)


def _stft(samples: mx.array) -> mx.array:
    """(n,) to (n / 4 + 1, 18): the real parts, then the imaginary ones."""
    half = _FFT // 2
    padded = mx.concatenate([samples[half:0:-1], samples, samples[-2 : -half - 2 : -1]])
    frames = mx.as_strided(padded, (len(samples) // _HOP + 1, _FFT), (_HOP, 1))
    spectrum = mx.fft.rfft(frames * mx.array(periodic_hann(_FFT)))
    return mx.concatenate([mx.real(spectrum), mx.imag(spectrum)], axis=1)


def istft(head: mx.array) -> mx.array:
    """(frames, 18) log-magnitudes and angle inputs to (4 (frames - 1),) samples."""
    magnitude, angle = mx.minimum(mx.exp(head[:, :_BINS]), 100), mx.sin(head[:, _BINS:])
    parts = mx.concatenate([magnitude * mx.cos(angle), magnitude * mx.sin(angle)], axis=1)
    # The windowed inverse transform of each part is a kernel, and overlap-add is a convolution.
    window = periodic_hann(_FFT)
    kernels = np.fft.irfft(np.concatenate([np.eye(_BINS), 1j * np.eye(_BINS)])) * window

    def overlap_add(frames: mx.array, kernels: np.ndarray) -> mx.array:
        weight = mx.array(kernels.T[None].astype(np.float32))
        return ops.transposed_convolution(frames[None], weight, _HOP, _FFT // 2).flatten()

    return overlap_add(parts, kernels) / overlap_add(mx.ones((len(head), 1)), window[None] ** 2)


def load_hift(checkpoint: Checkpoint, sample_rate: int) -> HiFT:
    path = checkpoint.require("hift.pt")
    with reading(path):
        tensors = weights.channels_last(_fold_weight_norm(read_tensors(path)), transposed=("ups.",))
        network = HiFT(tensors, sample_rate)
    return weights.fill(network, tensors, Precision(mx.float32), str(path))


def _fold_weight_norm(tensors: Tensors) -> Tensors:
    spellings = {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    }
    tensors = weights.rename(tensors, {"generator.": "", **spellings})
    for name in [name for name in tensors if name.endswith("weight_v")]:
        direction = tensors.pop(name).astype(mx.float32)
        length = mx.sqrt(mx.square(direction).sum(axis=(1, 2), keepdims=True))
        tensors[name.removesuffix("_v")] = tensors.pop(name[:-1] + "g") * direction / length
    return tensors
