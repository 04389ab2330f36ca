"""How Kokoro's files are recognised, loaded and checked."""

import mlx.core as mx
import numpy as np

from mlx_speech.models.family import Family, of_type
from mlx_speech.models.kokoro.network import Kokoro
from mlx_speech.models.kokoro.synthesizer import KokoroSynthesizer
from mlx_speech.models.trials import Run, Trial, noise


def _trial(network: Kokoro) -> Run:
    ids, voice = mx.arange(5)[None], mx.array(0.1 * noise(256))
    source = mx.array(np.where(np.arange(3000) < 1500, 0.1 * noise(3000), np.float32(-0.1)))

    def run() -> mx.array:
        _, features = network.plan(ids, voice, 1)
        f0, energy = network.predictor.contours(features, voice[128:])
        x = network.decoder(network.text_encoder(ids), f0, energy, voice[:128])
        # Half steady, as where there is no voice: the angles of its silent bins must not be noise.
        spectrum = network.decoder.generator.spectrum(source)
        return network.decoder.generator(x, spectrum, voice[:128])

    return run


FAMILY = Family(
    title="Kokoro",
    claims=of_type("style_text_to_speech_2"),
    synthesizer=KokoroSynthesizer,
    trials=[Trial("Kokoro", mx.float32, Kokoro, _trial)],
)
