"""Holding a reading to the caller's grammar. Speech that is not in it stays as it was heard."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.models.protocols import Heard, Scoring
from mlx_speech.pipeline.work import Fitted, Reading, Task
from mlx_speech.text.grammar import Automaton
from mlx_speech.text.matching import (
    LETTERS_OF_A_SPELLING,
    Guide,
    as_in_grammar,
    automaton_for,
    letters,
)
from mlx_speech.text.scripts import starts_unspaced
from mlx_speech.text.words import with_edits

_BACKGROUND_DB = 6
_PAUSE_SECONDS = 1.0  # Between two utterances of a long recording.


def cut_into_utterances(tasks: Sequence[Task]) -> list[Task]:
    """A grammar is of one utterance, and a long recording's chunk may hold several."""
    found = []
    for task in tasks:
        chunk = task.chunk
        if not (task.options.grammar and chunk.of_a_long_recording):
            found.append(task)
            continue
        pauses = (run for run in runs(~chunk.voice) if run[0] and run[1] < len(chunk.voice))
        cuts = [
            (a + b) // 2 * FRAME for a, b in pauses if b - a >= _PAUSE_SECONDS * FRAMES_PER_SECOND
        ]
        alone = replace(chunk, surroundings=None, of_a_long_recording=False)
        found += (replace(task, chunk=part) for part in alone.split(cuts))
    return found


def fit(reading: Reading, heard: Heard) -> Reading:
    """With the grammar's text beside the free one, which is what the guard judges."""
    model, free = reading.task.recognizer, reading.text.strip()
    assert isinstance(model, Scoring)
    if not (segment := _matched(reading, free)):
        path = model.scorer.within(heard, Guide(_automaton(reading), free))
        if not (
            path and (segment := _matched(reading, model.scorer.tokenizer.decode(path.tokens)))
        ):
            return reading
        mean = statistics.fmean(path.logprobs)
        segment = replace(
            segment, tokens=path.tokens, token_logprobs=path.logprobs, avg_logprob=mean
        )
    return replace(reading, fitted=Fitted(segment, letters(free)))


def hold_to_grammar(readings: Sequence[Reading]) -> list[Reading]:
    return [replace(r, segments=_held(r)) if r.task.options.grammar else r for r in readings]


def _held(reading: Reading) -> list[Segment]:
    chunk, fitted, segments = reading.task.chunk, reading.fitted, reading.segments
    if not segments:  # A model can write nothing for one short word.
        missed = chunk.marks and chunk.clear_voice.any()
        return [fitted.segment] if fitted and not fitted.letters and missed else []
    # The guard's second reading may have found more speech.
    near = [s for s in segments if not (fitted and _is_background(s, fitted.segment, chunk))]
    whole = fitted and sum(letters(s.text) for s in near) <= fitted.letters + LETTERS_OF_A_SPELLING
    if found := fitted.segment if fitted and whole else _matched(reading, reading.text):
        return [replace(found, language=segments[0].language)]
    return [replace(each, in_grammar=False) for each in segments]


def _is_background(segment: Segment, utterance: Segment, chunk: Chunk) -> bool:
    """Whether it is a fainter voice, before or after the utterance."""
    if utterance.start <= (segment.start + segment.end) / 2 <= utterance.end:
        return False
    levels = [chunk.activity.level[chunk.frames(s.start, s.end)] for s in (segment, utterance)]
    own, main = (np.quantile(each, 0.8) if len(each) else 0 for each in levels)
    return bool(own < main - _BACKGROUND_DB)


def _matched(reading: Reading, text: str) -> Segment | None:
    """The whole reading as one segment, with the grammar's spelling of this text."""
    if not (spelled := text and as_in_grammar(text, _automaton(reading))):
        return None
    empty = Segment(start=0.0, end=reading.task.chunk.seconds, text="", language=reading.language)
    segments = reading.segments or [empty]
    whole = replace(
        segments[0],
        end=segments[-1].end,
        text=" " * (not starts_unspaced(spelled)) + spelled,
        words=tuple(word for each in segments for word in each.words),
        tokens=tuple(token for each in segments for token in each.tokens),
        token_logprobs=tuple(logprob for each in segments for logprob in each.token_logprobs),
        timed_tokens=(),
        in_grammar=True,
    )
    return with_edits(whole)


def _automaton(reading: Reading) -> Automaton:
    return automaton_for(reading.task.options.grammar, reading.language or "en")
