"""The segmentation model, as FluidAudio and senko ship it."""

import mlx.core as mx

from mlx_speech.assets.weights import parameters
from mlx_speech.backend.device import Precision
from mlx_speech.layers import lstm
from mlx_speech.models.parts import Twin
from mlx_speech.models.pyannote.network import SPEAKER_SETS
from mlx_speech.models.pyannote.weights import load_network
from mlx_speech.models.source import Source


def twins(source: Source, precision: Precision) -> list[Twin]:
    network = load_network(source.checkpoint)
    weights = {n: t for n, t in parameters(network).items() if not n.startswith("lstm")}
    for index, layer in enumerate(network.lstm):
        weights |= lstm.for_core_ml(f"lstm.{index}", layer)
    segmentation = Twin(
        name="segmentation",
        network=network,
        layers=r"sincnet\.(wav_norm1d|norm1d\.\d)|lstm\.\d|linear\.\d|classifier",
        weights=lambda frames: weights,
        bands=1,
        hop=1,
        repeats=True,
        width=len(SPEAKER_SETS),
        features=lambda clip: mx.array(clip)[:, None],
        run=lambda samples: network(samples[..., 0])[0],
        comparable=_probabilities,
        effect=_changed_frames,
    )
    return [segmentation]


def _probabilities(scores: mx.array) -> mx.array:
    """Exports end in log-probabilities, as a rule."""
    return mx.softmax(scores, axis=-1) if scores.min() < 0 else scores


def _changed_frames(ours: mx.array, theirs: mx.array) -> str:
    changed = (ours.argmax(axis=-1) != theirs.argmax(axis=-1)).sum().item()
    return f"Who speaks changes in {changed} of {len(ours)} frames."
