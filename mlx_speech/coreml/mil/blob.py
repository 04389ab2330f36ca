"""A model's weight files. They are memory-mapped, and a tensor is unpacked when it is asked for."""

import struct
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil.program import Variable, byte_count, from_bytes

_RECORD = struct.Struct("<IIQQ")  # A sentinel, the type, the count of bytes, and where they start.
_SENTINEL = 0xDEADBEEF


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mapped: dict[Path, np.ndarray] = {}

    def tensor(self, file: str, offset: int, like: Variable) -> Callable[[], np.ndarray]:
        """Checks the record now, so that a damaged file is refused before anything runs."""
        root, *parts = PurePosixPath(file).parts
        if root != "@model_path" or ".." in parts or None in like.shape:
            raise ValueError(f"{file} is no weight file inside the model")
        path = self._folder.joinpath(*parts)
        record = self._bytes(path, offset, _RECORD.size)
        sentinel, _, count, start = _RECORD.unpack(record.tobytes())
        if sentinel != _SENTINEL or count != byte_count(like.dtype, like.size):
            raise _fault(path, f"has no tensor of the program's size at byte {offset:,}")
        data, shape = self._bytes(path, start, count), [size or 0 for size in like.shape]
        return lambda: from_bytes(data, like.dtype, like.size).reshape(shape)

    def _bytes(self, path: Path, start: int, count: int) -> np.ndarray:
        if path not in self._mapped:
            if not path.is_file() or not path.stat().st_size:
                raise _fault(path, "is missing or empty")
            self._mapped[path] = np.asarray(np.memmap(path, np.uint8, "r"))
        data = self._mapped[path]
        if not 0 <= start <= len(data) - count:
            if data[:23].tobytes() == b"version https://git-lfs":
                raise ModelError(f"{path} is a Git LFS pointer. Run `git lfs pull`.")
            needed = f"the program reads up to {start + count:,}"
            raise _fault(path, f"is truncated: it has {len(data):,} bytes, and {needed}")
        return data[start : start + count]


def _fault(path: Path, problem: str) -> ModelError:
    return ModelError(f"{path} {problem}. Copy or download the model again.")
