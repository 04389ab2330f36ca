"""A recording that opens whenever its writer dies: its header always tells what it holds."""

import contextlib
import os
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from mlx_speech.core.errors import OutputError
from mlx_speech.core.files import writing

SUFFIXES = (".wav", ".flac")
Write = Callable[[bytes], None]
# In FLAC's first block: the largest frame, and the low 32 bits of the count of samples.
_FRAME_SIZE_AT, _LENGTH_AT = 10, 22


@contextlib.contextmanager
def tape(path: Path, rate: int) -> Iterator[Write]:
    """Yields what takes 16-bit mono PCM."""
    with contextlib.ExitStack() as stack:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("x+b", buffering=0))
            write = stack.enter_context(
                (_wav if path.suffix.lower() == ".wav" else _flac)(file, rate)
            )
        yield writing(path)(write)


@contextlib.contextmanager
def _wav(file: IO[bytes], rate: int) -> Iterator[Write]:
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        yield sound.writeframes


@contextlib.contextmanager
def _flac(file: IO[bytes], rate: int) -> Iterator[Write]:
    import soundfile

    def write(pcm: bytes) -> None:
        sound.buffer_write(pcm, "int16")
        # The encoder holds back the last frame, and would tell the length only at the end.
        frame = int.from_bytes(os.pread(file.fileno(), 2, _FRAME_SIZE_AT))
        stored = max(0, sound.frames - 1) // frame * frame
        os.pwrite(file.fileno(), (stored % 2**32).to_bytes(4), _LENGTH_AT)

    try:
        how = {"format": "FLAC", "closefd": False}
        with soundfile.SoundFile(file.fileno(), "w", rate, 1, "PCM_16", **how) as sound:
            yield write
    except soundfile.SoundFileError as error:
        raise OutputError(f"Cannot write {file.name}: {error} Choose another place.") from error
