"""CAM++ as a `SpeakerEmbedder`: clips of any length, in batches of like lengths."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import Samples
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.models.campplus.features import HOP, SPAN, FilterBank, frame_count
from mlx_speech.models.campplus.weights import load_network
from mlx_speech.models.source import Source

_FRAMES_PER_PASS = 1600
_FRAME_BUCKET = 32


class CamPlusPlusEmbedder:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = source.checkpoint
        self.network, self.filter_bank = load_network(source.checkpoint), FilterBank()

    def save(self, folder: Path) -> None:
        write_converted(folder, self._checkpoint, weights.parameters(self.network))

    def embed(self, clips: Sequence[Samples]) -> np.ndarray:
        clips = [np.resize(clip, SPAN) if len(clip) < SPAN else clip for clip in clips]
        order = np.argsort([-len(clip) for clip in clips], kind="stable")
        found = ops.each(self._pass, list(_batches([clips[index] for index in order])))
        vectors = np.array(mx.concatenate(found))[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def _pass(self, clips: Sequence[Samples]) -> mx.array:
        size = SPAN + HOP * _padded_frames(clips[0]) - 1
        samples = np.stack([np.pad(clip, (0, size - len(clip))) for clip in clips])
        lengths = mx.array([frame_count(len(clip)) for clip in clips])
        return self.network(self.filter_bank(mx.array(samples)), lengths)


def _padded_frames(clip: Samples) -> int:
    return ops.round_up(frame_count(len(clip)), _FRAME_BUCKET)


def _batches(longest_first: Sequence[Samples]) -> Iterator[Sequence[Samples]]:
    first = 0
    while first < len(longest_first):
        rows = max(1, _FRAMES_PER_PASS // _padded_frames(longest_first[first]))
        yield longest_first[first : first + rows]
        first += rows
