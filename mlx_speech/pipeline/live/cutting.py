"""The live audio that may still be decoded, where it holds a voice, and where it is cut."""

from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, frame_count, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import LiveDetector, VoiceDetector
from mlx_speech.pipeline.detect import FAINTEST_SPEECH

LEAD_SECONDS = 1
"""Kept before new audio, so that the detector and the recogniser hear a word begin."""
REVISED_SECONDS = 0.5
"""The last marks were made without what follows them, so the next ones replace them."""
HISTORY = 4 * SAMPLE_RATE
"""The samples before new audio that a detector may hear."""
CONTEXT_SECONDS = 3.0
"""Of committed speech, heard again before the words that are still open."""
LONGEST_STRETCH_SECONDS = 20.0
"""Reached only while no word becomes steady."""
_CLOSING_PAUSE_SECONDS = 0.5  # Longer than a pause inside a phrase.


class OpenAudio:
    def __init__(self, detector: VoiceDetector | None, pause: float = 0) -> None:
        """pause: the seconds that end a phrase, if more than usual."""
        self._detector, self._pause = detector, max(pause, _CLOSING_PAUSE_SECONDS)
        self.chunk = Chunk(0, np.zeros(0, np.float32))
        self.settled = 0
        """The sample of the session up to which `chunk` is only context."""
        self._latest = [self.chunk.samples]
        """The audio that is not yet in `chunk`, after some that is."""
        self._received = 0

    @property
    def seconds(self) -> float:
        return self._received / SAMPLE_RATE

    def add(self, samples: np.ndarray) -> None:
        self._latest.append(samples)
        self._received += len(samples)

    def last_moments(self) -> Chunk:
        self._latest = [latest := np.concatenate(self._latest)]
        return Chunk(0, latest[-2 * LEAD_SECONDS * SAMPLE_RATE :])

    def take_in(self) -> np.ndarray:
        """Extend `chunk` by what was added, which is returned."""
        latest, fresh = np.concatenate(self._latest), self._received - self.chunk.stop
        self.chunk = extended(self.chunk, latest, fresh, self._detector)
        self._latest = [latest[-HISTORY:]]
        return latest[len(latest) - fresh :]

    def cut(self, end: int) -> Chunk:
        """Take off the first `end` samples."""
        stretch, self.chunk = self.chunk.part(0, end), self.chunk.part(end)
        return stretch

    def drop_before(self, seconds: float) -> None:
        self.cut(max(0, round(seconds * SAMPLE_RATE) - self.chunk.offset))

    def end_of_phrases(self, *, whole: bool) -> int:
        """How many samples are ready for their last reading: all, or those before a pause."""
        longest, length = int(LONGEST_STRETCH_SECONDS * SAMPLE_RATE), len(self.chunk.samples)
        if whole and length <= longest:
            return length
        head = self.chunk.part(0, longest) if length > longest else self.chunk
        sound = voiced(head)
        if not sound.any():
            return max(0, len(head.samples) - LEAD_SECONDS * SAMPLE_RATE)
        shortest = self._pause * FRAMES_PER_SECOND
        if pauses := [(a, b) for a, b in runs(~sound) if a > 0 and b - a >= shortest]:
            first, stop = pauses[-1]
            # The next word may be starting, too faintly to be heard yet.
            return max(first + int(shortest) // 2, stop - int(shortest)) * FRAME
        if length > longest:
            return head.quietest(slice(len(sound) // 3, len(sound) - 2 * FRAMES_PER_SECOND))
        return 0

    def end_of_stale_context(self) -> int:
        stale = self.chunk.stop - self.settled > CONTEXT_SECONDS * SAMPLE_RATE
        return max(0, self.settled - self.chunk.offset) if stale else 0

    def to_read(self, stretch: Chunk, *, last: bool) -> Chunk | None:
        """The stretch without its quiet edges, if it has a voice that has not been read."""
        # A faint voice is heard when its stretch ends. A draft for each birdcall would be waste.
        voice = voiced(stretch) if last else stretch.clear_voice
        unread = voice[max(0, -((stretch.offset - self.settled) // FRAME)) :]
        chunk = stretch.trimmed() if unread.any() else None
        return chunk if chunk and (last or chunk.seconds >= LEAD_SECONDS) else None


def voiced(chunk: Chunk) -> np.ndarray:
    """(frames,) bool: sound that may be speech."""
    return chunk.activity.sound & (chunk.speech > FAINTEST_SPEECH)


def extended(
    chunk: Chunk, history: np.ndarray, fresh: int, detector: VoiceDetector | None
) -> Chunk:
    """With the last `fresh` samples of `history`. The detector hears those only if they sound."""
    longer = Chunk(chunk.offset, np.concatenate([chunk.samples, history[len(history) - fresh :]]))
    if detector is None or not fresh:
        return replace(longer, marks=chunk.marks)
    known = len(chunk.samples) // FRAME
    speech = np.zeros(frame_count(longer.samples))
    speech[:known] = chunk.speech[:known]
    if longer.activity.sound[known:].any():
        first = max(0, known - LEAD_SECONDS * FRAMES_PER_SECOND)
        revised = max(0, known - round(REVISED_SECONDS * FRAMES_PER_SECOND))
        if isinstance(detector, LiveDetector):
            speech[revised:] = detector.latest(history, len(speech) - revised)
        else:
            (heard,) = detector.detect([longer.samples[first * FRAME :]])
            speech[revised:] = heard[revised - first : len(speech) - first]
    return longer.marked(speech)
