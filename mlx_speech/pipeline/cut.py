"""The cut stage: from marked windows to the chunks that are worth decoding."""

from dataclasses import replace

from mlx_speech.audio import chunks
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Traits
from mlx_speech.pipeline.work import Batch

_SHORTEST_PART_SECONDS = 4.0
_FAINTEST_SPEECH = 0.2  # Singing and distant voices can score little more than this.


def cut(batch: Batch) -> Batch:
    """Leave out the windows in which the detector rules speech out."""
    return {
        recording: [window for window in windows if window.speech.max() > _FAINTEST_SPEECH]
        for recording, windows in batch.items()
    }


def fitted(chunk: Chunk, traits: Traits, options: Options) -> list[Chunk]:
    """The chunk in the parts that this model takes."""
    if options.single_pass:
        return [chunk]
    if chunk.seconds > traits.window_seconds:
        parts = chunks.windows(
            [chunk.samples], traits.window_seconds, chunk.offset, trim=options.detects_voice
        )
        return [replace(chunk, offset=part.offset, samples=part.samples) for part in parts]
    if traits.split_at_seconds and options.detects_voice:
        return chunks.split_at_pauses(chunk, traits.split_at_seconds, _SHORTEST_PART_SECONDS)
    return [chunk]
