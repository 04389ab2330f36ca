"""What `transcribe` does for its work, which may run in another process."""

import contextlib
import io
import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import IO, Any

from mlx_speech.cli import console
from mlx_speech.cli.inputs import Input

_BYTES_AT_ONCE = 2**22


class Desk:
    """Inputs go by their index."""

    say = staticmethod(console.say)

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs, self._open = inputs, contextlib.ExitStack()
        self._show: console.ShowProgress | None = None
        self._copies: dict[int, IO[bytes]] = {}

    def close(self) -> None:
        self._open.close()

    def progress(self, index: int, done: float, total: float | None) -> None:
        # Not before the model has loaded, since a download has a bar of its own.
        self._show = self._show or self._open.enter_context(console.progress())
        each, count = self._inputs[index], len(self._inputs)
        number = f"{index + 1}/{count} " * (count > 1)
        self._show(number + (each.path or each.name).name, done, total)

    def read(self, index: int, offset: int, size: int) -> bytes | OSError:
        """From a copy of the stream, which a second process can read again."""
        try:
            if index not in self._copies:
                copy, path = (
                    self._open.enter_context(tempfile.TemporaryFile()),  # noqa: SIM115
                    self._inputs[index].path,
                )
                with (
                    path.open("rb") if path else contextlib.nullcontext(sys.stdin.buffer) as stream
                ):
                    shutil.copyfileobj(stream, copy)
                self._copies[index] = copy
            self._copies[index].seek(offset)
            return self._copies[index].read(size)
        except OSError as error:  # It fails this input alone.
            return error


def fetched(desk: Desk, index: int) -> IO[bytes]:
    class Stream(io.RawIOBase):
        offset = 0

        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            if isinstance(data := desk.read(index, self.offset, len(buffer)), OSError):
                raise data
            buffer[: len(data)], self.offset = data, self.offset + len(data)
            return len(data)

    return io.BufferedReader(Stream(), _BYTES_AT_ONCE)
