"""Whisper's encoder, as whisper.cpp and WhisperKit ship it."""

import mlx.core as mx

from mlx_speech.backend.device import Precision
from mlx_speech.models.protocols import Twin
from mlx_speech.models.source import Source
from mlx_speech.models.whisper.recognizer import Encoded, WhisperRecognizer
from mlx_speech.models.words import single_pass_text


def twins(source: Source, precision: Precision) -> list[Twin]:
    model = WhisperRecognizer(source, precision)
    network, config = model.network, model.network.config

    def words(features: mx.array, seconds: float) -> str:
        memory = network.decoder.memory(features[None].astype(network.encoder.conv1.weight.dtype))
        encoded = Encoded(memory, [seconds])
        (heard,) = model.detect_language(encoded)
        language = max(heard, key=heard.__getitem__)
        return single_pass_text(model, encoded, language)

    encoder = Twin(
        name="encoder",
        network=network.encoder,
        layers=r"conv\d|layers\.\d+|layer_norm",
        bands=config.num_mel_bins,
        hop=model.mel.hop,
        frames=2 * config.max_source_positions,
        width=config.d_model,
        features=model.mel,
        run=lambda mel: network.encoder(mel)[0],
        words=words,
    )
    return [encoder]
