"""Opening a container with the FFmpeg libraries inside PyAV, and choosing its audio track."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

import av

from mlx_speech.audio.parts import Part, View
from mlx_speech.core import interrupts
from mlx_speech.core.errors import AudioError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.core.languages import code_of

# Playlists and concat scripts name further files and addresses. No protocol may open those.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Before PyAV 19, a tag that is not UTF-8 is an error.
_OPENING: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)

Track = int | str | None


def opened(file: IO[bytes], part: Part) -> av.container.InputContainer:
    options = _NO_PROTOCOLS | ({"ignore_length": "1"} if part.outruns_header else {})
    return av.open(View(file, part), "r", container_options=options, **_OPENING)


def candidates(container: av.container.InputContainer, track: Track, name: str) -> list[int]:
    """The indices of the audio tracks that would do, best first."""
    streams = list(container.streams.audio)
    if not streams:
        raise AudioError(f"{name} has no audio track. Give a recording with sound.")

    def fits(index: int) -> bool:
        if isinstance(track, str):
            return code_of(track) == code_of(streams[index].language)
        return track in (None, index + 1)

    if not (fitting := list(filter(fits, range(len(streams))))):
        listed = ", ".join(described(container, index) for index in range(min(len(streams), 20)))
        raise AudioError(f"{name} has no audio track {track}. Choose from {listed}.")
    return sorted(fitting, key=lambda i: not streams[i].disposition & av.stream.Disposition.default)


def described(container: av.container.InputContainer, index: int) -> str:
    language = "".join(filter(str.isalnum, container.streams.audio[index].language or ""))[:12]
    return f"{index + 1} ({language})" if language not in ("", "und") else str(index + 1)


class Frames:
    """Every frame of a track that decodes. A bad packet costs only itself."""

    def __init__(self, container: av.container.InputContainer, stream: av.AudioStream) -> None:
        self._container, self._stream = container, stream
        self.failure: av.FFmpegError | None = None

    def read(self, *, after_jump: bool = False) -> Iterator[av.AudioFrame]:
        """The first frames after a jump can lack the bits that earlier ones hold for them."""
        if self._stream.codec_context is None:
            return
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError as error:
                    self.failure = self.failure if after_jump else error
                    continue
                after_jump &= not frames
                yield from frames
        except av.FFmpegError as error:
            self.failure = error


def has_audio(file: StrPath | bytes) -> bool:
    """Whether a file, or the first bytes of one, begin a recording. Little of it is read."""
    with (
        contextlib.suppress(av.FFmpegError, OSError, ValueError, IndexError),
        io.BytesIO(file) if isinstance(file, bytes) else expanded(file).open("rb") as source,
        interrupts.deferred(),
        opened(source, Part(0, source.seek(0, os.SEEK_END))) as container,
    ):
        return any(next(Frames(container, s).read(), None) for s in container.streams.audio)
    return False
