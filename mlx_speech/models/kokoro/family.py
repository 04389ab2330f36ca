"""How Kokoro's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.models.family import Family, of_type
from mlx_speech.models.kokoro.network import Kokoro
from mlx_speech.models.kokoro.synthesizer import KokoroSynthesizer
from mlx_speech.models.trials import Run, Trial, noise


def _trial(network: Kokoro) -> Run:
    ids, voice = mx.arange(5)[None], mx.array(0.1 * noise(256))

    def run() -> mx.array:
        _, features = network.plan(ids, voice, 1)
        # Not `render`: the angles of its source's silent bins are rounding noise.
        f0, energy = network.predictor.contours(features, voice[128:])
        x = network.decoder(network.text_encoder(ids), f0, energy, voice[:128])
        return network.decoder.generator(x, mx.array(noise(1, 601, 22)), voice[:128])

    return run


FAMILY = Family(
    title="Kokoro",
    claims=of_type("style_text_to_speech_2"),
    synthesizer=KokoroSynthesizer,
    trials=[Trial("Kokoro", mx.float32, Kokoro, _trial)],
)
