"""Reading any recording as blocks of 16 kHz mono, with the FFmpeg libraries inside PyAV."""

import contextlib
import hashlib
import io
import itertools
import logging
import math
import os
import shutil
import struct
import tempfile
import weakref
from collections.abc import Generator, Iterator
from typing import IO, Any

import av
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.mixing import Mixer
from mlx_speech.core import interrupts
from mlx_speech.core.checks import check_range
from mlx_speech.core.clock import Spans
from mlx_speech.core.errors import AudioError, OptionError, TooLongError
from mlx_speech.core.files import expanded

logger = logging.getLogger(__name__)

AudioSource = str | os.PathLike[str] | bytes | IO[bytes] | np.ndarray
_BLOCK_SECONDS = 2
_RUN_UP_SECONDS = 2
_SEEKS_EXACTLY = frozenset({"wav", "aiff", "caf", "flac", "mp3", "mp4", "matroska"})
_SHORTEST_HOLE, _LONGEST_HOLE = 0.1, 3600.0  # Less is jitter, and more a clock that was reset.
# Playlists and concat scripts name further files and addresses. No protocol may open those.
_OPENING: dict[str, Any] = {"options": {"protocol_whitelist": "none"}}
if int(av.__version__.split(".")[0]) < 19:  # Before that, a tag that is not UTF-8 is an error.
    _OPENING["metadata_errors"] = "ignore"


class AudioReader:
    """One input. Nothing is opened until `blocks` is iterated."""

    def __init__(
        self,
        source: AudioSource,
        sample_rate: float | None = None,
        *,
        name: str | None = None,
        max_seconds: float | None = None,
    ) -> None:
        self._source, self._sample_rate, self._max_seconds = source, sample_rate, max_seconds
        self._is_encoded = isinstance(
            source, str | os.PathLike | bytes | bytearray | memoryview
        ) or hasattr(source, "read")
        if self._is_encoded and sample_rate is not None:
            raise OptionError("sample_rate is for arrays. Leave it out: a file states its own.")
        check_range("sample_rate", sample_rate, 0, math.inf)
        self.name = name or _describe(source)
        self.expected_seconds: float | None = None
        """What the header promises, once the input is open."""
        self.seconds_read = 0.0
        self._damaged, self._mixed = False, True
        self._start, self._position = 0.0, 0
        self._stored: IO[bytes] | None = None

    def blocks(self, spans: Spans = (), *, mixed: bool = True) -> Generator[Samples]:
        """From the first span's start to the last one's end, with silence between the spans.

        Unless `mixed`, each block is (samples, channels).
        """
        self._mixed, self._start = mixed, spans[0][0] if spans else 0.0
        first, stop = first_sample(spans), SAMPLE_RATE * spans[-1][1] if spans else math.inf
        for block in self._decoded() if self._is_encoded else self._sliced():
            offset, self._position = self._position, self._position + len(block)
            self.seconds_read = min(self._position, stop) / SAMPLE_RATE
            self._check_length(self.seconds_read)
            if self.expected_seconds:
                self.expected_seconds = min(self.expected_seconds, stop / SAMPLE_RATE)
            if self._position > first:
                yield _within(block, offset, spans) if spans else block
            if self._position >= stop:
                break
        if not self._position:
            raise AudioError(f"{self.name} holds no samples. Check the recording.")
        if self._position <= first:
            raise AudioError(
                f"{self.name} ends at {self.seconds_read:.1f} s, before {self._start:g} s. "
                "Give an earlier start."
            )
        if self._damaged:
            logger.warning(
                "%s is truncated or damaged; using the %.1f s that it holds.",
                *(self.name, self.seconds_read),
            )

    def digest(self) -> str | None:
        """Of the input's content. None if it cannot be read; `blocks` will then say why."""
        source: Any = self._source
        is_path = isinstance(source, str | os.PathLike)
        with contextlib.suppress(OSError, AudioError):
            if not self._is_encoded:
                array = np.ascontiguousarray(self._array())
                digest = hashlib.sha256(f"{array.dtype} {array.shape} {self._sample_rate}".encode())
                digest.update(array.data)
                return digest.hexdigest()
            if not (is_path or hasattr(source, "read")):
                return hashlib.sha256(source).hexdigest()
            if not is_path or expanded(source).is_fifo() or expanded(source).is_char_device():
                raise OptionError(f"{self.name} is a stream, which cannot be resumed. Give a path.")
            with expanded(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def store_pipe(self) -> None:
        """Read to its end an input that cannot seek: MP4 keeps its index there."""
        if not self._is_encoded or self._stored:
            return
        with self._explained(), self._open() as file:
            if not (hasattr(file, "seekable") and file.seekable() and file.tell() == 0):
                self._stored = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._stored.close)
                shutil.copyfileobj(file, self._stored)

    def _check_length(self, seconds: float) -> None:
        if self._max_seconds and seconds > self._max_seconds:
            raise TooLongError(f"{self.name} is longer than {self._max_seconds:g} s. Split it.")

    def _array(self) -> np.ndarray:
        source: Any = self._source
        try:
            array = np.asarray(source)
        except (TypeError, ValueError, RuntimeError) as error:
            raise AudioError(f"{self.name} is not an array of samples: {error}") from error
        if array.ndim == 0:
            raise AudioError(f"Cannot read {source!r}. Give a path, bytes, a file or an array.")
        return array

    def _sliced(self) -> Iterator[Samples]:
        array = self._array()
        if array.ndim == 2 and array.shape[0] < array.shape[1]:
            array = array.T
        if (
            array.dtype == np.int32
            and -(2**15) <= array.min(initial=0) <= array.max(initial=0) < 2**15
        ):
            array = array.astype(np.int16)  # Widened 16-bit PCM, not 32-bit PCM at -96 dB.
        rate = SAMPLE_RATE if self._sample_rate is None else self._sample_rate
        mixer, size = Mixer(rate, self.name, mixed=self._mixed), int(rate * _BLOCK_SECONDS)
        self.expected_seconds = len(array) / rate
        for start in range(0, len(array), size):
            yield mixer.convert(array[start : start + size])
        yield mixer.flush()

    def _decoded(self) -> Iterator[Samples]:
        self.store_pipe()
        with self._explained(), self._open() as file:
            self._inspect(file)
            yield from interrupts.between(self._unpacked(file))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise AudioError(
                f"{self.name} is not audio in a known format, or is cut off before its index. "
                "Check that it plays, or export it again."
            ) from error
        except OSError as error:
            cause = error.strerror or error
            raise AudioError(f"Cannot read {self.name}: {cause}. Check the path.") from error

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with contextlib.ExitStack() as stack:
            file: Any = self._stored or self._source
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(expanded(file).open("rb"))
            elif not hasattr(file, "read"):
                file = io.BytesIO(file)
            elif isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
                raise AudioError(f"{self.name} is closed or in text mode. Open it with 'rb'.")
            yield file

    def _inspect(self, file: IO[bytes]) -> None:
        """Refuse an empty file, and notice a WAV or AIFF that is shorter than its header says."""
        size = file.seek(0, os.SEEK_END)
        if not size:
            raise AudioError(f"{self.name} is empty. Check the recording or its download.")
        file.seek(0)
        header = file.read(8)
        file.seek(0)
        if len(header) == 8 and (order := {b"RIFF": "<I", b"FORM": ">I"}.get(header[:4])):
            # Writers that cannot seek leave a length of 2 GiB or more.
            self._damaged = size < struct.unpack(order, header[4:])[0] < 0x7FFF0000

    def _unpacked(self, file: IO[bytes]) -> Generator[Samples]:
        with av.open(file, "r", **_OPENING) as container:
            yield from self._decode(container)

    def _decode(self, container: av.container.InputContainer) -> Iterator[Samples]:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            raise AudioError(f"{self.name} has no audio track. Give a recording with sound.")
        if (tracks := len(container.streams.audio)) > 1:
            number = list(container.streams.audio).index(stream) + 1
            logger.warning("%s has %d audio tracks; using track %d.", self.name, tracks, number)
        if stream.duration and stream.time_base:
            promised = float(stream.duration * stream.time_base)
        else:
            promised = (container.duration or 0) / av.time_base
        self.expected_seconds = promised or None
        self._check_length(0.9 * promised)  # Headers can overestimate a little.

        # Subtitles follow the picture, so sound that starts late keeps its delay.
        start = (container.start_time or 0) / av.time_base if container.streams.video else None
        timed = _with_holes_filled(*self._sought(container, stream, start))
        # A broadcast or a joined file can change rate or layout midway.
        for (rate, _, _), frames in itertools.groupby(
            timed, lambda f: (f.rate, f.layout.name, f.format.name)
        ):
            mixer = Mixer(rate, self.name, mixed=self._mixed)
            yield from map(mixer.convert, _gather(frames, rate * _BLOCK_SECONDS))
            yield mixer.flush()
        # An MP3's length is often an estimate from its first frames.
        slack = 0.1 if container.format.name in ("mp3", "aac") else 0.001
        if len(container.streams) == 1 or stream.duration:
            self._damaged |= self.seconds_read < promised * (1 - slack) - 0.3

    def _sought(
        self, container: av.container.InputContainer, stream: av.AudioStream, origin: float | None
    ) -> tuple[Iterator[av.AudioFrame], float | None]:
        """The frames from a little before the start, and the time at which the first is due."""
        frames = self._frames(container, stream)
        target = min(self._start, self.expected_seconds or 0) - _RUN_UP_SECONDS
        if target <= 0 or _SEEKS_EXACTLY.isdisjoint(container.format.name.split(",")):
            return frames, origin
        opening = next(frames, None)
        if opening is None or opening.time is None or not stream.time_base:
            return itertools.chain(filter(None, [opening]), frames), origin
        origin = opening.time if origin is None else origin
        container.seek(int((origin + target) / stream.time_base), stream=stream)
        # The first frames after a jump can lack the bits that earlier ones hold for them.
        frames = self._frames(container, stream, lenient=True)
        if (landed := next(frames, None)) is None or landed.time is None:
            self._position = round(target * SAMPLE_RATE)
            return frames, None
        self._position = max(0, round((landed.time - origin) * SAMPLE_RATE))
        return itertools.chain([landed], frames), None

    def _frames(
        self, container: av.container.InputContainer, stream: av.AudioStream, lenient: bool = False
    ) -> Iterator[av.AudioFrame]:
        """Every frame that decodes. A bad packet costs only itself. `lenient` forgives a first."""
        failure, decoded = None, False
        try:
            for packet in container.demux(stream):
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError as error:
                    failure = error if decoded or not lenient else None
                    continue
                decoded |= bool(frames)
                yield from frames
        except av.FFmpegError as error:
            failure = error
        if failure and not decoded:
            raise failure
        self._damaged |= failure is not None


def load_audio(audio: AudioSource, *, sample_rate: float | None = None) -> Samples:
    """A whole recording as the models hear it: mono float32 samples at 16 kHz.

    sample_rate: the rate of `audio`, if that is an array.
    """
    return np.concatenate(list(AudioReader(audio, sample_rate).blocks()))


def first_sample(spans: Spans) -> int:
    return round(spans[0][0] * SAMPLE_RATE) if spans else 0


def _within(block: Samples, offset: int, spans: Spans) -> Samples:
    """The part of a block at sample `offset` that the spans cover, silent between them."""
    edges = (np.array(spans).ravel() * SAMPLE_RATE).round() - offset
    edges, kept = edges.clip(0, len(block)).astype(int), block.copy()
    for first, stop in edges[1:-1].reshape(-1, 2):
        kept[first:stop] = 0
    return kept[edges[0] : edges[-1]]


def _with_holes_filled(
    frames: Iterator[av.AudioFrame], due: float | None
) -> Iterator[av.AudioFrame]:
    """Silence wherever the timestamps jump: a muted call, lost packets, or a start after `due`."""
    for frame in frames:
        time = due if frame.pts is None else frame.time
        if due is not None and time is not None and _SHORTEST_HOLE < time - due < _LONGEST_HOLE:
            missing = round((time - due) * SAMPLE_RATE)
            for first in range(0, missing, SAMPLE_RATE):
                zeros = np.zeros((1, min(SAMPLE_RATE, missing - first)), np.float32)
                silence = av.AudioFrame.from_ndarray(zeros, format="flt", layout="mono")
                silence.rate = SAMPLE_RATE
                yield silence
        due = None if time is None else time + frame.samples / frame.rate
        yield frame


def _gather(frames: Iterator[av.AudioFrame], size: int) -> Iterator[Samples]:
    """Join codec frames into (about `size` samples, channels) blocks."""
    interleave, queue = av.AudioResampler(format="flt"), av.AudioFifo()

    def drained() -> Iterator[np.ndarray]:
        if joined := queue.read():
            for floats in interleave.resample(joined):
                yield floats.to_ndarray().reshape(floats.samples, -1)

    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= size:
            yield from drained()
    yield from drained()


def _describe(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "The audio"
