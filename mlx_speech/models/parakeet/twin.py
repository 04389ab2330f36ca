"""Parakeet's encoder, as FluidAudio ships it, and with its front end or its projector."""

from dataclasses import replace

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import Samples
from mlx_speech.backend.device import Precision
from mlx_speech.models.parakeet.recognizer import Encoded, ParakeetRecognizer
from mlx_speech.models.protocols import Twin
from mlx_speech.models.source import Source
from mlx_speech.models.words import single_pass_text


def twins(source: Source, precision: Precision) -> list[Twin]:
    model = ParakeetRecognizer(source, precision)
    network, config = model.network, model.network.config
    network.encoder.through = lambda layer, *arrays: layer(*arrays)  # Not compiled.

    def features(clip: Samples) -> mx.array:
        return model.features(clip, len(clip) // config.hop)

    def distance_keys(frames: int) -> list[mx.array]:
        return network.encoder.distance_keys(-(-frames // config.subsampling))

    def weights(frames: int) -> dict[str, mx.array]:
        """For a fixed window, a converter works out the positions' projections."""
        scale, keys = (config.width // config.heads) ** 0.5, enumerate(distance_keys(frames))
        positions = {f"layers.{n}.self_attn.positions": scale * each for n, each in keys}
        return parameters(network.encoder) | positions

    def run(mel: mx.array) -> mx.array:
        return network.encoder(mel, mx.array([mel.shape[1]]), distance_keys(mel.shape[1]))[0]

    def words(projected: mx.array, seconds: float) -> str:
        encoded = Encoded(projected[None].astype(network.encoder.dtype), [len(projected)])
        return single_pass_text(model, encoded)

    encoder = Twin(
        name="encoder",
        network=network.encoder,
        layers=r"subsampling|layers\.\d+",
        weights=weights,
        bands=config.bands,
        hop=config.hop,
        width=config.width,
        features=features,
        run=run,
        words=lambda frames, seconds: words(network.encoder_projector(frames), seconds),
    )
    fused = replace(
        encoder,
        name="front end and encoder",
        weights=lambda samples: weights(samples // config.hop + 1),
        bands=1,
        hop=1,
        features=lambda clip: mx.array(clip)[:, None],
        run=lambda samples: run(features(np.array(samples[0, :, 0]))[None]),
    )
    projected = replace(
        encoder,
        name="encoder and projector",
        width=config.joint_width,
        run=lambda mel: network.encoder_projector(run(mel)),
        words=words,
    )
    return [encoder, fused, projected]
