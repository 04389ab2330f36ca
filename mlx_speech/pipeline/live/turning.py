"""Where live turns start and end, by the voice alone. Times count from the session's start.

A start cannot wait for the recogniser, and in its first moments the detector takes many sounds for
a voice. So it is a fitted score: `python -m tools.turns fit` prints its weights.
"""

import math
from collections.abc import Mapping

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.checks import check_range
from mlx_speech.pipeline.live.cutting import LEAD_SECONDS, REVISED_SECONDS, voiced

Features = Mapping[str, float]

LOOK_SECONDS = 0.1
WEIGHTS = {"bias": -15.72, "voice": 1.53, "low": 0.69, "rise": 4.68}
_MARGIN = 1.4  # Of the `tune` sounds only a whale scores more.
_LOOK = round(LOOK_SECONDS * FRAMES_PER_SECOND)
_ONSET_FRAMES, _SUREST_FRAMES = 15, 5
_PITCH_BINS = 10  # Up to 400 Hz, where a voice has power and a bird or a baby has none.
_LOUDEST_RISE_DB = 30
_USUAL_ONSET = 3.5  # The log-odds that the detector gives the first syllable of clear speech.
_GOES_ON = 0.85  # Log-odds. Noise often passes one half just after speech.
_SHORTEST_SILENCE = 0.2
_DOUBTFUL_FRAMES = 2 * _LOOK


def onset_features(chunk: Chunk, stop: int) -> Features:
    """Of the moment before this frame."""
    activity, now = chunk.activity, slice(max(0, stop - _ONSET_FRAMES), stop)
    speech = chunk.speech[now] * activity.sound[now]
    surest = np.argsort(speech * (activity.level[now] + 1000))[-_SUREST_FRAMES:]
    power = activity.power[now][surest].sum(axis=0)
    before = activity.level[max(0, stop - round(1.2 * LEAD_SECONDS * FRAMES_PER_SECOND)) : stop]
    return {
        "bias": 1.0,
        "voice": float(_log_odds(speech[surest]).mean()),
        "low": max(-7, math.log(power[:_PITCH_BINS].sum() / power.sum())),
        "rise": min(_LOUDEST_RISE_DB, float(activity.level[now].max() - before.min())) / 10,
    }


class TurnFinder:
    def __init__(self, silence_seconds: float, threshold: float) -> None:
        self.tune(silence_seconds, threshold)
        self.speaking = False
        self.due = LOOK_SECONDS
        """When it next needs to hear the audio."""
        self._voice_until = self._searched = self._ended = 0.0

    def tune(self, silence_seconds: float, threshold: float) -> None:
        check_range("silence_seconds", silence_seconds, 0, 60)
        check_range("threshold", threshold, 0, 1)
        self.silence = max(_SHORTEST_SILENCE, silence_seconds)
        self._strictness = math.log(max(threshold, 1e-6) / max(1 - threshold, 1e-6))

    def may_start(self, unmarked: Chunk) -> bool:
        """Whether the latest audio is worth the detector's time."""
        features = onset_features(unmarked, len(unmarked.speech))
        return features["voice"] > 0 and self._score({**features, "voice": _USUAL_ONSET}) > 0

    def admits(self, chunk: Chunk) -> bool:
        """Words start a turn too, however faint, unless the caller has raised the threshold."""
        return self.speaking or self._strictness <= 0 or bool(self._voice(chunk).any())

    def start(self, chunk: Chunk) -> float | None:
        """Begin a turn, if a voice does."""
        # The last turn's own fading voice is no start.
        since = max(self._ended and self._ended + self.silence, self._searched)
        first = chunk.frames(0, since - chunk.start).stop
        self._searched = chunk.start + chunk.seconds - REVISED_SECONDS
        for stop in range(len(chunk.speech), first + _SUREST_FRAMES, -_LOOK)[::-1]:
            has_voice = chunk.voice[stop - _LOOK : stop].any()
            if has_voice and self._score(onset_features(chunk, stop)) > _MARGIN:
                spans = runs(chunk.voice[:stop])
                begin = next(a for a, b in spans if b > stop - _ONSET_FRAMES)
                times = (chunk.start + each / FRAMES_PER_SECOND for each in (begin, spans[-1][1]))
                return self.heard(*times)
        return None

    def heard(self, start: float, end: float) -> float | None:
        """Note that someone spoke then. Returns the turn's start, if this began one."""
        began, self.speaking = not self.speaking, True
        self._voice_until = max(self._voice_until, end)
        return max(start, self._ended) if began else None

    def pause(self, chunk: Chunk, *, closing: bool) -> float | None:
        """When the voice stopped, if it has for long enough."""
        last, now = self._voice_until, chunk.start + chunk.seconds
        for run in runs(self._voice(chunk)):
            start, end = (chunk.start + frame / FRAMES_PER_SECOND for frame in run)
            if start - last >= self.silence:
                return last
            last = max(last, min(end, now))
            if start < now - REVISED_SECONDS:
                self._voice_until = max(self._voice_until, min(last, now - REVISED_SECONDS))
        self.due = last + self.silence
        return last if closing or now >= self.due - 1e-6 else None

    def is_in_doubt(self, chunk: Chunk) -> bool:
        """Whether a faint voice may be going on, which only its words would show."""
        since = max([0, *(stop for _, stop in runs(self._voice(chunk)))])
        return self.speaking and voiced(chunk)[since:].sum() > _DOUBTFUL_FRAMES

    def end(self, seconds: float) -> None:
        self.speaking, self._ended, self._searched = False, seconds, seconds

    def _score(self, features: Features) -> float:
        score = sum(weight * features[name] for name, weight in WEIGHTS.items())
        return score - WEIGHTS["voice"] * self._strictness

    def _voice(self, chunk: Chunk) -> np.ndarray:
        """(frames,) bool."""
        return chunk.activity.sound & (_log_odds(chunk.speech) > _GOES_ON + self._strictness)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    within = probabilities.clip(0.01, 0.999)
    return np.asarray(np.log(within / (1 - within)))
