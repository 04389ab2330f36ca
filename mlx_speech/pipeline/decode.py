"""The decode stage: tasks in, timed text out, batched across chunks and recordings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlx_speech.audio.chunks import at_speaking_level
from mlx_speech.backend.device import default_batch_size
from mlx_speech.pipeline.work import Reading, Task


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
    clips = [task.chunk.samples for task in batch]
    encoded = recognizer.encode(
        clips if options.single_pass else list(map(at_speaking_level, clips))
    )
    heard: list[dict[str, float]] = [{}] * len(batch)
    if not all(task.vote.settled for task in batch):
        heard = recognizer.detect_language(encoded)
    languages = [task.vote.cast(each, task.chunk) for task, each in zip(batch, heard, strict=True)]
    return list(map(Reading, batch, recognizer.decode(encoded, languages, options, lm), languages))
