"""A recording's loudness at even steps, for a page's waveform."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples

_STEP = SAMPLE_RATE // 50


class Metered(os.PathLike[str]):
    """A recording's path. Whoever reads all of it leaves its `loudness` here."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.loudness: list[float] | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def measuring(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """Each is (samples,) or (samples, channels), and is passed on as it is."""
        found, rest = list[float](), np.zeros(0, np.float32)
        for block in blocks:
            rest = np.concatenate([rest, block.mean(axis=1) if block.ndim > 1 else block])
            whole, rest = np.split(rest, [len(rest) // _STEP * _STEP])
            found += whole.reshape(-1, _STEP).std(axis=1).tolist()
            yield block
        self.loudness = found
