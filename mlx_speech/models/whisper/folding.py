"""Folding the padding: a few of its frames stand for the rest.

Whisper cannot do without the padding, where it parks much of its attention. But those frames differ
only by position, so one is kept for each group of like ones, and the logarithm of the group's size
is added to its attention scores. `grouping.py` finds the groups.
"""

from typing import NamedTuple

import numpy as np

from mlx_speech.backend.ops import round_up

_MARGIN_FRAMES = 16  # Just after a clip, the padding still holds an echo of it.
_BUCKET, _LONG_FRAMES = 64, 640  # Every length is traced anew. Long ones get double buckets.


class Fold(NamedTuple):
    """Both are (length,), and begin with the clip's own frames."""

    positions: np.ndarray
    log_sizes: np.ndarray


def fold(leaders: np.ndarray, frames: int) -> Fold | None:
    """For a clip of so many frames. None if too little of the window is empty.

    leaders: (window,) the position that stands for each position.
    """
    window = len(leaders)
    lasts = np.sort(window - 1 - np.unique(leaders[::-1], return_index=True)[1])
    kept = np.arange(window + 1)
    lengths = kept + len(lasts) - np.searchsorted(lasts, kept)
    needed = int(lengths[min(frames + _MARGIN_FRAMES, window)])
    if (length := round_up(needed, _BUCKET * (1 + (needed > _LONG_FRAMES)))) >= window:
        return None
    return keeping(leaders, int(kept[lengths == length][-1]))


def keeping(leaders: np.ndarray, kept: int) -> Fold:
    """The first `kept` frames, and then one for each group that reaches past them."""
    own, firsts, sizes = np.unique(leaders[kept:], return_index=True, return_counts=True)
    positions = np.concatenate([np.arange(kept), np.where(own < kept, kept + firsts, own)])
    return Fold(positions.astype(np.int32), np.log(np.pad(sizes, (kept, 0), constant_values=1)))
