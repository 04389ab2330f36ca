"""Where a clip has sound. No model is involved."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlx_speech.audio import SAMPLE_RATE, Samples

FRAME = 320
FRAMES_PER_SECOND = SAMPLE_RATE // FRAME
_FFT = 512
_TAPER = np.hanning(_FFT).astype(np.float32)
_SPEECH_BINS = slice(3, 123)  # 90 to 3800 Hz
_BANDS = 8
_SMOOTHING_FRAMES = 2
_FLOOR_FRAMES = 75  # To either side: any speech pauses within 3 s.
_ABOVE_FLOOR = 4  # 6 dB
_FAINTEST_POWER = 1e-9  # 110 dB below full scale


class Activity:
    """Measures of one clip, a value every 20 ms. All are relative, so gain does not matter."""

    def __init__(self, samples: Samples) -> None:
        frames = frame_count(samples)
        padded = np.pad(samples, (0, max(_FFT, frames * FRAME) - len(samples)))
        self._recorded: np.ndarray = (padded[: frames * FRAME] != 0).reshape(frames, -1).any(1)
        # Windows stay inside the clip: where its edge cuts a hum, they would hear a click.
        starts = np.arange(frames) * FRAME - (_FFT - FRAME) // 2
        starts = starts.clip(0, max(0, len(samples) - _FFT))
        windows = sliding_window_view(padded, _FFT)[starts] * _TAPER
        sizes = np.abs(np.fft.rfft(windows)[:, _SPEECH_BINS])
        self.power = np.square(sizes, dtype=np.float64) + _FAINTEST_POWER
        """(frames, bins) of the speech band."""

    @functools.cached_property
    def level(self) -> np.ndarray:
        """(frames,) loudness of the speech band in dB."""
        return 10 * np.log10(around(self.power.sum(axis=1), 1).mean(axis=-1))

    @functools.cached_property
    def sound(self) -> np.ndarray:
        """(frames,) bool: some band is 6 dB above its lowest level of the surrounding 3 s.

        Silence, hiss and hum fail this test. Speech passes it even under noise as loud as itself.
        """
        bands = self.power.reshape(len(self.power), _BANDS, -1).sum(axis=-1)
        # Digital silence says nothing about the noise floor, so it is left out.
        recorded = self._recorded[:, None]
        smooth = mean_around(bands, recorded, _SMOOTHING_FRAMES)
        floor = lowest_around(np.where(recorded, smooth, np.inf), _FLOOR_FRAMES)
        return (smooth > _ABOVE_FLOOR * floor).any(axis=1)


def frame_count(samples: Samples) -> int:
    return max(1, -(-len(samples) // FRAME))


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """(frames, ...) to a (frames, ..., 2 * reach + 1) view of each frame's neighbours."""
    widths = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, widths, mode="edge"), 2 * reach + 1, axis=0)


def lowest_around(values: np.ndarray, reach: int) -> np.ndarray:
    """`around(values, reach).min(axis=-1)`, in as many passes as doubling takes."""
    lowest = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), mode="edge")
    width = 1
    while step := min(width, 2 * reach + 1 - width):
        lowest, width = np.minimum(lowest[:-step], lowest[step:]), width + step
    return lowest


def mean_around(values: np.ndarray, counted: np.ndarray, reach: int) -> np.ndarray:
    """(frames, ...) to each frame's mean over those of its neighbours that are `counted`."""
    return around(values * counted, reach).sum(-1) / np.maximum(around(counted, reach).sum(-1), 1)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The (first, stop) frames of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
