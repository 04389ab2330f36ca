"""Was this segment said?

Neither witness is enough alone. The detector takes a baby, a dog or a chainsaw for a voice, and
misses distant speech. A recogniser writes "Yeah." or "Thank you." over anything, but seldom with
confidence. Times here count from the chunk's start.
"""

import itertools
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import replace

from mlx_speech.audio.activity import FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import compression_ratio, is_repetitive
from mlx_speech.pipeline.scores import Features, log_odds, score, sureness
from mlx_speech.pipeline.work import Reading
from mlx_speech.text.fillers import is_only_grunts
from mlx_speech.text.sentences import sentences
from mlx_speech.text.words import spelling

TIMING_SLACK = 0.3  # Seconds by which a model's times are often off.
# UTF-8 bytes of text a second: read English, and well over the 45 that Hindi reaches.
_USUAL_RATE, _FASTEST_RATE = 15, 70
_REPEATS = re.compile(r"(.{1,100}?)\1{3,}", re.DOTALL)


def needs_no_witness(reading: Reading) -> bool:
    """Whether the model's own evidence is enough for every segment."""
    own = reading.task.recognizer.traits.weights
    return all(score("plainly_said", each, own) > 0 for each in evidence(reading))


def believed(reading: Reading) -> Reading:
    """Without the segments that were not said."""
    chunk, own = reading.task.chunk, reading.task.recognizer.traits.weights
    kept = [
        _without_repeats(segment, sound)
        for segment, features in zip(reading.segments, evidence(reading), strict=True)
        if (sound := sound_seconds(segment, chunk))
        and (score("said", features, own) > 0 or score("plainly_said", features, own) > 0)
    ]
    return replace(reading, segments=kept)


def evidence(reading: Reading) -> list[Features]:
    """For each segment. The first three need the detector."""
    chunk, segments, found = reading.task.chunk, reading.segments, list[Features]()
    repeats, prompt = _repeats(reading.text), reading.task.options.prompt
    sure = list(map(sureness, _probabilities(segments)))
    ends = [0, *(segment.end for segment in segments)]
    starts = [*(segment.start for segment in segments[1:]), chunk.seconds]
    for segment, confidence, earliest, latest in zip(segments, sure, ends, starts, strict=False):
        # The slack stops at its neighbours, or a stray word would borrow their voice.
        span = chunk.frames(
            min(segment.start, max(earliest, segment.start - TIMING_SLACK)),
            max(segment.end, min(latest, segment.end + TIMING_SLACK)),
        )
        others = int(chunk.clear_voice.sum() - chunk.clear_voice[span].sum())
        size = len(segment.text.encode())
        voiced = 1 + float(chunk.speech[span] @ chunk.activity.sound[span])
        features = {
            "voice": log_odds(float(chunk.speech[span].max(initial=0))),
            "company": math.log1p(others / FRAMES_PER_SECOND),
            # A drone that passes for a voice gets far less text than speech of its length.
            "unread": max(0, math.log(voiced / FRAMES_PER_SECOND * _USUAL_RATE / max(1, size))),
            "confidence": confidence,
            "surest": max(sure),
            "silence": log_odds(segment.no_speech_prob),
            # Whisper finds silence the likelier, the more of its window is padding.
            "seconds": math.log(chunk.seconds),
            "length": math.log1p(size),
            "grunts": float(is_only_grunts(segment.text)),
            # A model is sure of whatever it copies, from itself or from its prompt.
            "repeats": math.log(repeats),
            "echo": float(_is_from(prompt, segment.text)),
        }
        found.append(features)
    return found


def sound_seconds(segment: Segment, chunk: Chunk) -> float:
    """0 for a segment that has no letters, or no sound to have been said in."""
    span = chunk.frames(segment.start - TIMING_SLACK, segment.end + TIMING_SLACK)
    frames = int(chunk.activity.sound[span].sum()) * any(map(str.isalnum, segment.text))
    return frames / FRAMES_PER_SECOND


def _probabilities(segments: Sequence[Segment]) -> list[float]:
    """A model is sure of what it copies, so where it says all twice, only the first times count."""
    own = [math.exp(min(0, segment.avg_logprob)) for segment in segments]
    words = [word for segment in segments for word in segment.words]
    firsts = {spelling(word.word): word.probability for word in reversed(words)}
    if not words or len(words) < 2 * len(firsts):
        return own
    return [min(each, statistics.fmean(firsts.values())) for each in own]


def _repeats(text: str) -> float:
    """About how many times the text says the same."""
    said = list(filter(None, sentences(text)))
    return max(1, compression_ratio(text), len(said) / max(1, len(set(said))))


def _is_from(prompt: str | None, text: str) -> bool:
    """Whether most of the text's words are the prompt's."""
    known, words = (re.findall(r"\w+", each.casefold()) for each in (prompt or "", text))
    return 2 * sum(map(set(known).__contains__, words)) > len(words)


def _without_repeats(segment: Segment, seconds: float) -> Segment:
    """Say a repeated phrase once, if there was no time to say it so often."""
    if len(segment.text.encode()) <= _FASTEST_RATE * seconds or not is_repetitive(segment.text):
        return segment
    extra = [range(match.end(1), match.end()) for match in _REPEATS.finditer(segment.text)]
    ends = itertools.accumulate(len(word.word) for word in segment.words)
    pairs = zip(segment.words, ends, strict=True)
    words = tuple(word for word, end in pairs if not any(end - 1 in span for span in extra))
    text = "".join(word.word for word in words) or _REPEATS.sub(r"\1", segment.text)
    return replace(segment, text=text, words=words, tokens=(), timed_tokens=())
