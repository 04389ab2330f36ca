"""For holding a device against the CPU: a small network of a family, at its real head size.

The weights are random, so that nothing is downloaded and the gated models are covered too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.audio.mel import LogMel, mel_filters, periodic_hann
from mlx_speech.decoding.stepper import Decoder, Stepper
from mlx_speech.layers.cache import Buffers
from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder

WIDTH, VOCABULARY, STEPS = 128, 256, 4
CHUNKED_ENCODER = {
    "d_model": WIDTH, "downsample_hidden_size": 16, "num_mel_bins": 80, "n_window": 50,
    "n_window_infer": 200, "encoder_attention_heads": 2, "encoder_ffn_dim": 2 * WIDTH,
    "encoder_layers": 2, "output_dim": WIDTH,
}  # fmt: skip
Run = Callable[[], mx.array]


class Trial(NamedTuple):
    name: str
    dtype: mx.Dtype
    """What the family runs in on a GPU."""
    build: Callable[[], nn.Module]
    prepare: Callable[[Any], Run]
    """Takes the network, with its weights in."""


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def mel(seconds: int) -> mx.array:
    return LogMel(periodic_hann(400), mel_filters(80, 400))(noise(16_000 * seconds))


def decoding(decoder: Decoder, memory: Callable[[], Buffers] = list) -> Run:
    """Two ragged rows, three beams each."""
    stepper = Stepper(decoder)

    def run() -> mx.array:
        prompts = [decoder.embed(mx.arange(length)) for length in (3, 11)]
        _, state = stepper.prefill(prompts, memory())
        tokens = mx.arange(6).reshape(2, 3)
        return mx.stack([stepper.step(state, tokens + 7 * step) for step in range(STEPS)])

    return run


def of_rotary_decoder(
    name: str, dtype: mx.Dtype, head_dim: int = 64, *, normed: bool = False
) -> Trial:
    config = DecoderConfig(
        vocab_size=VOCABULARY, hidden_size=WIDTH, intermediate_size=2 * WIDTH, layers=2, heads=4,
        kv_heads=2, head_dim=head_dim, norm_eps=1e-6, rope_theta=1e4, normed=normed,
    )  # fmt: skip
    return Trial(name, dtype, lambda: RotaryDecoder(config), decoding)
