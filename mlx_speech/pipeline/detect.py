"""The voice detector: a witness that is called only where its word can change the result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import VoiceDetector
from mlx_speech.pipeline.work import Recording, Window

FAINTEST_SPEECH = 0.2  # Singing and distant voices can score little more than this.


def skip_the_voiceless(windows: Sequence[Window]) -> list[Window]:
    """The detect stage: mark the windows of long recordings, and drop those without a voice."""
    long = [window for window in windows if window.chunk.of_a_long_recording]
    marks = marked((window.recording, window.chunk) for window in long)
    known = (window._replace(chunk=marks.get(window.chunk, window.chunk)) for window in windows)
    return [window for window in known if window.chunk.speech.max() > FAINTEST_SPEECH]


def marked(chunks: Iterable[tuple[Recording, Chunk]]) -> dict[Chunk, Chunk]:
    """Each chunk, and the same with its marks. A detector runs once, across recordings."""
    found: dict[Chunk, Chunk] = {}
    waiting: dict[VoiceDetector, list[Chunk]] = defaultdict(list)
    for recording, chunk in chunks:
        found[chunk] = chunk
        if recording.detector and not chunk.marks:
            waiting[recording.detector].append(chunk)
    for detector, own in waiting.items():
        speech = detector.detect([chunk.samples for chunk in own])
        found |= zip(own, map(Chunk.marked, own, speech), strict=True)
    return found
