"""The detect stage: a voice detector marks the speech in each window."""

from collections import defaultdict

from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import VoiceDetector
from mlx_speech.pipeline.work import Batch


def detect(batch: Batch) -> Batch:
    """The same chunks with their marks. Each detector runs once, across recordings."""
    waiting: dict[VoiceDetector, list[Chunk]] = defaultdict(list)
    for recording, chunks in batch.items():
        if recording.detector and chunks:
            waiting[recording.detector] += chunks
    marked: dict[Chunk, Chunk] = {}
    for detector, chunks in waiting.items():
        found = detector.detect([chunk.samples for chunk in chunks])
        marked |= zip(chunks, map(Chunk.marked, chunks, found), strict=True)
    return {each: [marked.get(chunk, chunk) for chunk in chunks] for each, chunks in batch.items()}
