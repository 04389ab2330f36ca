"""The HiFT vocoder: a mel spectrogram to a waveform, under its own names.

It runs in float32 throughout, since its phase passes float16's range within a second.
"""

import math

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, read_tensors, reading
from mlx_speech.backend.device import Precision
from mlx_speech.layers import vocoder
from mlx_speech.layers.vocoder import Convolution, Upsampling

# The release has no configuration: what the tensors' shapes do not show is upstream's default.
_STRIDES = (8, 5, 3)
_FFT, _HOP = 16, 4
_VOICED_NOISE = 0.003
_LIMIT = 0.99
SAMPLES_PER_FRAME = math.prod(_STRIDES) * _HOP


def _convolution(tensors: Tensors, name: str, stride: int = 1, dilation: int = 1) -> Convolution:
    return Convolution(tensors[f"{name}.weight"].shape, stride, dilation)


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = mx.ones(channels)

    def __call__(self, x: mx.array) -> mx.array:
        return vocoder.snake(x, self.alpha)


class ResidualBlock(nn.Module):
    def __init__(self, tensors: Tensors, name: str) -> None:
        super().__init__()
        steps = list(enumerate(vocoder.DILATIONS))
        self.convs1 = [_convolution(tensors, f"{name}.convs1.{m}", dilation=d) for m, d in steps]
        self.convs2 = [_convolution(tensors, f"{name}.convs2.{m}") for m, _ in steps]
        self.activations1 = [Snake(len(layer.bias)) for layer in self.convs1]
        self.activations2 = [Snake(len(layer.bias)) for layer in self.convs2]

    def __call__(self, x: mx.array) -> mx.array:
        return vocoder.residual(x, self.activations1, self.convs1, self.activations2, self.convs2)


class PitchPredictor(nn.Module):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.condnet: list[nn.Module] = []
        while f"f0_predictor.condnet.{len(self.condnet)}.weight" in tensors:
            name = f"f0_predictor.condnet.{len(self.condnet)}"
            self.condnet += [_convolution(tensors, name), nn.ELU()]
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
        self.conv_pre = _convolution(tensors, "conv_pre")
        stages = range(len(_STRIDES))
        self.ups = [Upsampling(tensors[f"ups.{i}.weight"].shape, _STRIDES[i]) for i in stages]
        self.source_downs = [
            _convolution(tensors, f"source_downs.{i}", math.prod(_STRIDES[i + 1 :])) for i in stages
        ]
        self.source_resblocks = [ResidualBlock(tensors, f"source_resblocks.{i}") for i in stages]
        count = len({name.split(".")[1] for name in tensors if name.startswith("resblocks.")})
        self.resblocks = [ResidualBlock(tensors, f"resblocks.{i}") for i in range(count)]
        self.conv_post = _convolution(tensors, "conv_post")

    def __call__(self, mel: mx.array, noise: mx.array) -> mx.array:
        """mel: (frames, bands). noise: (480 frames, harmonics). Returns (480 frames,) samples."""
        mel = mel.astype(mx.float32)
        return self.filter(mel, self.source(self.f0_predictor(mel), noise))

    def source(self, f0: mx.array, noise: mx.array) -> mx.array:
        """(frames,) hertz to the (480 frames,) excitation: harmonics where voiced, and noise."""
        sines = vocoder.harmonics(f0, self.harmonics, self.sample_rate, SAMPLES_PER_FRAME)
        noise, voiced = noise.reshape(sines.shape), (f0 > vocoder.VOICED_HERTZ)[:, None, None]
        waves = mx.where(voiced, sines + _VOICED_NOISE * noise, vocoder.SINE_AMPLITUDE / 3 * noise)
        return mx.tanh(self.m_source["l_linear"](waves)).flatten()

    def filter(self, mel: mx.array, source: mx.array) -> mx.array:
        spectrum = mx.concatenate(list(vocoder.stft(source, _FFT, _HOP)), axis=1)[None]
        pairs = zip(self.source_downs, self.source_resblocks, strict=True)
        excitations = [block(down(spectrum)) for down, block in pairs]
        x = self.conv_pre(mel[None])
        head = vocoder.filtered(x, self.ups, excitations, self.resblocks, self.conv_post)
        return mx.clip(vocoder.istft(head, _HOP), -_LIMIT, _LIMIT)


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
