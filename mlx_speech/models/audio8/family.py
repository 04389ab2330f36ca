"""How Audio8's files and its asset bundle are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.models import trials
from mlx_speech.models.audio8.bundle import Bundle, find_bundle
from mlx_speech.models.audio8.network import AudioNetwork
from mlx_speech.models.audio8.recognizer import Audio8Recognizer
from mlx_speech.models.audio8.twin import twins
from mlx_speech.models.family import BundleFormat, Family, of_type
from mlx_speech.models.speech_llm.recognizer import decoder_of
from mlx_speech.models.trials import CHUNKED_ENCODER, WIDTH, Trial

_SMALL = {
    "merge_factor": 4,
    "qwen3_asr_mlp_tower_layers": 1,
    "hidden_size": WIDTH,
    "qwen3_asr_audio_config": CHUNKED_ENCODER,
}


def _trial(network: AudioNetwork) -> trials.Run:
    return lambda: network(trials.mel(3))


FAMILY = Family(
    title="Audio8",
    claims=of_type("arkasr"),
    recognizer=Audio8Recognizer,
    decoder=decoder_of(Audio8Recognizer),
    twins=twins,
    bundle=BundleFormat(find_bundle, Bundle, checkpoint="audio8"),
    trials=[
        Trial("Audio8's encoder", mx.bfloat16, lambda: AudioNetwork(_SMALL), _trial),
        trials.of_rotary_decoder("Audio8's decoder", mx.bfloat16),
    ],
)
