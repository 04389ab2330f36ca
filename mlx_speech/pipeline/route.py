"""The route stage: which model hears each chunk, and what is known of its language."""

from collections.abc import Iterator, Sequence

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.errors import MlxSpeechError, OptionError
from mlx_speech.pipeline.cut import fitted
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.work import Batch, Recording, Task


def route(batch: Batch) -> list[Task]:
    """A model that cannot be had, or cannot serve, fails only the recordings that need it."""
    tasks: list[Task] = []
    for recording, chunks in batch.items():
        try:
            tasks += list(_tasks(recording, chunks)) if chunks else []
        except MlxSpeechError as error:
            recording.error = error
    return tasks


def _tasks(recording: Recording, chunks: Sequence[Chunk]) -> Iterator[Task]:
    router, options = recording.router, recording.options
    if recording.recognizer is None:
        recording.recognizer, recording.vote = router.route(chunks, options)
    for chunk in chunks:
        own = router.reroute(chunk, recording.recognizer, options)
        vote = recording.vote if own is recording.recognizer else LanguageVote()
        if options.single_pass and chunk.seconds > own.traits.window_seconds:
            raise too_long_for_one_pass(recording.name, own.traits.window_seconds)
        yield from (Task(recording, part, own, vote) for part in fitted(chunk, own.traits, options))


def too_long_for_one_pass(name: str, seconds: float) -> OptionError:
    return OptionError(
        f"{name} is longer than the model's {seconds:g} s window. "
        "Leave out single_pass, or cut the clip."
    )
