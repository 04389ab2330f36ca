"""Parakeet's encoder, as FluidAudio ships it: alone, or behind its mel front end."""

from dataclasses import replace

import mlx.core as mx
import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.backend.device import Precision
from mlx_speech.core.options import Options
from mlx_speech.models.parakeet.recognizer import Encoded, ParakeetRecognizer
from mlx_speech.models.protocols import Twin
from mlx_speech.models.source import Source


def twins(source: Source, precision: Precision) -> list[Twin]:
    model = ParakeetRecognizer(source, precision)
    network, config = model.network, model.network.config
    network.encoder.through = lambda layer, *arrays: layer(*arrays)  # Not compiled.

    def features(clip: Samples) -> mx.array:
        return model.features(clip, len(clip) // config.hop)

    def run(mel: mx.array) -> mx.array:
        keys = network.encoder.distance_keys(-(-mel.shape[1] // config.subsampling))
        return network.encoder(mel, mx.array([mel.shape[1]]), keys)[0]

    def words(frames: mx.array, seconds: float) -> str:
        projected = network.encoder_projector(frames[None].astype(network.encoder.dtype))
        encoded = Encoded(projected, [len(frames)])
        (segments,) = model.decode(encoded, [None], Options(single_pass=True), None)
        return "".join(segment.text for segment in segments)

    encoder = Twin(
        name="encoder",
        network=network.encoder,
        layers=r"subsampling|layers\.\d+",
        bands=config.bands,
        hop=config.hop,
        width=config.width,
        features=features,
        run=run,
        words=words,
    )
    fused = replace(
        encoder,
        name="front end and encoder",
        bands=1,
        hop=1,
        features=lambda clip: mx.array(clip)[:, None],
        run=lambda samples: run(features(np.array(samples[0, :, 0]))[None]),
    )
    return [encoder, fused]
