"""How Whisper's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.backend.ops import compiled
from mlx_speech.models import trials
from mlx_speech.models.family import Family
from mlx_speech.models.trials import VOCABULARY, WIDTH, Trial
from mlx_speech.models.whisper.network import Whisper, WhisperConfig
from mlx_speech.models.whisper.recognizer import WhisperRecognizer
from mlx_speech.models.whisper.twin import twins

_SMALL = WhisperConfig(VOCABULARY, 80, WIDTH, 200, 32, *(2, 2, 2 * WIDTH) * 2)


def _trial(network: Whisper) -> trials.Run:
    encode, decoder = compiled(network.encoder.__call__), network.decoder
    return trials.decoding(
        decoder, lambda: decoder.memory(encode(trials.mel(8).reshape(2, 400, 80)))
    )


FAMILY = Family(
    title="Whisper",
    # The MLX layout names no model type.
    claims=lambda source: source.model_type == "whisper" or "n_audio_ctx" in source.config,
    recognizer=WhisperRecognizer,
    twins=twins,
    trials=[Trial("Whisper", mx.float16, lambda: Whisper(_SMALL), _trial)],
)
