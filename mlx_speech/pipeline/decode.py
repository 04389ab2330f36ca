"""The decode stage: tasks in, timed text out, batched across chunks and recordings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mlx_speech.audio import Samples, level
from mlx_speech.audio.chunks import Chunk
from mlx_speech.backend.device import default_batch_size
from mlx_speech.core.results import Segment
from mlx_speech.pipeline.work import Reading, Task
from mlx_speech.text import timeline


def decode(tasks: Sequence[Task]) -> list[Reading]:
    """A reading of each task, in order. Tasks with one model and equal options share batches."""
    alike: dict[object, list[Task]] = defaultdict(list)
    for task in tasks:
        alike[task.recognizer, task.options, task.recording.lm].append(task)
    batches = (batch for group in alike.values() for batch in _batches(group))
    readings = {reading.task: reading for batch in batches for reading in _read(batch)}
    return [readings[task] for task in tasks]


def _batches(tasks: list[Task]) -> Iterator[list[Task]]:
    traits = tasks[0].recognizer.traits
    size = tasks[0].options.batch_size or default_batch_size(traits.bytes_per_chunk)
    # Parts of chunks cost a model that splits no more than the chunks would have.
    size = len(tasks) if traits.split_at_seconds else size
    return (tasks[first : first + size] for first in range(0, len(tasks), size))


def _read(batch: list[Task]) -> list[Reading]:
    recognizer, options, lm = batch[0].recognizer, batch[0].options, batch[0].recording.lm
    heard_chunks = list(map(_with_context, batch))
    encoded = recognizer.encode(list(map(_prepared, batch, heard_chunks)))
    heard: list[Mapping[str, float]] = [{}] * len(batch)
    if not all(task.vote.settled for task in batch):
        heard = list(map(options.among_languages, recognizer.detect_language(encoded)))
    languages = [task.vote.cast(each, task.chunk) for task, each in zip(batch, heard, strict=True)]
    if recognizer.traits.context_seconds:  # Its text is cut between words.
        options = replace(options, word_timestamps=True)
    found = recognizer.decode(encoded, languages, options, lm)
    owned = map(_without_context, batch, heard_chunks, found)
    return list(map(Reading, batch, owned, languages))


def _with_context(task: Task) -> Chunk:
    # Alternatives are readings of all that the model heard, and cannot be cut.
    alone = task.alone or task.options.n_best > 1
    return task.chunk.widened(0 if alone else task.recognizer.traits.context_seconds)


def _prepared(task: Task, heard: Chunk) -> Samples:
    if task.options.single_pass:
        return heard.samples
    marked = heard if heard is task.chunk else replace(heard, marks=task.chunk.marks)
    samples = level.at_speaking_level(heard.samples, marked.voice)
    return level.with_noise_floor(samples) if task.recognizer.traits.needs_noise_floor else samples


def _without_context(task: Task, heard: Chunk, segments: list[Segment]) -> list[Segment]:
    """The words that are said in the task's own chunk, timed from its start."""
    chunk = task.chunk
    if heard is chunk:
        return segments
    lead, tail = (
        chunk.start - heard.start,
        heard.start + heard.seconds - chunk.start - chunk.seconds,
    )
    span = lead if lead > 0 else -math.inf, lead + chunk.seconds if tail > 1e-6 else math.inf
    kept = (timeline.cropped(segment, *span) for segment in segments)
    return [timeline.retimed(each, lambda time: max(0, time - lead)) for each in kept if each]
