"""A recording for a page: its loudness, and a copy that any browser can play and seek in."""

import collections
import contextlib
import itertools
import os
import tempfile
import threading
import wave
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.container import Track
from mlx_speech.audio.loudness import Metered as Metered
from mlx_speech.audio.reader import AudioReader
from mlx_speech.core.errors import MlxSpeechError
from mlx_speech.core.files import writing

_LONGEST_SECONDS = 36 * 3600  # A WAV file holds 4 GB.


def waveform(recording: Metered, track: Track = None) -> list[float]:
    """Empty for what cannot be read, or read again, since the page can do without."""
    if recording.loudness is None and recording.path.is_file():
        with contextlib.suppress(MlxSpeechError):
            collections.deque(AudioReader(recording, track=track).blocks(), maxlen=0)
    return recording.loudness or []


class PlayableCopy:
    """Made while the page opens. It has no name on disk, so even a kill leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self._recording = Metered(path)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._made: Future[list[float]] = Future()
        blocks = AudioReader(self._recording, max_seconds=_LONGEST_SECONDS).blocks()
        first = next(blocks)  # What is no recording is refused now.
        threading.Thread(target=self._make, args=(first, blocks), daemon=True).start()

    def waveform(self) -> list[float]:
        return self._made.result()

    def size(self) -> int:
        self._made.result()
        return os.fstat(self._file.fileno()).st_size

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)

    def _make(self, first: Samples, rest: Iterator[Samples]) -> None:
        try:
            with writing(Path(tempfile.gettempdir())), wave.open(self._file, "wb") as copy:
                copy.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                for block in itertools.chain([first], rest):
                    copy.writeframes(np.rint(block.clip(-1, 1) * 32767).astype("<i2").tobytes())
            self._made.set_result(self._recording.loudness or [])
        except Exception as error:  # Whoever waits for it must hear.
            self._made.set_exception(error)
