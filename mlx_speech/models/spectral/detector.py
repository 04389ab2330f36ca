"""A `VoiceDetector`: a voice pulses in syllables, with harmonics that keep moving.

Notes hold their harmonics, and clatter has none. Whispering and speech under loud music fail the
test too, so it never rules speech out.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.activity import Activity, around, mean_around
from mlx_speech.core.errors import ModelError

_UNSURE = 0.25
_HARMONIC_BINS = 64  # Up to 2.1 kHz.
_ENVELOPE_BINS = 4  # To either side: wider than the gap between two harmonics.
_LOUD_WITHIN_DB = 15
_PULSE_DB = 6
# In frames of 20 ms. A reach counts to either side.
_SYLLABLE_REACH, _WORD_REACH, _PHRASE_REACH = 12, 25, 35
_BRIEF_LAG, _HELD_LAG = 1, 4
# How alike a voice's harmonics may stay over the longer lag: outright, or as a share of their
# likeness over the shorter one, which they must also fall short of by a margin.
_HELD_LIKENESS, _HELD_SHARE, _HELD_MARGIN = 0.25, 0.52, 0.06


class SpectralDetector:
    def detect(self, clips: Sequence[Samples]) -> list[np.ndarray]:
        return [np.where(_voice(Activity(clip)), 1.0, _UNSURE) for clip in clips]

    def save(self, folder: Path) -> None:
        raise ModelError("The spectral detector has no files to convert. Use it by its name.")


def _voice(activity: Activity) -> np.ndarray:
    """(frames,) bool."""
    level, spectrum = activity.level, np.log(activity.power[:, :_HARMONIC_BINS])
    harmonics = spectrum - around(spectrum.T, _ENVELOPE_BINS).mean(axis=-1).T
    harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-9
    loud = activity.sound & (level > around(level, _WORD_REACH).max(axis=-1) - _LOUD_WITHIN_DB)

    def persistence(lag: int) -> np.ndarray:
        later = np.pad(harmonics, [(0, lag), (0, 0)])[lag:]
        return mean_around((harmonics * later).sum(axis=1), loud, _PHRASE_REACH)

    brief, held = persistence(_BRIEF_LAG), persistence(_HELD_LAG)
    baseline = around(around(level, _SYLLABLE_REACH).min(axis=-1), _SYLLABLE_REACH).max(axis=-1)
    pulses = around(level - baseline, _WORD_REACH).max(axis=-1) > _PULSE_DB
    fades = held < np.maximum(_HELD_LIKENESS, _HELD_SHARE * brief)
    return activity.sound & pulses & fades & (brief > held + _HELD_MARGIN)
