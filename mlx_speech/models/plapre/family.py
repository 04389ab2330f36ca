"""How Plapre's files and its Core ML release are recognised, loaded and checked."""

import functools
from dataclasses import replace

import mlx.core as mx

from mlx_speech.models import rotary, trials
from mlx_speech.models.family import CoreMLRelease, Family
from mlx_speech.models.plapre import kanade
from mlx_speech.models.plapre.decoder import SPEAKER_FILES, load_decoder
from mlx_speech.models.plapre.synthesizer import Plapre
from mlx_speech.models.source import Source
from mlx_speech.models.trials import WIDTH, Trial, noise

_SMALL_CODEC = {
    "dim": WIDTH, "n_heads": 2, "n_layers": 2, "window_size": 9, "use_adaln_zero": True,
    "adanorm_condition_dim": 16,
}  # fmt: skip


def _has_projection(source: Source) -> bool:
    files = source.checkpoint
    return rotary.FAMILY.claims(source) and not files.converted and bool(files.find(*SPEAKER_FILES))


def _speaks(source: Source) -> bool:
    files = source.checkpoint
    if source.lifted:
        return True
    if rotary.FAMILY.claims(source) and files.converted:
        return bool(files.config["mlx_speech"].get("speaks"))
    return _has_projection(source) and bool(files.find("tokenizer.json"))


def _codec_trial(network: kanade.Transformer) -> trials.Run:
    dtype = network.layers[0].attention.wq.weight.dtype
    return lambda: network(mx.array(noise(1, 40, WIDTH), dtype), mx.array(noise(16), dtype))


FAMILY = Family(
    title="Plapre",
    claims=_speaks,
    synthesizer=Plapre,
    decoder=load_decoder,
    overrides=("codec", "vocoder", "rope_theta"),
    release=CoreMLRelease(not_the_decoder="kanade|vocoder", rope_base=100_000.0),
    trials=[
        trials.of_rotary_decoder("Plapre's decoder", mx.float16),
        Trial(
            "Plapre's codec", mx.bfloat16, lambda: kanade.Transformer(_SMALL_CODEC), _codec_trial
        ),
    ],
)
BARE_DECODER = replace(
    rotary.FAMILY,
    claims=_has_projection,
    decoder=load_decoder,
    text_model=functools.partial(rotary.TextModel, load=load_decoder),
)
"""Without its tokenizer it cannot speak, but is still the twin of a Core ML step."""
