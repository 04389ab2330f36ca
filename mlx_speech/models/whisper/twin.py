"""Whisper's parts, as whisper.cpp and WhisperKit ship them."""

import mlx.core as mx

from mlx_speech.backend.device import Precision
from mlx_speech.models.parts import DecoderTwin, Part, Runners, Twin
from mlx_speech.models.source import Source
from mlx_speech.models.whisper.recognizer import WhisperRecognizer
from mlx_speech.models.words import front_end, greedy


def twins(source: Source, precision: Precision) -> list[Part]:
    model = WhisperRecognizer(source, precision)
    network, config, vocabulary = model.network, model.network.config, model.vocabulary
    dtype = network.encoder.conv1.weight.dtype

    def words(features: mx.array, seconds: float, runners: Runners) -> str:
        utterance = runners["decoder"](features)
        logits = utterance([vocabulary.start_of_transcript])
        if ids := vocabulary.language_ids:
            language = list(ids)[int(logits[mx.array(list(ids.values()))].argmax())]
            logits = utterance(vocabulary.start(language, "transcribe")[1:])
        limit = config.max_target_positions // 2
        return vocabulary.text(
            greedy(utterance, logits, model.rules, [vocabulary.end_of_text], limit)
        )

    encoder = Twin(
        name="encoder",
        network=network.encoder,
        layers=r"conv\d|layers\.\d+|layer_norm",
        bands=config.num_mel_bins,
        hop=model.encoder.mel.hop,
        frames=2 * config.max_source_positions,
        width=config.d_model,
        features=model.encoder.mel,
        run=lambda mel: network.encoder(mel)[0],
        words=words,
    )
    decoder = DecoderTwin(
        network=network.decoder,
        context=config.max_target_positions,
        features=(config.max_source_positions, config.d_model),
        memory=lambda features: network.decoder.memory(features[None].astype(dtype)),
    )
    return [encoder, front_end(encoder), decoder]
