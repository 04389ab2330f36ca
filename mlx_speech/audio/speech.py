"""Synthesised audio, and writing it to a file."""

import contextlib
import functools
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.core import formats, interrupts
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, atomic, check_writable, expanded
from mlx_speech.core.results import Transcript, Word
from mlx_speech.text.timeline import sentences_of, words_from

_SOUND_FILES = {
    "wav": ("WAV", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
}
_BLOCK = 2**15  # libsndfile's Vorbis encoder overflows its stack on very long writes.


@dataclass(frozen=True, eq=False)
class Speech:
    """Mono float32 `samples` at `sample_rate`, made from the codec indices in `tokens`."""

    samples: Samples
    sample_rate: int
    tokens: tuple[int, ...] = ()
    text: str = ""
    """What was said, with numbers spelled out."""
    words: tuple[Word, ...] = ()
    """As they were written, timed from the first sample. Empty if the model gives no times."""

    @property
    def duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def __repr__(self) -> str:
        return f"<Speech {self.duration:.1f} s at {self.sample_rate} Hz: {self.text[:60]!r}>"

    @classmethod
    def join(cls, pieces: Iterable["Speech"]) -> "Speech":
        """The pieces of one stream, as one."""
        pieces = list(pieces)
        if len({piece.sample_rate for piece in pieces}) != 1:
            raise OptionError("There is nothing to join, or its rates differ. Give one stream.")
        starts = itertools.accumulate((piece.duration for piece in pieces), initial=0)
        return cls(
            np.concatenate([piece.samples for piece in pieces]),
            pieces[0].sample_rate,
            tuple(token for piece in pieces for token in piece.tokens),
            " ".join(piece.text for piece in pieces),
            tuple(itertools.chain(*map(words_from, starts, (piece.words for piece in pieces)))),
        )

    def to_transcript(self) -> Transcript:
        """Its `words` in sentences, for `format_transcript`."""
        return Transcript(segments=tuple(sentences_of(self.words)), duration=self.duration)

    def to_bytes(self, audio_format: str) -> bytes:
        """The contents of a wav, flac, ogg, opus, mp3 or aac file."""
        _write([self], buffer := io.BytesIO(), formats.audio_format(audio_format))
        return buffer.getvalue()

    def save(self, path: StrPath) -> None:
        """Write a file in the format that the path's suffix names."""
        self.save_stream([self], path)

    @staticmethod
    def save_stream(pieces: Iterable["Speech"], path: StrPath) -> None:
        """As `join` and then `save`, but holding only one piece at a time."""
        name = formats.audio_format(Path(path).suffix)
        check_writable(expanded(path))
        with atomic(expanded(path)) as scratch, scratch.open("w+b") as file:
            _write(pieces, file, name)


def _write(pieces: Iterable[Speech], file: IO[bytes], audio_format: str) -> None:
    rest = iter(pieces)
    if (first := next(rest, None)) is None:
        raise OptionError("There is nothing to save. Give a stream that has audio.")
    encoder = _aac if audio_format == "aac" else functools.partial(_sound_file, audio_format)
    stack = contextlib.ExitStack()
    try:
        with interrupts.deferred():
            write = stack.enter_context(encoder(file, first.sample_rate))
        for piece in itertools.chain([first], rest):
            for start in range(0, len(piece.samples), _BLOCK):
                with interrupts.deferred():
                    write(piece.samples[start : start + _BLOCK])
    finally:
        with interrupts.deferred():
            stack.close()


@contextlib.contextmanager
def _sound_file(name: str, file: IO[bytes], rate: int) -> Iterator[Callable[[Samples], object]]:
    import soundfile

    container, codec = _SOUND_FILES[name]
    # By its descriptor, so that a full disk is an error and not a traceback from a callback.
    target = file if isinstance(file, io.BytesIO) else file.fileno()
    try:
        with soundfile.SoundFile(
            target, "w", rate, 1, codec, format=container, closefd=False
        ) as own:
            yield own.write
    except soundfile.SoundFileError as error:
        raise OSError(str(error)) from error


@contextlib.contextmanager
def _aac(file: IO[bytes], rate: int) -> Iterator[Callable[[Samples], object]]:
    import av

    with av.open(file, "w", format="adts") as container:
        stream = container.add_stream("aac", rate=rate, layout="mono")

        def write(samples: Samples) -> None:
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate = rate
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode(None))
