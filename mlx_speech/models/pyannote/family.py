"""How the segmentation model's files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.models.family import Family, of_type
from mlx_speech.models.pyannote.detector import PyannoteDetector
from mlx_speech.models.pyannote.network import WINDOW, Segmentation
from mlx_speech.models.pyannote.twin import twins
from mlx_speech.models.trials import Run, Trial, noise


def _trial(network: Segmentation) -> Run:
    return lambda: network(mx.array(noise(1, WINDOW)))


FAMILY = Family(
    title="pyannote",
    claims=of_type("pyannote"),
    detector=PyannoteDetector,
    twins=twins,
    trials=[Trial("pyannote", mx.float32, Segmentation, _trial)],
)
