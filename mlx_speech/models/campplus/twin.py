"""CAM++ after its filter bank, as senko ships it."""

import mlx.core as mx

from mlx_speech.audio import Samples
from mlx_speech.backend.device import Precision
from mlx_speech.models.campplus.embedder import CamPlusPlusEmbedder
from mlx_speech.models.campplus.features import BANDS, HOP, SPAN
from mlx_speech.models.parts import Twin
from mlx_speech.models.source import Source


def twins(source: Source, precision: Precision) -> list[Twin]:
    model = CamPlusPlusEmbedder(source, precision)

    def features(clip: Samples) -> mx.array:
        levels = model.filter_bank(mx.array(clip)[None])[0]
        return levels - levels.mean(axis=0)

    embedder = Twin(
        name="speaker embedding",
        network=model.network,
        # The last block's result is fused with the norm that follows it.
        layers=r"head|tdnn|blocks\.([01]|\d\.layers\.\d+)|out_nonlinear|dense",
        bands=BANDS,
        hop=HOP,
        margin=SPAN - HOP,
        repeats=True,
        pooled=True,
        width=len(model.network.dense.bias),
        features=features,
        run=lambda rows: model.network(rows, mx.full(len(rows), rows.shape[1])),
        effect=_similarity,
    )
    return [embedder]


def _similarity(ours: mx.array, theirs: mx.array) -> str:
    lengths = mx.linalg.norm(ours, axis=1) * mx.linalg.norm(theirs, axis=1)
    cosine = ((ours * theirs).sum(axis=1) / mx.maximum(lengths, 1e-12)).min().item()
    return f"The least cosine between the two sides' vectors for one clip is {cosine:.4f}."
