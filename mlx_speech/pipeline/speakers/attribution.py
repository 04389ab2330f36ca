"""Giving each word its speaker, and each speaker a name."""

import itertools
import logging
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.core.results import Segment, Turn, Word
from mlx_speech.core.speakers import SpeakerPlan
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.timeline import sliced
from mlx_speech.text.words import timed_words

logger = logging.getLogger(__name__)

# Costs are seconds of words outside their speaker's turns.
_CHANGE_IN_A_SENTENCE = 0.5  # No word costs more, since a model can stretch one over a pause.
_COST_A_SECOND_AWAY = 0.01  # So that a word outside all turns goes to the nearest.
_STOP_SECONDS = 0.5  # A pause this long ends a phrase, whatever the punctuation.
_SHORTEST_WORD_SECONDS = 0.1  # A model can give a word no time at all.


def by_turns(segments: Sequence[Segment], turns: Sequence[Turn]) -> list[Segment]:
    """The segments with their speakers, split where the speaker changes."""
    words = list(map(_words, segments))
    speakers = iter(likeliest_speakers([word for own in words for word in own], words, turns))
    return [
        part
        for segment, own in zip(segments, words, strict=True)
        for part in _parts(segment, own, [(0, next(speakers)) for _ in own])
    ]


def merged_channels(segments: Sequence[Segment]) -> list[Segment]:
    """In order of time. A segment is split at a pause in which another channel's begins."""
    starts = np.sort([segment.start for segment in segments])
    parts: list[Segment] = []
    for segment in segments:
        words = _words(segment)
        answered = (
            after.start - before.end >= _STOP_SECONDS
            and starts.searchsorted(after.start) > starts.searchsorted(before.start, "right")
            for before, after in itertools.pairwise(words)
        )
        phrases = itertools.accumulate(map(int, answered), initial=0)
        parts += _parts(segment, words, [(n, segment.speaker or "") for n in phrases][: len(words)])
    return sorted(parts, key=lambda segment: segment.start)


def names(
    speakers: Iterable[str | None], plan: SpeakerPlan, recording: str
) -> dict[str | None, str]:
    """What each label is to be called, given the labels in order of time."""
    known = {each.name for each in plan.known}
    everyone = dict.fromkeys(speakers)
    labels = [label for label in everyone if label not in known]
    count, found = len(labels), f"{len(everyone)} speaker{'s' * (len(everyone) != 1)}"
    if labels and plan.names and len(plan.names) != count:
        advice = "" if plan.by_channel else " If that is wrong, give their number."
        logger.warning("%s has %s, not the %d named.%s", recording, found, len(plan.names), advice)
    elif 0 < len(everyone) < plan.fewest:
        logger.warning("%s has enough speech for %s only, not %d.", recording, found, plan.fewest)
    defaults = labels if plan.by_channel else [f"SPEAKER_{n:02}" for n in range(count)]
    spare = (str(name) + "_" * (name in plan.names) for name in defaults[len(plan.names) :])
    return dict(zip([*known, *labels], [*known, *plan.names, *spare], strict=False))


def with_speakers(
    segments: Sequence[Segment], turns: Sequence[Turn], plan: SpeakerPlan, recording: str
) -> list[Segment]:
    segments = merged_channels(segments) if plan.by_channel else by_turns(segments, turns)
    called = names((segment.speaker for segment in segments), plan, recording)
    return [
        replace(
            segment,
            id=index,
            speaker=called[segment.speaker],
            words=tuple(replace(word, speaker=called[segment.speaker]) for word in segment.words),
        )
        for index, segment in enumerate(segments)
    ]


def _words(segment: Segment) -> list[Word]:
    return list(segment.words) or timed_words([segment])


def _parts(segment: Segment, words: list[Word], keys: list[tuple[int, str]]) -> Iterator[Segment]:
    """A part for each run of words with equal (phrase, speaker)."""
    if segment.cue:  # Someone has laid it out, so it stays whole.
        speakers: list[str | None] = [speaker for _, speaker in keys]
        yield replace(segment, speaker=statistics.mode(speakers or [None]))
        return
    first = 0
    for (_, speaker), run in itertools.groupby(keys):
        stop = first + len(list(run))
        part = sliced(replace(segment, words=tuple(words)), first, stop)
        yield replace(
            part,
            speaker=speaker,
            words=part.words if segment.words else (),
            paragraph=None if first else segment.paragraph,
            corrections=tuple(pair for pair in segment.corrections if pair[1] in part.text),
        )
        first = stop


def likeliest_speakers(
    words: list[Word], by_segment: list[list[Word]], turns: Sequence[Turn]
) -> list[str]:
    """The cheapest path through the speakers. Word times are rough, so changes prefer stops."""
    speakers = sorted({turn.speaker for turn in turns})
    if len(speakers) < 2 or not words:
        return (speakers or ["SPEAKER_0"]) * len(words)
    spans = np.array([(word.start, word.end) for word in words]).T
    misfits = np.stack(
        [_misfit(spans, [turn for turn in turns if turn.speaker == each]) for each in speakers], 1
    )
    changes = [
        _CHANGE_IN_A_SENTENCE if index and not _stops(own[index - 1], word) else 0
        for own in by_segment
        for index, word in enumerate(own)
    ]
    costs, origins = np.zeros(len(speakers)), []
    for misfit, change in zip(misfits, changes, strict=True):
        changed = costs.min() + change
        origins.append(np.where(costs <= changed, np.arange(len(speakers)), costs.argmin()))
        costs = np.minimum(costs, changed) + misfit
    path = [int(costs.argmin())]
    for origin in reversed(origins[1:]):
        path.append(origin[path[-1]])
    return [speakers[index] for index in reversed(path)]


def _misfit(spans: np.ndarray, turns: Sequence[Turn]) -> np.ndarray:
    """(2, words) starts and ends to (words,): the cost of giving each to these turns' speaker."""
    edges = np.array([(turn.start, turn.end) for turn in turns])
    talked = np.repeat(np.cumsum([0, *np.diff(edges)[:, 0]]), 2)[1:-1]
    start, end = spans[0], np.maximum(spans[1], spans[0] + _SHORTEST_WORD_SECONDS)
    inside = np.interp(end, edges.ravel(), talked) - np.interp(start, edges.ravel(), talked)
    outside = (1 - inside / (end - start)) * np.minimum(end - start, _CHANGE_IN_A_SENTENCE)

    following = edges[:, 0].searchsorted(start)
    ahead = np.append(edges[:, 0], np.inf)[following] - end
    behind = start - np.append(-np.inf, edges[:, 1])[following]
    return outside + _COST_A_SECOND_AWAY * np.minimum(ahead, behind).clip(0)


def _stops(before: Word, after: Word) -> bool:
    return ends_sentence(before.word) or after.start - before.end >= _STOP_SECONDS
