"""One batch of chunks through one model, with a second look at whatever the checks doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlx_speech._options import Options
from mlx_speech.audio import chunks
from mlx_speech.audio.chunks import Chunk
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models.protocol import Recognizer
from mlx_speech.pipeline import checks, timing
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.runtime.device import default_batch_size
from mlx_speech.types import Segment

_REDO_DEPTH = 2
_WORTHWHILE_BYTES = 6
_SHORTEST_PART_SECONDS = 4.0

Task = tuple[Chunk, LanguageVote]
"""A chunk, and the language record of the recording that it is from."""


@dataclass(frozen=True)
class BatchDecoder:
    """A model with options. Inputs whose decoders are equal can share a batch."""

    recognizer: Recognizer
    options: Options
    lm: TextScorer | None = None

    @property
    def batch_size(self) -> int:
        return self.options.batch_size or default_batch_size(self.recognizer.traits.bytes_per_chunk)

    def run(self, tasks: Sequence[Task], *, redo: bool = True) -> list[list[Segment]]:
        """Each task's segments, timed from the start of its recording."""
        if self.options.single_pass:
            found, _ = self._decode(tasks)
            pairs = zip(tasks, found, strict=True)
            return [[timing.in_recording(s, chunk) for s in each] for (chunk, _), each in pairs]
        parts = [[(part, vote) for part in self._parts(chunk)] for chunk, vote in tasks]
        # Text that the caller has cut short is not lost speech.
        depth = _REDO_DEPTH if redo and not self.options.max_tokens else 0
        return _by_group(parts, lambda flat: self._checked(flat, depth))

    def _parts(self, chunk: Chunk) -> list[Chunk]:
        traits = self.recognizer.traits
        if chunk.seconds > traits.window_seconds:
            return list(chunks.cut([chunk.samples], traits.window_seconds, chunk.offset))
        if traits.split_at_seconds:
            return chunks.split_at_pauses(chunk, traits.split_at_seconds, _SHORTEST_PART_SECONDS)
        return [chunk]

    def _checked(self, tasks: Sequence[Task], depth: int) -> list[list[Segment]]:
        found, languages = self._decode(tasks)
        firsts, kept, redos = [], [], []
        for (chunk, _), segments, language in zip(tasks, found, languages, strict=True):
            segments = checks.believable(segments, chunk)
            firsts.append(
                [timing.in_recording(timing.fit_to_sound(s, chunk), chunk) for s in segments]
            )
            count, parts = _second_look(segments, chunk, depth)
            kept.append(firsts[-1][:count])
            redos.append([(part, LanguageVote(language, settled=True)) for part in parts])
        seconds = _by_group(redos, lambda flat: self._checked(flat, depth - 1))
        return [
            start + second if redo and _is_better(start + second, first) else first
            for first, start, second, redo in zip(firsts, kept, seconds, redos, strict=True)
        ]

    def _decode(self, tasks: Sequence[Task]) -> tuple[list[list[Segment]], list[str | None]]:
        """Segments timed from each chunk's start, and the language that each was decoded in."""
        traits = self.recognizer.traits
        # Parts of chunks cost a model that splits no more than the chunks would have.
        size = len(tasks) if traits.split_at_seconds else self.batch_size
        found, languages = [], []
        for first in range(0, len(tasks), size):
            batch = tasks[first : first + size]
            clips = [chunk.samples for chunk, _ in batch]
            if not self.options.single_pass:
                clips = [chunks.at_speaking_level(clip) for clip in clips]
            encoded = self.recognizer.encode(clips)
            heard: list[dict[str, float]] = [{}] * len(batch)
            if not all(vote.settled for _, vote in batch):
                heard = self.recognizer.detect_language(encoded)
            chosen = [vote.cast(p, chunk) for (chunk, vote), p in zip(batch, heard, strict=True)]
            found += self.recognizer.decode(encoded, chosen, self.options, self.lm)
            languages += chosen
            del encoded
        return found, languages


def _second_look(segments: list[Segment], chunk: Chunk, depth: int) -> tuple[int, list[Chunk]]:
    """How many segments stand, and the audio to decode again in place of the others."""
    if not depth:
        return 0, []
    # Heard from an earlier pause, the text may stop short again, so the last look cuts at the gap.
    count, rest = checks.unheard_ending(segments, chunk, step_back=depth > 1)
    return (count, rest) if rest else (0, checks.parts_to_redo(segments, chunk))


def _is_better(second: list[Segment], first: list[Segment]) -> bool:
    if not first or checks.repeats_itself(first):
        return bool(second)
    return checks.text_size(second) >= checks.text_size(first) + _WORTHWHILE_BYTES


def _by_group(
    groups: list[list[Task]], decode: Callable[[list[Task]], list[list[Segment]]]
) -> list[list[Segment]]:
    """Decode all groups' tasks together, and join the segments of each group."""
    flat = [task for group in groups for task in group]
    results = iter(decode(flat) if flat else ())
    return [[segment for _ in group for segment in next(results)] for group in groups]
