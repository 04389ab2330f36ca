"""How Qwen3-ASR's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.models import trials
from mlx_speech.models.family import Family, of_type
from mlx_speech.models.qwen3_asr.recognizer import AudioNetwork, Qwen3Recognizer
from mlx_speech.models.qwen3_asr.twin import twins
from mlx_speech.models.speech_llm.recognizer import decoder_of
from mlx_speech.models.trials import CHUNKED_ENCODER, Trial


def _trial(network: AudioNetwork) -> trials.Run:
    return lambda: network.audio_tower(trials.mel(3))


FAMILY = Family(
    title="Qwen3-ASR",
    claims=of_type("qwen3_asr"),
    recognizer=Qwen3Recognizer,
    decoder=decoder_of(Qwen3Recognizer),
    twins=twins,
    trials=[
        Trial("Qwen3-ASR's encoder", mx.bfloat16, lambda: AudioNetwork(CHUNKED_ENCODER), _trial),
        trials.of_rotary_decoder("Qwen3-ASR's decoder", mx.bfloat16, 128, normed=True),
    ],
)
