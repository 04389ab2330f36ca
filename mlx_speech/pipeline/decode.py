"""The decode stage: tasks in, timed text out, batched across chunks and recordings."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mlx_speech.audio import Samples
from mlx_speech.audio.level import audible
from mlx_speech.backend.device import default_batch_size
from mlx_speech.core.results import Segment
from mlx_speech.models.protocols import (
    CutOff,
    Excerpt,
    Framer,
    Heard,
    Joiner,
    LanguageLocator,
    QuickEncoder,
    Scoring,
    language_detector,
)
from mlx_speech.pipeline.fitting import fit
from mlx_speech.pipeline.language import Tally, Vote, changes, has_enough_voice, sentence_edges
from mlx_speech.pipeline.naming import Naming
from mlx_speech.pipeline.work import Reading, Recording, Task
from mlx_speech.text import timeline

Frame = Callable[[Task], list[Excerpt]]
Names = dict[Recording, list[str]]


def as_given(task: Task) -> list[Excerpt]:
    return [Excerpt(task.chunk.samples)]


def prepared(task: Task) -> list[Excerpt]:
    if isinstance(task.recognizer, Framer):
        return task.recognizer.excerpts(task.chunk, task.options)
    return [Excerpt(audible(task.chunk.samples, task.chunk.activity.sound))]


def decode(tasks: Sequence[Task], frame: Frame = prepared) -> list[Reading]:
    """A reading of each task, in order. Tasks with one model and equal options share batches."""
    alike: dict[object, list[Task]] = defaultdict(list)
    for task in tasks:
        alike[task.recognizer, task.options, task.recording.lm, task.exact].append(task)
    tallies = {task.recording: task.tally for task in tasks}
    names: Names = {task.recording: list(task.recording.names) for task in tasks}
    readings: dict[Task, Reading] = {}
    for group in alike.values():
        bytes_per_chunk = group[0].recognizer.traits.bytes_per_chunk
        size = group[0].options.batch_size or default_batch_size(bytes_per_chunk)
        for first in range(0, len(group), size):
            found = _read(group[first:][:size], frame, tallies, names)
            readings |= {each.task: each for each in found}
    return [readings[task] for task in tasks]


def exactly_where_unsure(readings: Sequence[Reading]) -> list[Reading]:
    """A short recording that the model could only guess at gets the bare model's guess."""
    tasks = {
        each.task: replace(each.task, exact=True)
        for each in readings
        if isinstance(model := each.task.recognizer, QuickEncoder)
        and not (each.task.chunk.of_a_long_recording or each.fitted)
        and model.deserves_exactness(each.segments)
    }
    exact = dict(zip(tasks, decode(list(tasks.values())), strict=True))
    return [exact.get(each.task, each) for each in readings]


def _read(
    batch: list[Task], frame: Frame, tallies: dict[Recording, Tally], names: Names
) -> list[Reading]:
    """Each chunk's vote is added to `tallies`, for the chunks after it."""
    recognizer, options, lm = batch[0].recognizer, batch[0].options, batch[0].recording.lm
    rows, encoded = _encoded(batch, frame)
    heard: dict[Task, Mapping[str, float]] = {}
    if (detector := language_detector(recognizer)) and not all(task.language for task in batch):
        detected = zip(rows, detector.detect_language(encoded), strict=True)
        heard = {task: options.among_languages(p) for (task, _), p in detected if not task.language}
    votes = {task: Vote.of(recognizer.traits.name, task.chunk, heard.get(task)) for task in batch}
    languages = {task: task.language for task in batch}
    for task in heard:
        tallies[task.recording] = tally = tallies[task.recording].plus([votes[task]])
        credible = task.again or has_enough_voice(task.chunk)
        languages[task] = tally.language_for(votes[task], credible=credible)
    changed = _changes(encoded, batch, languages) if heard else {}

    found = recognizer.decode(encoded, [languages[task] for task, _ in rows], options, lm)
    segments: dict[Task, list[Segment]] = defaultdict(list)
    for row, ((task, excerpt), own) in enumerate(zip(rows, found, strict=True)):
        own = _with_names(own, task, Heard(encoded, row, languages[task], options), names)
        segments[task] += _in_its_chunk(own, excerpt)
    cut = {task for (task, _), own in zip(rows, found, strict=True) if isinstance(own, CutOff)}
    readings = [
        Reading(
            task,
            segments[task],
            languages[task],
            votes[task],
            task not in cut,
            changed.get(task, ()),
        )
        for task in batch
    ]
    if not options.grammar or options.again:
        return readings
    row_of = {task: row for row, (task, _) in enumerate(rows)}
    return [fit(r, Heard(encoded, row_of[r.task], r.language, options)) for r in readings]


def _with_names(segments: list[Segment], task: Task, heard: Heard, names: Names) -> list[Segment]:
    """The clip's names are added to `names`, for the chunks after it."""
    model, options, long = task.recognizer, heard.options, task.chunk.of_a_long_recording
    if not (segments and (options.hotwords.wanted or long)) or options.stands_as_searched:
        return segments
    if not isinstance(model, Scoring):
        return segments
    naming = Naming(model.scorer, heard, segments)
    if options.hotwords.wanted:
        naming.take_hotwords(options.hotwords)
    if long and not (options.grammar or options.logits_processors or options.sampler):
        names[task.recording] = naming.take_names(names[task.recording], options.hotwords)
    return naming.segments


def begin(task: Task) -> None:
    """Start the task's encoder pass, which a later `decode` takes up."""
    if isinstance(task.recognizer, Joiner):
        task.recording.begun[_key(task)] = _encoded([task], prepared)


def _key(task: Task) -> object:
    return task.recognizer, task.chunk.channel, task.chunk.offset, task.chunk.stop


def _encoded(batch: list[Task], frame: Frame) -> tuple[list[tuple[Task, Excerpt]], object]:
    recognizer = batch[0].recognizer
    begun = [task.recording.begun.pop(_key(task), None) for task in batch]
    if not (any(begun) and isinstance(recognizer, Joiner)):
        rows = [(task, excerpt) for task in batch for excerpt in frame(task)]
        return rows, _encoder(batch[0])([excerpt.samples for _, excerpt in rows])
    parts = [own or _encoded([task], frame) for task, own in zip(batch, begun, strict=True)]
    rows = [(t, excerpt) for t, (own, _) in zip(batch, parts, strict=True) for _, excerpt in own]
    return rows, recognizer.join([encoded for _, encoded in parts])


def _encoder(task: Task) -> Callable[[Sequence[Samples]], object]:
    model, exact = task.recognizer, task.exact or task.options.single_pass
    return model.encode_quickly if isinstance(model, QuickEncoder) and not exact else model.encode


def _changes(
    encoded: object, batch: list[Task], languages: Mapping[Task, str | None]
) -> dict[Task, tuple[float, ...]]:
    recognizer, options = batch[0].recognizer, batch[0].options
    if not isinstance(recognizer, LanguageLocator) or options.again or options.single_pass:
        return {}
    edges = [sentence_edges(task.chunk) for task in batch]
    if not any(own[2:] for own in edges):
        return {}
    return {
        task: changes(languages[task], own, list(map(options.among_languages, heard)))
        for task, own, heard in zip(
            batch, edges, recognizer.languages_between(encoded, edges), strict=True
        )
    }


def _in_its_chunk(segments: list[Segment], excerpt: Excerpt) -> list[Segment]:
    kept = (timeline.cropped(each, *excerpt.own) if excerpt.own else each for each in segments)
    return [timeline.shifted(each, excerpt.start) for each in kept if each]
