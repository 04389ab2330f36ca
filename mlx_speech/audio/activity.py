"""Where a clip has sound, and where that sound is like a voice. No model is involved."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlx_speech.audio import SAMPLE_RATE, Samples

FRAME = 320
FRAMES_PER_SECOND = SAMPLE_RATE // FRAME
_FFT = 512
_SPEECH_BINS = slice(3, 123)  # 90 to 3800 Hz
_BANDS = 8
_FAINTEST_POWER = 1e-9  # 110 dB below full scale


class Activity:
    """Measures of one clip, a value every 20 ms. All are relative, so gain does not matter."""

    def __init__(self, samples: Samples) -> None:
        frames = max(1, -(-len(samples) // FRAME))
        padded = np.pad(samples, (0, max(_FFT, frames * FRAME) - len(samples)))
        self._recorded: np.ndarray = (padded[: frames * FRAME] != 0).reshape(frames, -1).sum(1) > 0
        # Windows stay inside the clip: where its edge cuts a hum, they would hear a click.
        starts = np.arange(frames) * FRAME - (_FFT - FRAME) // 2
        starts = starts.clip(0, max(0, len(samples) - _FFT))
        windows = sliding_window_view(padded, _FFT)[starts] * np.hanning(_FFT)
        self._power = np.abs(np.fft.rfft(windows)[:, _SPEECH_BINS]) ** 2 + _FAINTEST_POWER

    @functools.cached_property
    def level(self) -> np.ndarray:
        """(frames,) loudness of the speech band in dB."""
        return 10 * np.log10(around(self._power.sum(axis=1), 1).mean(axis=-1))

    @functools.cached_property
    def sound(self) -> np.ndarray:
        """(frames,) bool: some band is 6 dB above its lowest level of the surrounding 3 s.

        Silence, hiss and hum fail this test. Speech passes it even under noise as loud as itself.
        """
        bands = self._power.reshape(len(self._power), _BANDS, -1).sum(axis=-1)
        # Digital silence says nothing about the noise floor, so it is left out.
        recorded = self._recorded[:, None]
        smooth = around(bands * recorded, 2).sum(-1) / np.maximum(around(recorded, 2).sum(-1), 1)
        floor = around(np.where(recorded, smooth, np.inf), 75).min(axis=-1)
        return (smooth > 4 * floor).any(axis=1)

    @functools.cached_property
    def voice(self) -> np.ndarray:
        """(frames,) bool: sound that pulses in syllables, with harmonics that keep moving.

        Notes hold their harmonics, and clatter has none. Whispering and speech under loud music
        fail too, so this alone never discards anything.
        """
        spectrum = np.log(self._power[:, :64])
        harmonics = spectrum - around(spectrum.T, 4).mean(axis=-1).T
        harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-9
        loud = self.sound & (self.level > around(self.level, 25).max(axis=-1) - 15)

        def persistence(lag: int) -> np.ndarray:
            later = np.pad(harmonics, [(0, lag), (0, 0)])[lag:]
            alike = (harmonics * later).sum(axis=1) * loud
            return around(alike, 35).sum(axis=-1) / np.maximum(around(loud, 35).sum(axis=-1), 1)

        brief, held = persistence(1), persistence(4)
        baseline = around(around(self.level, 12).min(axis=-1), 12).max(axis=-1)
        pulses = around(self.level - baseline, 25).max(axis=-1) > 6
        moving = (held < np.maximum(0.25, 0.52 * brief)) & (brief > held + 0.06)
        return self.sound & pulses & moving


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """(frames, ...) to a (frames, ..., 2 * reach + 1) view of each frame's neighbours."""
    widths = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, widths, mode="edge"), 2 * reach + 1, axis=0)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The (first, stop) frames of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
