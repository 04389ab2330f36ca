"""Cutting a stream of audio at its pauses. Only stretches without sound are left out."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, Activity, around, frame_count

SHORT_CLIP_SECONDS = 15.0
"""A recording of up to this length is nearly always dictation, and is left as it is."""
_CLEAR_SPEECH = 0.8
_SURROUNDING_SAMPLES = 3 * SAMPLE_RATE
_MARGIN_FRAMES = 20  # Quiet kept beside sound, for soft onsets and endings.
_EARLIEST_CUT = 0.6  # As a share of the window.
_DB_FOR_A_FULL_WINDOW = 6.0  # How much louder a pause may be for coming late.


class Marks(NamedTuple):
    """A detector's (frames,) probability of speech, from sample `offset` of the recording on."""

    offset: int
    speech: np.ndarray


@dataclass(frozen=True, eq=False)
class Chunk:
    """`offset` is the index, in the whole recording, of the first of `samples`."""

    offset: int
    samples: Samples
    marks: Marks | None = None
    surroundings: "Chunk | None" = None
    """A longer stretch that holds this one, for a model that wants context."""
    channel: int | None = None
    """None for the mix of all."""
    of_a_long_recording: bool = False

    @property
    def start(self) -> float:
        return self.offset / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def stop(self) -> int:
        return self.offset + len(self.samples)

    @functools.cached_property
    def activity(self) -> Activity:
        return Activity(self.samples)

    @functools.cached_property
    def speech(self) -> np.ndarray:
        """(frames,) the probability of speech. Until a detector has heard the chunk, it is 1."""
        frames = np.arange(frame_count(self.samples))
        if self.marks is None:
            return np.ones(len(frames))
        first = (self.offset - self.marks.offset) // FRAME
        return self.marks.speech.take(first + frames, mode="clip")

    @functools.cached_property
    def voice(self) -> np.ndarray:
        """(frames,) bool: sound that is likely to be speech."""
        return self.activity.sound & (self.speech >= 0.5)

    @functools.cached_property
    def clear_voice(self) -> np.ndarray:
        """(frames,) bool: sound that is all but sure to be speech."""
        return self.activity.sound & (self.speech >= _CLEAR_SPEECH)

    def marked(self, speech: np.ndarray) -> "Chunk":
        marked = replace(self, marks=Marks(self.offset, speech))
        if "activity" in vars(self):
            vars(marked)["activity"] = self.activity
        return marked

    def measured(self) -> "Chunk":
        """The same chunk, with its activity worked out now and on this thread."""
        _ = self.activity.sound, self.activity.level
        return self

    def widened(self, seconds: float) -> "Chunk":
        """With the sound that lies within this many seconds to either side."""
        wide, reach = self.surroundings, round(seconds * SAMPLE_RATE)
        if wide is None or not reach:
            return self
        first, stop = self.offset - wide.offset, self.stop - wide.offset
        # Only the two ends are measured, each with enough of the chunk to know the noise floor.
        inside = min(len(self.samples), reach)
        if first and (head := wide.part(max(0, first - reach), first + inside).trimmed()):
            first = min(first, head.offset - wide.offset)
        last = stop - inside - (len(self.samples) - inside) % FRAME
        if stop < len(wide.samples) and (tail := wide.part(last, stop + reach).trimmed()):
            stop = max(stop, tail.stop - wide.offset)
        return wide.part(first, stop)

    def part(self, first: int, stop: int | None = None) -> "Chunk":
        """The samples from `first` up to `stop`, counted from this chunk's start."""
        return replace(self, offset=self.offset + first, samples=self.samples[first:stop])

    def frames(self, start: float, end: float) -> slice:
        """The activity frames between two times, counted from this chunk's start."""
        return slice(*(max(0, round(time * FRAMES_PER_SECOND)) for time in (start, end)))

    def trimmed(self, margin: int = _MARGIN_FRAMES) -> "Chunk | None":
        """Without its quiet edges; None if it has no sound at all."""
        nonzero = self.samples != 0
        if not nonzero.any():
            return None
        # Zeros go to the sample, so that padding a recording changes nothing downstream.
        core = self.part(int(nonzero.argmax()), len(nonzero) - int(nonzero[::-1].argmax()))
        heard = np.flatnonzero(core.activity.sound).tolist()
        if not heard:
            return None
        first, stop = max(0, heard[0] - margin) * FRAME, (heard[-1] + 1 + margin) * FRAME
        return core if first == 0 and stop >= len(core.samples) else core.part(first, stop)

    def quietest(self, frames: slice, db_for_lateness: float = 0.0) -> int:
        """The sample at the middle of the deepest pause among these frames."""
        level = self.activity.level
        # Capping the depth makes a long pause beat a short digital gap.
        level = np.maximum(level, level.max() - 60)
        depth = (around(level, 2).mean(axis=-1) + 2 * around(level, 10).mean(axis=-1))[frames] / 3
        depth = depth - np.linspace(0, db_for_lateness, len(depth))
        return int(frames.start + depth.argmin()) * FRAME + FRAME // 2

    def split(self, cuts: Iterable[int]) -> list["Chunk"]:
        """The parts between these samples that have sound, trimmed."""
        edges = itertools.pairwise([0, *cuts, len(self.samples)])
        return [part for first, stop in edges if (part := self.part(first, stop).trimmed())]


def windows(
    blocks: Iterable[Samples],
    seconds: float,
    offset: int = 0,
    *,
    trim: bool = True,
    long: bool = False,
) -> Iterator[Chunk]:
    """Chunks of at most `seconds` with their surroundings, whatever the sizes of the blocks.

    With `trim`, what has no sound is left out, except from a short clip that has some.
    long: the blocks are part of a long recording.
    """
    size, reach = int(seconds * SAMPLE_RATE), _SURROUNDING_SAMPLES
    source = iter(blocks)
    held, used = Chunk(offset, np.zeros(0, np.float32)), 0
    while True:
        pending, count = [held.samples], len(held.samples)
        while count < used + size + reach and (block := next(source, None)) is not None:
            pending.append(block)
            count += len(block)
        held = Chunk(held.offset, np.concatenate(pending)) if pending[1:] else held
        near = held.part(0, used + size + reach)
        long |= held.stop - offset > SHORT_CLIP_SECONDS * SAMPLE_RATE
        window = replace(near, surroundings=near, of_a_long_recording=long).part(used, used + size)
        if count <= used + size:
            trim &= long or not window.activity.sound.any()
            yield from window.split([]) if trim else [window] * (count > used)
            return
        chunks, length = _first_chunk(window, trim)
        yield from chunks
        dropped = max(0, used + length - reach)
        held, used = held.part(dropped), used + length - dropped


def _first_chunk(window: Chunk, trim: bool) -> tuple[list[Chunk], int]:
    """The chunk, if any, at the start of a full window, and how many samples that uses up."""
    length = len(window.samples)
    sounding = window.trimmed() if trim else window
    if sounding is None:
        return [], length - min(length // 2, 2 * _MARGIN_FRAMES * FRAME)
    if (lead := sounding.offset - window.offset) > 0:
        return [], lead
    frames = length // FRAME
    end = window.quietest(slice(int(frames * _EARLIEST_CUT), frames - 5), _DB_FOR_A_FULL_WINDOW)
    return window.part(0, end).split([]) if trim else [window.part(0, end)], end
