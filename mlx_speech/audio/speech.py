"""Synthesised audio, and writing it to a file."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.core import formats, interrupts
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, atomic, expanded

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
        return cls(
            np.concatenate([piece.samples for piece in pieces]),
            pieces[0].sample_rate,
            tuple(token for piece in pieces for token in piece.tokens),
            " ".join(piece.text for piece in pieces),
        )

    def to_bytes(self, audio_format: str) -> bytes:
        """The contents of a wav, flac, ogg, opus, mp3 or aac file."""
        name, buffer = formats.audio_format(audio_format), io.BytesIO()
        with interrupts.deferred():
            if name == "aac":
                self._write_aac(buffer)
            else:
                self._write_sound_file(buffer, *_SOUND_FILES[name])
        return buffer.getvalue()

    def save(self, path: StrPath) -> None:
        """Write a file in the format that the path's suffix names."""
        data = self.to_bytes(Path(path).suffix)
        with atomic(expanded(path)) as scratch:
            scratch.write_bytes(data)

    def _write_sound_file(self, buffer: io.BytesIO, container: str, codec: str) -> None:
        import soundfile

        with soundfile.SoundFile(buffer, "w", self.sample_rate, 1, codec, format=container) as file:
            for start in range(0, len(self.samples), _BLOCK):
                file.write(self.samples[start : start + _BLOCK])

    def _write_aac(self, buffer: io.BytesIO) -> None:
        import av

        with av.open(buffer, "w", format="adts") as container:
            stream = container.add_stream("aac", rate=self.sample_rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(self.samples[None], format="fltp", layout="mono")
            frame.sample_rate = self.sample_rate
            container.mux([*stream.encode(frame), *stream.encode(None)])
