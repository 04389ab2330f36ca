"""What can be wrong with a reading. Times count from its chunk's start, and places are frames.

Neither witness is enough alone. The detector takes a baby or a chainsaw for a voice, and misses
distant speech. A recogniser writes "Thank you." over anything, but seldom with confidence.
"""

import math
import re

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import fresh_share, is_repetitive, said_once
from mlx_speech.pipeline.detect import FAINTEST_SPEECH
from mlx_speech.pipeline.work import Reading
from mlx_speech.text.fillers import is_only_grunts
from mlx_speech.text.sentences import sentences

SURE = 0.85
HOLE_SECONDS = 1.2  # So much voice with no text is lost speech.
TIMING_SLACK = 0.3  # Seconds by which a model's times are often off.
FASTEST_RATE, _SLOWEST_RATE = 70, 10  # UTF-8 bytes of text a second. Hindi reaches 45.
_LEAST_ODDS_ALONE = 4  # Of a voice, for a model whose confidence has not been measured.
_FOR_A_GRUNT = 10  # "Oh!" is how models spell a cry or an engine, so it needs these odds again.


def voiced(reading: Reading) -> list[Segment]:
    """The segments that have a voice under them. Beside one that has, even odds are enough."""
    pairs = [(each, _voice_under(each, reading.task.chunk)) for each in reading.segments]
    alone = [_stands_alone(segment, voice, reading) for segment, voice in pairs]
    return [
        each
        for (each, voice), stands in zip(pairs, alone, strict=True)
        if stands or (any(alone) and voice >= max(FAINTEST_SPEECH, 1 - _confidence(each, reading)))
    ]


def needs_no_witness(reading: Reading) -> bool:
    """Whether it is whole, and would stand if the detector gave even odds."""
    if not (reading.segments and (least := reading.task.recognizer.traits.least_odds)):
        return False
    sure = all(_odds(_confidence(each, reading)) >= least for each in reading.segments)
    return sure and not (is_only_grunts(reading.text) or holes(reading))


def loops(reading: Reading) -> bool:
    """Models also lose count of a repeated sentence, and stretch their times over the lost one."""
    said = sentences(reading.text)
    long = [each for each in said if len(each.split()) > 2 or len(set(said)) == 1]
    return not reading.ended or is_repetitive(reading.text) or len(set(long)) < len(long)


def holes(reading: Reading) -> list[tuple[int, int]]:
    """From the first voice to the last of each stretch that has too little text for it.

    Until the detector has heard the chunk, all its sound counts as voice.
    """
    chunk = reading.task.chunk
    covered, spans = np.zeros(len(chunk.speech), bool), []
    for segment in reading.segments:
        for each in segment.timed_tokens or (segment,):
            covered[chunk.frames(each.start - TIMING_SLACK, each.end + TIMING_SLACK)] = True
        if not segment.timed_tokens:  # Its timestamps can stretch over what it left out.
            own = chunk.frames(segment.start, segment.end)
            spans.append((own.start, own.stop, len(segment.text.encode()) / _SLOWEST_RATE))
    found = []
    for first, stop, written in sorted([*spans, *((*gap, 0) for gap in runs(~covered))]):
        voice = first + np.flatnonzero(chunk.clear_voice[first:stop])
        if len(voice) / FRAMES_PER_SECOND - written > HOLE_SECONDS:
            found.append((int(voice[0]), int(voice[-1]) + 1))
    return found


def _stands_alone(segment: Segment, voice: float, reading: Reading) -> bool:
    least = reading.task.recognizer.traits.least_odds
    odds = _odds(voice) * (_odds(_confidence(segment, reading)) if least else 1)
    needed = (least or _LEAST_ODDS_ALONE) * (_FOR_A_GRUNT if is_only_grunts(segment.text) else 1)
    return min(voice, math.exp(segment.avg_logprob)) >= SURE or (voice > 0 and odds >= needed)


def _voice_under(segment: Segment, chunk: Chunk) -> float:
    """The probability of speech that holds for long enough to say the text once."""
    span = chunk.frames(segment.start - TIMING_SLACK, segment.end + TIMING_SLACK)
    heard = np.sort(chunk.speech[span][chunk.activity.sound[span]])
    frames = len(said_once(segment.text).encode()) * FRAMES_PER_SECOND // FASTEST_RATE + 1
    return float(heard[-frames:][0]) if len(heard) and any(map(str.isalnum, segment.text)) else 0


def _confidence(segment: Segment, reading: Reading) -> float:
    """A model is sure of what it copies, from itself or from its prompt, so that counts less."""
    texts = segment.text, reading.task.options.prompt or ""
    own, prompt = (re.findall(r"\w+", each.casefold()) for each in texts)
    copied = sum(map(set(prompt).__contains__, own)) / max(1, len(own)) if reading.ended else 1
    # Under one half, a probability tells of a hard word as often as of a noise.
    sure = max(0.5, math.exp(segment.avg_logprob)) * (1 - segment.no_speech_prob) ** 2
    return sure * fresh_share(reading.text) * (1 - copied / 2)


def _odds(probability: float) -> float:
    return (probability + 0.005) / (1.005 - probability)
