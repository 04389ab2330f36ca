"""How CAM++'s files are recognised, loaded and checked."""

import mlx.core as mx

from mlx_speech.models.campplus.embedder import CamPlusPlusEmbedder
from mlx_speech.models.campplus.network import CamPlusPlus
from mlx_speech.models.campplus.twin import twins
from mlx_speech.models.family import Family, of_type
from mlx_speech.models.trials import Run, Trial, noise


def _trial(network: CamPlusPlus) -> Run:
    return lambda: network(mx.array(noise(2, 100, 80)), mx.array([100, 70]))


FAMILY = Family(
    title="CAM++",
    claims=of_type("campplus"),
    embedder=CamPlusPlusEmbedder,
    twins=twins,
    trials=[Trial("CAM++", mx.float32, lambda: CamPlusPlus(192), _trial)],
)
