"""Which of a reading's segments were really said.

Neither witness is enough alone. The detector takes a baby, a dog or a chainsaw for a voice, and
misses distant speech. A recogniser writes "Yeah." or "Thank you." over anything, but seldom with
confidence. Times here count from the chunk's start.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import is_repetitive
from mlx_speech.text.sentences import sentences

TIMING_SLACK = 0.3
# Rates are UTF-8 bytes of text a second, which vary less between scripts than words or letters.
# Read English is about 15, and Russian or Hindi up to 45.
_USUAL_RATE, BRISK_RATE, _FASTEST_RATE = 15, 25, 70
_SHORTEST_WORD_SECONDS = 0.2
_TWO_WORDS_BYTES, _PHRASE_BYTES = 12, 20
_UNLIKELY_SILENCE, _LIKELY_SILENCE = 0.3, 0.4
# The detector's probability of speech.
_FAINT, _LIKELY, _CLEAR, _CERTAIN = 0.25, 0.5, 0.8, 0.95
_FAIRLY_SURE = 0.75
_POOR_LOGPROB = -1.0  # Where Whisper itself calls a reading failed.
_REPEATS = re.compile(r"(.{1,100}?)\1{3,}", re.DOTALL)


def text_size(segments: Sequence[Segment]) -> int:
    return sum(len(segment.text.encode()) for segment in segments)


def confidence(segment: Segment) -> float:
    return math.exp(segment.avg_logprob) * (1 - segment.no_speech_prob)


@dataclass(frozen=True)
class _Evidence:
    voice: float
    """The probability of speech, over as much of the segment as its text takes to say."""
    sureness: float
    """The model's confidence, where 1 is what it usually passes on real speech."""
    logprob: float
    is_phrase: bool
    is_copy: bool
    """A model is sure of whatever it copies, from its prompt or from itself."""
    silence: float
    """The model's own probability that the chunk holds no speech."""

    @property
    def convinces(self) -> bool:
        """Whether the segment stands with no other speech beside it."""
        if self._is_a_guess:
            return False
        clearly_spoken = self.voice >= _CLEAR and self.silence < _LIKELY_SILENCE
        if self.is_copy:
            return clearly_spoken
        if self.is_phrase:
            return clearly_spoken or self._both_hear_speech or self.sureness >= 1
        if self.voice >= _CERTAIN:
            return self.sureness >= _FAIRLY_SURE or self._both_hear_speech
        return self.voice >= _LIKELY and self.sureness >= 1

    @property
    def is_plausible(self) -> bool:
        """Whether it stands where someone is plainly speaking."""
        if self._is_a_guess:
            return False
        if self._both_hear_speech or (self.is_phrase and self.voice >= _CLEAR):
            return True
        if self.voice >= _LIKELY:
            return self.sureness >= _FAIRLY_SURE
        return self.voice >= _FAINT and self.sureness >= 1 and not self.is_copy

    @property
    def _is_a_guess(self) -> bool:
        return self.logprob < _POOR_LOGPROB and self.voice < _CERTAIN

    @property
    def _both_hear_speech(self) -> bool:
        # A model that cannot tell silence says 0.
        return self.voice >= _LIKELY and 0 < self.silence < _UNLIKELY_SILENCE


def believable(
    segments: list[Segment],
    chunk: Chunk,
    sure: float,
    prompt: str | None,
    *,
    amid_speech: bool = False,
) -> list[Segment]:
    """The segments that convince, and those beside them that are plausible.

    sure: the confidence that the model usually passes on real speech.
    """
    heard = [each for each in segments if _has_sound_and_letters(each, chunk)]
    if len(heard) > 1 and _is_an_afterthought(heard[-1], chunk):
        heard.pop()
    loops = _loops("".join(segment.text for segment in segments))
    evidence = [_weigh(each, chunk, sure, loops or _is_from(prompt, each.text)) for each in heard]
    amid_speech |= any(each.convinces for each in evidence)
    return [
        _without_repeats(segment, _sound_seconds(segment, chunk))
        for segment, each in zip(heard, evidence, strict=True)
        if each.convinces or (amid_speech and each.is_plausible)
    ]


def _span(segment: Segment, chunk: Chunk) -> slice:
    return chunk.frames(segment.start - TIMING_SLACK, segment.end + TIMING_SLACK)


def _sound_seconds(segment: Segment, chunk: Chunk) -> float:
    return int(chunk.activity.sound[_span(segment, chunk)].sum()) / FRAMES_PER_SECOND


def _has_sound_and_letters(segment: Segment, chunk: Chunk) -> bool:
    return _sound_seconds(segment, chunk) > 0 and any(map(str.isalnum, segment.text))


def _is_an_afterthought(last: Segment, chunk: Chunk) -> bool:
    """A word or two over the applause or noise after speech.

    Without timed tokens it has only its chunk's confidence, so it needs a clear voice of its own.
    """
    if last.timed_tokens or text_size([last]) > _TWO_WORDS_BYTES:
        return False
    speech = chunk.speech[chunk.frames(last.start, last.end + TIMING_SLACK)]
    return _voice(last, speech, BRISK_RATE) < _CLEAR


def _voice(segment: Segment, speech: np.ndarray, rate: float = _USUAL_RATE) -> float:
    """The mean of the likeliest frames, as many as the text takes to say."""
    seconds = min(text_size([segment]) / rate, segment.end - segment.start)
    count = round(max(_SHORTEST_WORD_SECONDS, seconds) * FRAMES_PER_SECOND)
    return float(np.sort(speech)[-count:].mean()) if len(speech) else 0.0


def _weigh(segment: Segment, chunk: Chunk, sure: float, is_copy: bool) -> _Evidence:
    return _Evidence(
        voice=_voice(segment, chunk.speech[_span(segment, chunk)]),
        sureness=confidence(segment) / sure,
        is_copy=is_copy,
        logprob=segment.avg_logprob,
        is_phrase=text_size([segment]) >= _PHRASE_BYTES,
        silence=segment.no_speech_prob,
    )


def _loops(text: str) -> bool:
    said = Counter(filter(None, sentences(text)))
    return is_repetitive(text) or said.total() >= 2 * len(said) > 0


def _is_from(prompt: str | None, text: str) -> bool:
    """Whether most of the text's words are the prompt's."""
    known, words = (re.findall(r"\w+", each.casefold()) for each in (prompt or "", text))
    return 2 * sum(map(set(known).__contains__, words)) > len(words)


def _without_repeats(segment: Segment, sound_seconds: float) -> Segment:
    """Say a repeated phrase once, if there was no time to say it so often."""
    if text_size([segment]) <= _FASTEST_RATE * sound_seconds or not is_repetitive(segment.text):
        return segment
    extra = [range(match.end(1), match.end()) for match in _REPEATS.finditer(segment.text)]
    ends = itertools.accumulate(len(word.word) for word in segment.words)
    pairs = zip(segment.words, ends, strict=True)
    words = tuple(word for word, end in pairs if not any(end - 1 in span for span in extra))
    text = "".join(word.word for word in words) or _REPEATS.sub(r"\1", segment.text)
    return replace(segment, text=text, words=words, tokens=(), timed_tokens=())
