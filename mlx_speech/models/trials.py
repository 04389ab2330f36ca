"""A small network of each family, at its real head size, for holding a device against the CPU.

Their weights are random, so that nothing is downloaded and the gated models are covered too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.audio.mel import LogMel, mel_filters, periodic_hann
from mlx_speech.backend.ops import compiled
from mlx_speech.decoding.stepper import Decoder, Stepper
from mlx_speech.layers.cache import Buffers
from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder
from mlx_speech.models.audio8.network import AudioNetwork
from mlx_speech.models.campplus.network import CamPlusPlus
from mlx_speech.models.kokoro.network import Kokoro
from mlx_speech.models.parakeet.config import ParakeetConfig
from mlx_speech.models.parakeet.encoder import Features
from mlx_speech.models.parakeet.network import Parakeet, ParakeetTransducer
from mlx_speech.models.plapre import kanade
from mlx_speech.models.pyannote.network import WINDOW, Segmentation
from mlx_speech.models.whisper.network import Whisper, WhisperConfig

_WIDTH, _VOCABULARY, _STEPS = 128, 256, 4
Run = Callable[[], mx.array]


class Trial(NamedTuple):
    name: str
    dtype: mx.Dtype
    """What the family runs in on a GPU."""
    build: Callable[[], nn.Module]
    prepare: Callable[[Any], Run]
    """Takes the network, with its weights in."""


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _mel(seconds: int) -> mx.array:
    return LogMel(periodic_hann(400), mel_filters(80, 400))(_noise(16_000 * seconds))


def _decoding(decoder: Decoder, memory: Callable[[], Buffers] = list) -> Run:
    """Two ragged rows, three beams each."""
    stepper = Stepper(decoder)

    def run() -> mx.array:
        prompts = [decoder.embed(mx.arange(length)) for length in (3, 11)]
        _, state = stepper.prefill(prompts, memory())
        tokens = mx.arange(6).reshape(2, 3)
        return mx.stack([stepper.step(state, tokens + 7 * step) for step in range(_STEPS)])

    return run


def _whisper(network: Whisper) -> Run:
    encode = compiled(network.encoder.__call__)
    return _decoding(
        network.decoder, lambda: network.decoder.memory(encode(_mel(8).reshape(2, 400, 80)))
    )


def _parakeet(network: Parakeet) -> Run:
    model, features = ParakeetTransducer(network), Features(network.config)
    step = compiled(
        lambda tokens, frames: model.joint(frames, model.predict(tokens, model.empty_state(2)))
    )

    def run() -> mx.array:
        lengths = (256, 200)
        clips = mx.stack([features(_noise(160 * length), 256) for length in lengths])
        encoded = network.encoder(clips, mx.array(lengths), network.encoder.distance_keys(32))
        frames = network.encoder_projector(encoded)
        return mx.stack([step(mx.array([1, n]), frames[:, 5 * n]) for n in range(_STEPS)])

    return run


def _kokoro(network: Kokoro) -> Run:
    ids, voice = mx.arange(5)[None], mx.array(0.1 * _noise(256))

    def run() -> mx.array:
        _, features = network.plan(ids, voice, 1)
        # Not `render`: the angles of its source's silent bins are rounding noise.
        f0, energy = network.predictor.contours(features, voice[128:])
        x = network.decoder(network.text_encoder(ids), f0, energy, voice[:128])
        return network.decoder.generator(x, mx.array(_noise(1, 601, 22)), voice[:128])

    return run


_PARAKEET = ParakeetConfig(
    **{"bands": 80, "fft_size": 512, "window_size": 400, "hop": 160, "layers": 2, "heads": 1},
    **{"width": _WIDTH, "inner_width": 2 * _WIDTH, "predictor_width": 64, "joint_width": 64},
    **{"kernel_size": 9, "subsampling": 8, "subsampling_channels": 32, "blank": _VOCABULARY},
    **{"predictor_layers": 2, "max_symbols": 10},
    preemphasis=0.97, durations=(0, 1, 2), attention_bias=False, convolution_bias=False,
    scale_input=False,
)  # fmt: skip
_ROTARY = DecoderConfig(
    vocab_size=_VOCABULARY, hidden_size=_WIDTH, intermediate_size=2 * _WIDTH, layers=2, heads=4,
    kv_heads=2, head_dim=64, norm_eps=1e-6, rope_theta=1e4,
)  # fmt: skip
_AUDIO8 = {
    "merge_factor": 4, "qwen3_asr_mlp_tower_layers": 1, "hidden_size": _WIDTH,
    "qwen3_asr_audio_config": {
        "d_model": _WIDTH, "downsample_hidden_size": 16, "num_mel_bins": 80, "n_window": 50,
        "n_window_infer": 200, "encoder_attention_heads": 2, "encoder_ffn_dim": 2 * _WIDTH,
        "encoder_layers": 2, "output_dim": _WIDTH,
    },
}  # fmt: skip
_KANADE = {
    "dim": _WIDTH, "n_heads": 2, "n_layers": 2, "window_size": 9, "use_adaln_zero": True,
    "adanorm_condition_dim": 16,
}  # fmt: skip


def _calling(*shapes: tuple[int, ...], dtype: Callable[[Any], mx.Dtype]) -> Callable[[Any], Run]:
    return lambda network: lambda: network(*(mx.array(_noise(*s), dtype(network)) for s in shapes))


TRIALS = (
    Trial(
        "Whisper",
        mx.float16,
        lambda: Whisper(WhisperConfig(_VOCABULARY, 80, _WIDTH, 200, 32, *(2, 2, 2 * _WIDTH) * 2)),
        _whisper,
    ),
    Trial("Parakeet", mx.bfloat16, lambda: Parakeet(_PARAKEET), _parakeet),
    Trial(
        "Audio8's encoder", mx.bfloat16, lambda: AudioNetwork(_AUDIO8), lambda n: lambda: n(_mel(3))
    ),
    Trial("Audio8's decoder", mx.bfloat16, lambda: RotaryDecoder(_ROTARY), _decoding),
    Trial("Plapre's decoder", mx.float16, lambda: RotaryDecoder(_ROTARY), _decoding),
    Trial(
        "Plapre's codec",
        mx.bfloat16,
        lambda: kanade.Transformer(_KANADE),
        _calling((1, 40, _WIDTH), (16,), dtype=lambda n: n.layers[0].attention.wq.weight.dtype),
    ),
    Trial("Kokoro", mx.float32, Kokoro, _kokoro),
    Trial("pyannote", mx.float32, Segmentation, _calling((1, WINDOW), dtype=lambda _: mx.float32)),
    Trial(
        "CAM++",
        mx.float32,
        lambda: CamPlusPlus(192),
        lambda network: lambda: network(mx.array(_noise(2, 100, 80)), mx.array([100, 70])),
    ),
)
