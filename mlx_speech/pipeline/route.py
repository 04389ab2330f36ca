"""The route stage: which model hears each chunk, and what is known of its language."""

from collections.abc import Iterator, Mapping, Sequence

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.errors import MlxSpeechError, OptionError
from mlx_speech.pipeline.cut import fitted
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.work import AnyRecognizer, Batch, Recording, Task
from mlx_speech.text.scripts import script_of

_ONE_SCRIPT = 0.9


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
    if recording.recognizer is None:
        recording.recognizer, recording.vote, _ = recording.router.route(chunks, recording.options)
    known = recording.vote.language
    routes = recording.router.reroute(chunks, recording.recognizer, recording.options, known)
    for chunk, (own, heard) in zip(chunks, routes, strict=True):
        vote = recording.vote if own is recording.recognizer else LanguageVote()
        yield from tasks_for(recording, chunk, own, vote, heard)


def tasks_for(
    recording: Recording,
    chunk: Chunk,
    recognizer: AnyRecognizer,
    vote: LanguageVote,
    heard: Mapping[str, float],
) -> list[Task]:
    """`heard` is what the router made of the chunk's language, for a model that cannot tell."""
    traits, label = recognizer.traits, None
    if recording.options.single_pass and chunk.seconds > traits.window_seconds:
        raise too_long_for_one_pass(recording.name, traits.window_seconds)
    if not (vote.settled or traits.detects_language):
        label = vote.cast({code: p for code, p in heard.items() if code in traits.languages}, chunk)
        # Held to a script, the model would garble a passage in another.
        alike = sum(p for code, p in heard.items() if script_of(code) == script_of(label))
        vote = LanguageVote(
            label if alike > _ONE_SCRIPT * sum(heard.values()) else None, settled=True
        )
    parts = fitted(chunk, traits, recording.options)
    return [Task(recording, part, recognizer, vote, label) for part in parts]


def too_long_for_one_pass(name: str, seconds: float) -> OptionError:
    return OptionError(
        f"{name} is longer than the model's {seconds:g} s window. "
        "Leave out single_pass, or cut the clip."
    )
