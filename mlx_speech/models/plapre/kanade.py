"""The Kanade decoder: codec indices and a voice to a mel spectrogram, under its own names."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, reading
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError

Settings = Mapping[str, Any]
# The half of the codec that turns audio into indices and a voice.
_UNUSED = ("local_encoder.*", "conv_downsample.*", "local_quantizer.proj_in.*", "global_encoder.*")


def fsq_codes(indices: mx.array, levels: list[int]) -> mx.array:
    """(n,) indices to (n, levels) codes. The first level is the least significant digit."""
    places = mx.array([math.prod(levels[:i]) for i in range(len(levels))])
    halves = mx.array([level // 2 for level in levels])
    return (indices[:, None] // places % mx.array(levels) - halves) / halves


class Norm(nn.LayerNorm):
    """A layer norm with the interface of `VoiceNorm`: it also returns its branch's gate."""

    def __call__(self, x: mx.array, voice: mx.array) -> tuple[mx.array, float]:  # type: ignore[override]
        return super().__call__(x), 1.0


class VoiceNorm(nn.Module):
    """A layer norm whose shift, scale and gate come from the voice."""

    def __init__(self, width: int, voice_dim: int, outputs: int) -> None:
        super().__init__()
        self.condition_proj = [nn.SiLU(), nn.Linear(voice_dim, outputs * width)]

    def __call__(self, x: mx.array, voice: mx.array) -> tuple[mx.array, mx.array]:
        shift, scale, *gate = self.condition_proj[1](ops.silu(voice)).reshape(-1, x.shape[-1])
        return mx.fast.layer_norm(x, 1 + scale, shift, 1e-5), gate[0] if gate else scale


def _norm(settings: Settings, outputs: int) -> Norm | VoiceNorm:
    if settings.get("use_adaln_zero"):
        return VoiceNorm(settings["dim"], settings["adanorm_condition_dim"], outputs)
    return Norm(settings["dim"])


class Attention(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings["dim"]
        self.heads = sizes.heads(settings, "n_heads", width)
        self.wq, self.wk, self.wv, self.wo = (nn.Linear(width, width, False) for _ in range(4))
        base = sizes.number("rope_theta", float(settings.get("rope_theta", 10000)), 1)
        self.rope = nn.RoPE(width // self.heads, True, base)

    def __call__(self, x: mx.array, mask: mx.array) -> mx.array:
        q, k, v = (ops.split_heads(w(x), self.heads) for w in (self.wq, self.wk, self.wv))
        return self.wo(ops.attention(self.rope(q), self.rope(k), v, mask))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = ops.round_up(8 * width // 3, 256)
        self.w1, self.w3 = nn.Linear(width, inner, False), nn.Linear(width, inner, False)
        self.w2 = nn.Linear(inner, width, False)

    def __call__(self, x: mx.array) -> mx.array:
        return self.w2(ops.silu(self.w1(x)) * self.w3(x))


class Block(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.attention_norm, self.attention = _norm(settings, 3), Attention(settings)
        self.ffn_norm, self.feed_forward = _norm(settings, 3), FeedForward(settings["dim"])

    def __call__(self, x: mx.array, voice: mx.array, mask: mx.array) -> mx.array:
        normed, gate = self.attention_norm(x, voice)
        x = x + gate * self.attention(normed, mask)
        normed, gate = self.ffn_norm(x, voice)
        return x + gate * self.feed_forward(normed)


class Transformer(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        sizes.size(settings, "dim")
        self.reach = sizes.size(settings, "window_size") // 2
        self.layers = [
            Block(settings) for _ in range(sizes.size(settings, "n_layers", sizes.LAYERS))
        ]
        self.norm = _norm(settings, 2)
        if settings.get("output_dim"):
            self.output_proj = nn.Linear(settings["dim"], settings["output_dim"])

    def __call__(self, x: mx.array, voice: mx.array) -> mx.array:
        """x: (1, n, width). Each frame sees `reach` frames to either side."""
        steps = mx.arange(x.shape[1])
        mask = ops.additive_mask(mx.abs(steps - steps[:, None])[None] <= self.reach, x.dtype)
        for layer in self.layers:
            x = layer(x, voice, mask)
        x, _ = self.norm(x, voice)
        return self.output_proj(x) if "output_proj" in self else x


class Postnet(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        bands, kernel = settings["input_channels"], settings["kernel_size"]
        layers = sizes.size(settings, "num_layers", sizes.LAYERS)
        widths = [bands, *[settings["channels"]] * (layers - 1), bands]
        self.convolutions: list[list[Any]] = [
            [nn.Conv1d(before, after, kernel, padding=kernel // 2), {"norm": nn.LayerNorm(after)}]
            for before, after in itertools.pairwise(widths)
        ]

    def __call__(self, mel: mx.array) -> mx.array:
        x = mel
        for index, (convolution, named) in enumerate(self.convolutions):
            x = named["norm"](convolution(mx.tanh(x) if index else x))
        return mel + x


class Kanade(nn.Module):
    def __init__(self, parts: Settings) -> None:
        super().__init__()
        config, quantizer = parts["config"], parts["local_quantizer"]["init_args"]
        prenet, decoder = parts["mel_prenet"]["init_args"], parts["mel_decoder"]["init_args"]
        if config.get("vocoder_name") != "hift":
            raise ModelError("This Kanade model is not made for HiFT. Use kanade-25hz-clean.")
        self.levels = [sizes.checked("a level", level, least=2) for level in quantizer["levels"]]
        self.sample_rate = sizes.checked("sample_rate", config["sample_rate"], 192_000, least=8_000)
        self.voice_dim = decoder["adanorm_condition_dim"]
        self.local_quantizer = {"proj_out": nn.Linear(len(self.levels), quantizer["output_dim"])}
        self.mel_prenet = Transformer(prenet)
        factor, width = config["mel_upsample_factor"], decoder["dim"]
        self.mel_conv_upsample = nn.ConvTranspose1d(width, width, factor, factor)
        self.mel_decoder = Transformer(decoder)
        self.mel_postnet = Postnet(parts["mel_postnet"]["init_args"])

    def content(self, indices: mx.array) -> mx.array:
        """(n,) indices to (1, n, width)."""
        codes = fsq_codes(indices, self.levels).astype(self.mel_conv_upsample.weight.dtype)
        return self.local_quantizer["proj_out"](codes)[None]

    def upsample(self, x: mx.array) -> mx.array:
        layer = self.mel_conv_upsample
        return ops.transposed_convolution(x, layer.weight, layer.stride, 0) + layer.bias

    def __call__(self, indices: mx.array, voice: mx.array) -> mx.array:
        """(n,) indices and a (voice dim,) voice to a (2 n, bands) natural-log mel."""
        x = self.content(indices)
        voice = voice.astype(x.dtype)
        x = self.upsample(self.mel_prenet(x, voice))
        return self.mel_postnet(self.mel_decoder(x, voice))[0]


def load_kanade(checkpoint: Checkpoint, precision: Precision) -> Kanade:
    import yaml

    path = checkpoint.require("config.yaml")
    with reading(path):
        network = Kanade(yaml.safe_load(path.read_bytes())["model"]["init_args"])
    tensors = checkpoint.tensors()
    # Only a converted model has a config.json.
    if not (checkpoint.has_locally("config.json") and checkpoint.converted):
        tensors = weights.channels_last(tensors, transposed=("mel_conv_upsample.",))
    return weights.fill(network, tensors, precision, checkpoint.name, _UNUSED)
