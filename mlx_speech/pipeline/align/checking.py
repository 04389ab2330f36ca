"""Where a script and the transcription differ, the audio decides."""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import audible
from mlx_speech.audio.reader import AudioReader, first_sample
from mlx_speech.backend import owner
from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import Segment, Word
from mlx_speech.models.protocols import Heard, QuickEncoder, Scorer, Scoring, WordTimer
from mlx_speech.pipeline.language import Tally
from mlx_speech.pipeline.work import Recording, Window
from mlx_speech.text.timeline import shifted
from mlx_speech.text.words import spelling, timed_words

_CONTEXT_WORDS, _MOST_WORDS = 3, 20
_EDGE_SECONDS, _LONGEST_SECONDS = 0.3, 28.0
# In nats behind what was heard.
_WRONG, _MISSED = 5.0, 2.0
# A rare name that was really said is far behind too, but the model is unsure of what it wrote.
_SURE, _ONLY_RESPELLED = 0.6, 0.85

Found = dict[int, Word]
"""The timed words of a script, by their index."""


class _Doubt(NamedTuple):
    """Words of the script, by index, between some that were heard as they are written."""

    before: list[int]
    own: list[int]
    after: list[int]
    heard: list[str]
    """What was heard in their place."""
    start: float
    end: float


@dataclass(frozen=True)
class Checker:
    reader: AudioReader
    recording: Recording
    seconds: float

    def __call__(
        self, texts: list[str], found: Found, agreed: Set[int], heard: list[Word]
    ) -> Found:
        """agreed: the words that were heard as they are written."""
        doubts, found = list(self._doubts(texts, found, agreed, heard)), dict(found)
        if not doubts:
            return found
        offset = first_sample(spans := self.recording.options.spans)
        excerpts = _excerpts(self.reader.again(spans), offset, doubts)
        for doubt, samples in zip(doubts, excerpts, strict=True):
            found |= owner.run(self._judged, doubt, samples, texts, found)
        return found

    def _doubts(
        self, texts: list[str], found: Found, agreed: Set[int], heard: list[Word]
    ) -> Iterator[_Doubt]:
        spoken = [index for index, text in enumerate(texts) if spelling(text)]
        runs = [list(run) for _, run in itertools.groupby(spoken, agreed.__contains__)]
        middles = [(word.start + word.end) / 2 for word in heard]
        for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
            if run[0] in agreed or len(run) > _MOST_WORDS:
                continue
            before, after = before[-_CONTEXT_WORDS:], after[:_CONTEXT_WORDS]
            first = bisect.bisect_left(middles, found[before[0]].start) if before else 0
            stop = bisect.bisect_right(middles, found[after[-1]].end) if after else len(heard)
            start = found[before[0]].start - _EDGE_SECONDS if before else heard[0].start - len(run)
            end = found[after[-1]].end + _EDGE_SECONDS if after else heard[-1].end + len(run)
            # Nothing of the words beyond the stretch.
            start = max(
                first_sample(self.recording.options.spans) / SAMPLE_RATE,
                start,
                heard[first - 1].end if first else 0,
            )
            end = min(self.seconds, end, heard[stop].start if stop < len(heard) else math.inf)
            if _EDGE_SECONDS < end - start < _LONGEST_SECONDS:
                inner = [word.word for word in heard[first + len(before) : stop - len(after)]]
                yield _Doubt(before, run, after, inner, start, end)

    def _judged(self, doubt: _Doubt, samples: Samples, texts: list[str], found: Found) -> Found:
        chunk = Chunk(0, samples)
        (task,) = self.recording.router.choose([Window(self.recording, chunk, Tally())])
        model = task.recognizer
        if not isinstance(model, Scoring) or not 0 < chunk.seconds <= model.traits.window_seconds:
            return {}
        before, own, after = ([texts[i] for i in each] for each in doubt[:3])
        ours, theirs = [*before, *own, *after], [*before, *doubt.heard, *after]
        samples, inner = (
            audible(samples, chunk.activity.sound),
            slice(len(before), -len(after) or None),
        )
        encode = model.encode_quickly if isinstance(model, QuickEncoder) else model.encode
        try:
            spelled = [model.scorer.spell(_as_text(each, ours)) for each in (ours, theirs)]
            scores = model.scorer.score(
                Heard(encode([samples]), 0, task.language, task.options), spelled
            )
        except OptionError:  # The model cannot write it.
            return {}
        sure, rival = (
            _by_word(*each, model.scorer)[inner]
            for each in zip((ours, theirs), spelled, scores, strict=True)
        )
        behind = sum(scores[1]) - sum(scores[0])
        likeness = Indel.normalized_similarity(*(spelling("".join(w)) for w in (own, doubt.heard)))
        wrong = behind > _WRONG and min(rival, default=0) > _SURE and likeness < _ONLY_RESPELLED
        timer = model if isinstance(model, WordTimer) else self.recording.timer
        if behind < _MISSED and timer and not found.keys() >= set(doubt.own):
            whole = Segment(start=0, end=chunk.seconds, text=" " + _as_text(ours, ours))
            timed = [
                shifted(s, doubt.start) for s in timer.time_words(samples, [whole], task.language)
            ]
            if len(words := [w for w in timed_words(timed) if spelling(w.word)]) == len(ours):
                found = {
                    i: Word(texts[i], round(w.start, 3), round(w.end, 3), 0)
                    for i, w in zip(doubt.own, words[inner], strict=True)
                }
        return {
            i: replace(found[i], probability=p, heard=not wrong or p > _SURE)
            for i, p in zip(doubt.own, sure, strict=True)
            if i in found
        }


def _as_text(words: Sequence[str], script: Sequence[str]) -> str:
    text = " ".join("".join(words).split())
    return text.lower() if "".join(script).isupper() else text


def _by_word(
    texts: Sequence[str], tokens: Sequence[int], logprobs: Sequence[float], scorer: Scorer
) -> list[float]:
    """Each word's probability: the geometric mean over the tokens that have its letters."""
    edges = [len(spelling(scorer.tokenizer.decode(tokens[:n]))) for n in range(len(tokens) + 1)]
    ends = itertools.accumulate(len(spelling(text)) for text in texts)
    found = []
    for first, stop in itertools.pairwise([0, *ends]):
        spans = zip(logprobs, itertools.pairwise(edges), strict=True)
        own = [logprob for logprob, (a, b) in spans if max(a, first) < min(b, stop)]
        found.append(math.exp(statistics.fmean(own)) if own else 0.0)
    return found


def _excerpts(
    blocks: Iterable[Samples], offset: int, doubts: Sequence[_Doubt]
) -> Iterator[Samples]:
    """The recording is read once more, and only as far as the last doubt."""
    source, held = iter(blocks), np.zeros(0, np.float32)
    for doubt in doubts:
        first, stop = (round(each * SAMPLE_RATE) for each in (doubt.start, doubt.end))
        while offset + len(held) < stop and (block := next(source, None)) is not None:
            dropped = min(len(held), max(0, first - offset))
            held, offset = np.concatenate([held[dropped:], block]), offset + dropped
        yield held[max(0, first - offset) : max(0, stop - offset)]
