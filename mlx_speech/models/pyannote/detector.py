"""The segmentation model as a `VoiceDetector`: clips of any length, in batches of windows."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import Samples
from mlx_speech.audio.activity import FRAME, frame_count, runs
from mlx_speech.audio.level import at_speaking_level, evened
from mlx_speech.backend.device import Precision
from mlx_speech.backend.ops import round_up
from mlx_speech.layers.lstm import STEPS_PER_GRAPH
from mlx_speech.models.pyannote.network import FIELD, FRAMES, SPEAKER_SETS, STEP, WINDOW
from mlx_speech.models.pyannote.weights import load_network
from mlx_speech.models.source import Source

_WINDOWS_PER_PASS = 48  # Three for each chunk of the largest batch.
_FRAMES_OF_SILENCE = 76  # After a short clip. With none, it tells speech from sounds less well.
_FRAMES_OF_CONTEXT, _FRAMES_TO_NORMALISE = 12, 352  # For live audio.
_CENTRES = np.arange(FRAMES) * STEP + FIELD // 2
# Where windows overlap, the one that has more context around a frame counts for more.
_TRUST = (-FRAME, WINDOW / 2, WINDOW + FRAME), (0, 1, 0)
_TRACKS = 3
_MEMBERS = np.array([[track in each for track in range(_TRACKS)] for each in SPEAKER_SETS])
_AT_LEAST = _MEMBERS.sum(axis=1, keepdims=True) >= (1, 2)
_ORDERS = np.array(list(itertools.permutations(range(_TRACKS))))
_SPEECH_AND_OVERLAP = (0.5, 0.3)  # It hears overlap less often than there is some.
_CLEAR_ONCE = 0.8  # Music can pass one half, but seldom this.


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
        speech = iter(self._speech(windows))
        found = []
        for clip, firsts in zip(clips, starts, strict=True):
            centres = (np.arange(frame_count(clip)) + 0.5) * FRAME
            trust = [np.interp(centres - first, *_TRUST) for first in firsts]
            marks = [np.interp(centres - first, *next(speech)) for first in firsts]
            found.append(np.average(marks, axis=0, weights=trust))
        return found

    def latest(self, clip: Samples, frames: int) -> np.ndarray:
        """With no silence after it and one gain, a voice is heard sooner and ends more sharply."""
        steps = round_up(frames * FRAME // STEP + _FRAMES_OF_CONTEXT, STEPS_PER_GRAPH)
        if steps > FRAMES:
            return self.detect([clip])[0][-frames:]
        size = FIELD + STEP * max(steps, _FRAMES_TO_NORMALISE)
        clip = clip[-size:] / max(np.abs(clip[-size:]).max(), 1e-9)
        window = mx.array(np.pad(clip, (size - len(clip), 0)))
        speech = 1 - np.array(self.network(window[None], -steps))[0, :, 0]
        before_the_end = (np.arange(-frames, 0) + 0.5) * FRAME
        return np.interp(before_the_end, STEP * np.arange(1 - steps, 1) - FIELD // 2, speech)

    def _speech(self, windows: Sequence[Samples]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each window, its frames' centres and their probabilities of speech."""
        wanted = [
            min(FRAMES, round_up(len(window) // STEP + _FRAMES_OF_SILENCE, STEPS_PER_GRAPH))
            for window in windows
        ]
        found: dict[int, np.ndarray] = {}
        for frames in set(wanted):
            rows = [row for row, each in enumerate(wanted) if each == frames]
            # Repeated to fill its window, a short cut of speech sounds like a machine.
            padded = [np.pad(windows[row], (0, WINDOW - len(windows[row]))) for row in rows]
            found |= zip(rows, 1 - self.classify(padded, frames)[..., 0], strict=True)
        return [(_CENTRES[:frames], found[row]) for row, frames in enumerate(wanted)]

    def tracks(self, clip: Samples) -> np.ndarray:
        """Windows overlap by half, and each orders its tracks to continue those before."""
        clip, frames = at_speaking_level(clip), frame_count(clip)
        starts = _window_starts(len(clip), WINDOW // 2)
        tracks, counts, trusted = (np.zeros((frames, size)) for size in (_TRACKS, 2, 1))
        windows = self.classify([clip[first : first + WINDOW] for first in starts])
        for first, classes in zip(starts, windows, strict=True):
            span = slice(first // FRAME, -(-(first + WINDOW) // FRAME))
            centres = (np.arange(frames)[span] + 0.5) * FRAME - first
            trust = np.interp(centres, *_TRUST)[:, None]
            heard = trust * np.stack([np.interp(centres, _CENTRES, each) for each in classes.T], 1)
            local = heard @ _MEMBERS
            agreement = (tracks[span].T @ local)[range(_TRACKS), _ORDERS].sum(axis=1)
            tracks[span] += local[:, _ORDERS[agreement.argmax()]]
            counts[span] += heard @ _AT_LEAST
            trusted[span] += trust
        voices = np.cumprod(counts > trusted * _SPEECH_AND_OVERLAP, axis=1).sum(1, keepdims=True)
        for first, stop in runs(voices[:, 0] > 0):
            voices[first:stop] *= (counts[first:stop] > _CLEAR_ONCE * trusted[first:stop]).any()
        return (-tracks).argsort(axis=1).argsort(axis=1) < voices

    def classify(self, windows: Sequence[Samples], frames: int = FRAMES) -> np.ndarray:
        """Windows of up to 10 s to (windows, frames, classes) probabilities."""
        passes = []
        for first in range(0, len(windows), _WINDOWS_PER_PASS):
            batch = [_filled(window) for window in windows[first : first + _WINDOWS_PER_PASS]]
            passes.append(np.array(self.network(mx.array(np.stack(batch)), frames)))
        return np.concatenate(passes)


def _window_starts(length: int, longest_hop: int = WINDOW) -> list[int]:
    """The fewest windows that cover a clip, spread evenly."""
    last = max(0, length - WINDOW)
    return np.linspace(0, last, -(-last // longest_hop) + 1).astype(int).tolist()


def _filled(window: Samples) -> Samples:
    """For `tracks`, which has no second witness: beside zeros, steady noise passes for speech."""
    return np.resize(window, WINDOW)
