"""How Parakeet's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.backend.ops import compiled
from mlx_speech.models.family import Family
from mlx_speech.models.parakeet.config import ParakeetConfig
from mlx_speech.models.parakeet.encoder import Features
from mlx_speech.models.parakeet.network import Parakeet, ParakeetTransducer
from mlx_speech.models.parakeet.recognizer import ParakeetRecognizer
from mlx_speech.models.parakeet.twin import twins
from mlx_speech.models.source import Source
from mlx_speech.models.trials import STEPS, VOCABULARY, WIDTH, Run, Trial, noise

_SMALL = ParakeetConfig(
    bands=80, fft_size=512, window_size=400, hop=160, preemphasis=0.97, scale_input=False,
    layers=2, heads=1, width=WIDTH, inner_width=2 * WIDTH, kernel_size=9, subsampling=8,
    subsampling_channels=32, attention_bias=False, convolution_bias=False, predictor_width=64,
    predictor_layers=2, joint_width=64, blank=VOCABULARY, durations=(0, 1, 2), max_symbols=10,
)  # fmt: skip


def _claims(source: Source) -> bool:
    """The MLX layout names no model type."""
    keys = source.config.keys()
    return source.model_type == "parakeet_tdt" or keys >= {"joint", "preprocessor"}


def _trial(network: Parakeet) -> Run:
    model, features = ParakeetTransducer(network), Features(network.config)
    step = compiled(
        lambda tokens, frames: model.joint(frames, model.predict(tokens, model.start(2)))
    )

    def run() -> mx.array:
        lengths = (256, 200)
        clips = mx.stack([features(noise(160 * length), 256) for length in lengths])
        encoded = network.encoder(clips, mx.array(lengths), network.encoder.distance_keys(32))
        frames = network.encoder_projector(encoded)
        return mx.stack([step(mx.array([1, n]), frames[:, 5 * n]) for n in range(STEPS)])

    return run


FAMILY = Family(
    title="Parakeet",
    claims=_claims,
    recognizer=ParakeetRecognizer,
    twins=twins,
    trials=[Trial("Parakeet", mx.bfloat16, lambda: Parakeet(_SMALL), _trial)],
)
