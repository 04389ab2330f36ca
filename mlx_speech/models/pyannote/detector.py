"""The segmentation model as a `VoiceDetector`: clips of any length, in batches of windows."""

from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import Samples
from mlx_speech.audio.activity import FRAME, frame_count
from mlx_speech.audio.level import evened
from mlx_speech.backend.device import Precision
from mlx_speech.models.pyannote.network import FIELD, FRAMES, STEP, WINDOW
from mlx_speech.models.pyannote.weights import load_network
from mlx_speech.models.source import Source

_WINDOWS_PER_PASS = 48  # Three for each chunk of the largest batch.
_CENTRES = np.arange(FRAMES) * STEP + FIELD // 2
# Where windows overlap, the one that has more context around a frame counts for more.
_TRUST = (-FRAME, WINDOW / 2, WINDOW + FRAME), (0, 1, 0)


class PyannoteDetector:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = source.checkpoint
        self.network = load_network(source.checkpoint)

    def save(self, folder: Path) -> None:
        write_converted(folder, self._checkpoint, weights.parameters(self.network))

    def detect(self, clips: Sequence[Samples]) -> list[np.ndarray]:
        starts = [_window_starts(len(clip)) for clip in clips]
        # It normalises each window as a whole, and would miss quiet speech beside loud sound.
        pairs = zip(map(evened, clips), starts, strict=True)
        windows = [clip[first : first + WINDOW] for clip, firsts in pairs for first in firsts]
        speech = iter(1 - self.classify(windows)[..., 0])
        found = []
        for clip, firsts in zip(clips, starts, strict=True):
            centres = (np.arange(frame_count(clip)) + 0.5) * FRAME
            trust = [np.interp(centres - first, *_TRUST) for first in firsts]
            marks = [np.interp(centres - first, _CENTRES, next(speech)) for first in firsts]
            found.append(np.average(marks, axis=0, weights=trust))
        return found

    def classify(self, windows: Sequence[Samples]) -> np.ndarray:
        """Windows of up to 10 s to (windows, frames, classes) probabilities."""
        passes = []
        for first in range(0, len(windows), _WINDOWS_PER_PASS):
            batch = [_filled(window) for window in windows[first : first + _WINDOWS_PER_PASS]]
            passes.append(np.array(self.network(mx.array(np.stack(batch)))))
        return np.concatenate(passes)


def _window_starts(length: int) -> list[int]:
    """The fewest windows that cover a clip, spread evenly."""
    return np.linspace(0, max(0, length - WINDOW), -(-length // WINDOW) or 1).astype(int).tolist()


def _filled(window: Samples) -> Samples:
    """Repeated, not padded: beside zeros, steady noise is taken for speech."""
    return np.resize(window, WINDOW)
