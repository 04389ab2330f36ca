"""How Voxtral's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.backend.ops import compiled
from mlx_speech.models import trials
from mlx_speech.models.family import Family, of_type
from mlx_speech.models.speech_llm.recognizer import decoder_of
from mlx_speech.models.trials import WIDTH, Trial
from mlx_speech.models.voxtral.recognizer import AudioNetwork, VoxtralRecognizer
from mlx_speech.models.voxtral.twin import twins

_SMALL = {
    "hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_mel_bins": 80,
    "max_source_positions": 200, "num_attention_heads": 2, "num_hidden_layers": 2,
}  # fmt: skip


def _trial(network: AudioNetwork) -> trials.Run:
    hear = compiled(network.__call__)
    return lambda: hear(trials.mel(4))


FAMILY = Family(
    title="Voxtral",
    claims=of_type("voxtral"),
    recognizer=VoxtralRecognizer,
    decoder=decoder_of(VoxtralRecognizer),
    twins=twins,
    trials=[
        Trial("Voxtral's encoder", mx.bfloat16, lambda: AudioNetwork(_SMALL, WIDTH), _trial),
        trials.of_rotary_decoder("Voxtral's decoder", mx.bfloat16, 128),
    ],
)
