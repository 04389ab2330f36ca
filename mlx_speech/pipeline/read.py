"""The read stage: an input as windows of 16 kHz samples. It may run on a thread of its own."""

from collections.abc import Iterable, Iterator

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, channels, chunks
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.reader import first_sample
from mlx_speech.pipeline.work import Recording

_WINDOW_SECONDS = 30.0  # Whisper's. Parakeet reads no better in longer ones, and no faster.
LONGEST_WINDOW_SECONDS = 120.0  # Parakeet's.


def at_pauses(blocks: Iterable[np.ndarray], recording: Recording) -> Iterator[Chunk]:
    options = recording.options
    first, trim = first_sample(options.spans), options.detects_voice
    if options.by_channel:
        windows = channels.windows(blocks, _WINDOW_SECONDS, recording.name, first, trim=trim)
    else:
        windows = chunks.windows(blocks, _WINDOW_SECONDS, first, trim=trim)
    # What lies between several spans is silent, and is never decoded.
    return (window for window in windows if not options.spans[1:] or window.samples.any())


def whole(blocks: Iterable[np.ndarray], recording: Recording) -> Iterator[Chunk]:
    """Reading stops once no model could take it, and a later stage refuses it."""
    kept, length = [], 0
    for block in blocks:
        kept.append(block)
        if (length := length + len(block)) > LONGEST_WINDOW_SECONDS * SAMPLE_RATE:
            break
    yield Chunk(first_sample(recording.options.spans), np.concatenate(kept))
