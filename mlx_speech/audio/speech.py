"""Synthesised audio, and writing it to a file."""

import io
from dataclasses import dataclass
from pathlib import Path

from mlx_speech import _interrupts
from mlx_speech._files import StrPath, atomic, expanded
from mlx_speech.audio import Samples
from mlx_speech.errors import OptionError

_FORMATS = {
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

    def save(self, path: StrPath) -> None:
        """Write a .wav, .flac, .ogg, .opus or .mp3 file, according to the path's suffix."""
        data = encode(self, Path(path).suffix)
        with atomic(expanded(path)) as scratch:
            scratch.write_bytes(data)


def audio_format(suffix: str) -> tuple[str, str]:
    """libsndfile's container and codec."""
    if (name := suffix.lower().removeprefix(".")) not in _FORMATS:
        raise OptionError(f"Cannot write {suffix!r} audio. End the name in {', '.join(_FORMATS)}.")
    return _FORMATS[name]


def encode(speech: Speech, suffix: str) -> bytes:
    import soundfile

    container, codec = audio_format(suffix)
    buffer = io.BytesIO()
    with (
        _interrupts.deferred(),
        soundfile.SoundFile(buffer, "w", speech.sample_rate, 1, codec, format=container) as file,
    ):
        for start in range(0, len(speech.samples), _BLOCK):
            file.write(speech.samples[start : start + _BLOCK])
    return buffer.getvalue()
