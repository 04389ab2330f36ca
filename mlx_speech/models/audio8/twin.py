"""Audio8's encoder and MLP tower, as its bundle ships them."""

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.backend.device import Precision
from mlx_speech.models.audio8.recognizer import Audio8Recognizer
from mlx_speech.models.protocols import Twin
from mlx_speech.models.source import Source
from mlx_speech.models.words import single_pass_text


def twins(source: Source, precision: Precision) -> list[Twin]:
    model = Audio8Recognizer(source, precision)
    audio, encoder, hop = (
        model.assembly.audio,
        model.assembly.audio.audio_encoder,
        model.assembly.hop,
    )

    def visible(frames: int, padded: int) -> np.ndarray:
        """Padding sees itself alone."""
        rows = np.arange(encoder.rows(padded))
        window = rows // encoder.rows(encoder.window_chunks * encoder.chunk_frames)
        group = np.where(rows < encoder.rows(frames), window, -1 - rows)
        return np.asarray(group[:, None] == group)

    def words(hidden: mx.array, seconds: float) -> str:
        frames = round(seconds * SAMPLE_RATE) // hop
        encoded = [(audio.embeddings(hidden.astype(model.assembly.decoder.dtype), frames), seconds)]
        return single_pass_text(model, encoded)

    weights = {n: t for n, t in parameters(audio).items() if not n.startswith("audio_projector")}
    tower = Twin(
        name="tower",
        network=audio,
        layers=r"audio_\w+\.(conv_out|layers\.\d+|ln_post|proj\d|final_norm)",
        weights=lambda frames: weights,
        tables=model.assembly.tables(),
        bands=encoder.bands,
        hop=hop,
        width=len(audio.audio_mlp_tower.final_norm.weight),
        features=model.mel,
        visible=visible,
        run=lambda mel: audio.tower(mel[0]),
        words=words,
    )
    return [tower]
