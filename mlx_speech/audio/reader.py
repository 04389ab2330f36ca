"""Reading any recording as blocks of 16 kHz mono, on its container's timeline."""

import contextlib
import hashlib
import inspect
import io
import itertools
import logging
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any

import av
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.container import Frames, Track, candidates, described, opened
from mlx_speech.audio.forms import AudioSource as AudioSource
from mlx_speech.audio.forms import plain_form
from mlx_speech.audio.loudness import Metered
from mlx_speech.audio.mixing import Mixer, check_channels
from mlx_speech.audio.parts import Part, parts_of
from mlx_speech.audio.timing import with_gaps
from mlx_speech.core import interrupts
from mlx_speech.core.checks import check_range, checked_track
from mlx_speech.core.clock import Spans
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError, TooLongError
from mlx_speech.core.files import expanded

logger = logging.getLogger(__name__)

_BLOCK_SECONDS = 2
_RUN_UP_SECONDS = 2
_SEEKS_EXACTLY = frozenset({"wav", "aiff", "caf", "flac", "mp3", "mp4", "matroska"})
_NOTICEABLE_DELAY = 0.1
_MOST_ATTEMPTS = 8
# These state no length. FFmpeg estimates one from the first frames, or from a table of bit rates.
_SLACK_OF_ESTIMATES = {"mp3": 0.1, "aac": 0.1, "amr": 1.0}

TimedFrames = Iterator[tuple[float, av.AudioFrame]]


class AudioReader:
    """One input. Nothing is opened until `blocks` is iterated."""

    def __init__(
        self,
        source: AudioSource,
        sample_rate: float | None = None,
        *,
        name: str | None = None,
        max_seconds: float | None = None,
        track: Track = None,
    ) -> None:
        source, sample_rate = plain_form(source, sample_rate)
        self._source, self._sample_rate, self._max_seconds = source, sample_rate, max_seconds
        self._is_encoded = isinstance(
            source, str | os.PathLike | bytes | bytearray | memoryview
        ) or hasattr(source, "read")
        if self._is_encoded and sample_rate is not None:
            raise OptionError("sample_rate is for arrays. Leave it out: a file states its own.")
        if track is not None and not self._is_encoded:
            raise OptionError("audio_track is for files. Leave it out: an array has no tracks.")
        self._track = track
        check_range("sample_rate", sample_rate, 0, math.inf)
        self.name = name or _describe(source)
        self.expected_seconds: float | None = None
        """What the header promises, once the input is open."""
        self.seconds_read = 0.0
        self._damaged, self._mixed = False, True
        self._start, self._position = 0.0, 0
        self._stored: IO[bytes] | None = None
        self._warn: Callable[..., None] = logger.warning

    def blocks(self, spans: Spans = (), *, mixed: bool = True) -> Generator[Samples]:
        """From the first span's start to the last one's end, with silence between the spans.

        Unless `mixed`, each block is (samples, channels).
        """
        self._mixed, self._start = mixed, spans[0][0] if spans else 0.0
        first, stop = first_sample(spans), SAMPLE_RATE * spans[-1][1] if spans else math.inf
        blocks = self._decoded() if self._is_encoded else self._sliced()
        if isinstance(self._source, Metered) and not spans:
            blocks = self._source.measuring(blocks)
        for block in blocks:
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
            self._warn(
                "%s is truncated or damaged; using the %.1f s that it holds.",
                *(self.name, self.seconds_read),
            )

    def again(self, spans: Spans = ()) -> Generator[Samples]:
        """As `blocks`, for an input that has been read. Its warnings are not repeated."""
        self._position, self._warn = 0, logger.debug
        if self._is_encoded and not self._stored and hasattr(self._source, "seek"):
            self._source.seek(0)
        return self.blocks(spans)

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
            seeks = hasattr(file, "seekable") and file.seekable()
            if seeks and (place := file.tell()):  # At its end, it has just been written.
                file.seek(place % max(place, file.seek(0, os.SEEK_END)))
            if not (seeks and file.tell() == 0):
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
            raise AudioError(
                f"{self.name} is not an array of samples: {error} For a list, use transcribe_many."
            ) from error
        if array.dtype.kind in "USO" and array.ndim:
            raise AudioError(
                f"{self.name} is no array of samples. For a list, use transcribe_many."
            )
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
            yield from interrupts.between(self._unpacked(file))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MlxSpeechError:
            raise
        except (av.FFmpegError, ValueError, ArithmeticError, IndexError) as error:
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
            elif inspect.iscoroutinefunction(file.read):
                raise AudioError(f"{self.name} is read asynchronously. Give `await file.read()`.")
            elif isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
                raise AudioError(f"{self.name} is closed or in text mode. Open it with 'rb'.")
            yield file

    def _unpacked(self, file: IO[bytes]) -> Generator[Samples]:
        if not (size := file.seek(0, os.SEEK_END)):
            raise AudioError(f"{self.name} is empty. Check the recording or its download.")
        for part in (parts := parts_of(file)):
            self._damaged |= part.truncated
            try:
                yield from self._part(file, part, size, alone=len(parts) == 1)
            except av.FFmpegError:
                if not self._position:
                    raise
                self._damaged = True

    def _part(self, file: IO[bytes], part: Part, size: int, *, alone: bool) -> Iterator[Samples]:
        """The best track that decodes. Each attempt uses up its container."""
        failure = None
        for attempt in range(_MOST_ATTEMPTS):
            with opened(file, part) as container:
                tracks = candidates(container, self._track, self.name)
                check_channels(_channels(container.streams.audio[tracks[attempt]]), self.name)
                frames = Frames(container, stream := container.streams.audio[tracks[attempt]])
                if (opening := next(rest := frames.read(), None)) is not None:
                    if not part.first and (attempt or (tracks[1:] and self._track is None)):
                        self._warn(
                            "%s has %d audio tracks; using track %s%s.",
                            *(self.name, len(container.streams.audio)),
                            described(container, tracks[attempt]),
                            ", the first that decodes" * bool(attempt),
                        )
                    promised, before = _seconds(container, stream), self._position / SAMPLE_RATE
                    self._check_length(
                        before + 0.9 * promised
                    )  # Headers can overestimate a little.
                    share = 1 if alone else (size - part.first) / (part.stop - part.first)
                    self.expected_seconds = before + promised * share if promised else None
                    timed = self._sought(container, stream, frames, opening) if alone else None
                    yield from self._converted(timed or _timed(container, opening, rest))
                    seconds = self._position / SAMPLE_RATE - before
                    self._damaged |= bool(frames.failure) or _falls_short(
                        container, stream, seconds
                    )
                    return
                failure = failure or frames.failure
                if attempt + 1 == len(tracks):
                    if stream.codec_context is None:
                        raise AudioError(
                            f"{self.name} has sound in an unknown codec. Export it again."
                        )
                    break
        if failure:
            raise failure

    def _converted(self, timed: TimedFrames) -> Iterator[Samples]:
        # A broadcast or a joined file can change rate or layout midway.
        for (rate, _, _), run in itertools.groupby(
            timed, lambda each: (each[1].rate, each[1].layout.name, each[1].format.name)
        ):
            first = next(rest := iter(run))
            layout = [channel.name for channel in first[1].layout.channels]
            mixer = Mixer(rate, self.name, mixed=self._mixed, layout=layout)
            yield from map(
                mixer.convert, _gather(itertools.chain([first], rest), rate * _BLOCK_SECONDS)
            )
            yield mixer.flush()

    def _sought(
        self,
        container: av.container.InputContainer,
        stream: av.AudioStream,
        frames: Frames,
        opening: av.AudioFrame,
    ) -> TimedFrames | None:
        """The frames from a little before the start. None if it has to be read up to."""
        target = min(self._start, self.expected_seconds or 0) - _RUN_UP_SECONDS
        exact = not _SEEKS_EXACTLY.isdisjoint(container.format.name.split(","))
        if target <= 0 or not exact or opening.time is None or not stream.time_base:
            return None
        origin = opening.time if (start := _picture_start(container)) is None else start
        container.seek(int((origin + target) / stream.time_base), stream=stream)
        landed = next(rest := frames.read(after_jump=True), None)
        reached = target if landed is None or landed.time is None else landed.time - origin
        self._position = max(0, round(reached * SAMPLE_RATE))
        return with_gaps(itertools.chain(filter(None, [landed]), rest), None)


def _picture_start(container: av.container.InputContainer) -> float | None:
    """Subtitles follow the picture, so sound that starts late keeps its delay."""
    return (container.start_time or 0) / av.time_base if container.streams.video else None


def _timed(
    container: av.container.InputContainer, opening: av.AudioFrame, rest: Iterator[av.AudioFrame]
) -> TimedFrames:
    start = _picture_start(container)
    late = start is not None and (opening.time or 0) - start > _NOTICEABLE_DELAY
    return with_gaps(itertools.chain([opening], rest), start if late else None)


def _seconds(container: av.container.InputContainer, stream: av.AudioStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _falls_short(
    container: av.container.InputContainer, stream: av.AudioStream, seconds: float
) -> bool:
    slack = _SLACK_OF_ESTIMATES.get(container.format.name, 0.001)
    is_its_own = len(container.streams) == 1 or bool(stream.duration)
    return is_its_own and seconds < _seconds(container, stream) * (1 - slack) - 0.5


def load_audio(
    audio: AudioSource, *, sample_rate: float | None = None, audio_track: Track = None
) -> Samples:
    """A whole recording as the models hear it: mono float32 samples at 16 kHz.

    sample_rate: the rate of `audio`, if that is an array.
    audio_track: a track's number, from 1, or its language.
    """
    reader = AudioReader(audio, sample_rate, track=checked_track(audio_track))
    return np.concatenate(list(reader.blocks()))


def _channels(stream: av.AudioStream) -> int:
    return (stream.codec_context and stream.codec_context.channels) or 1


def first_sample(spans: Spans) -> int:
    return round(spans[0][0] * SAMPLE_RATE) if spans else 0


def _within(block: Samples, offset: int, spans: Spans) -> Samples:
    """The part of a block at sample `offset` that the spans cover, silent between them."""
    edges = (np.array(spans).ravel() * SAMPLE_RATE).round() - offset
    edges, kept = edges.clip(0, len(block)).astype(int), block.copy()
    for first, stop in edges[1:-1].reshape(-1, 2):
        kept[first:stop] = 0
    return kept[edges[0] : edges[-1]]


def _gather(timed: TimedFrames, size: int) -> Iterator[Samples]:
    """Join codec frames, and the silence between, into (about `size` samples, channels) blocks."""
    # Its threads would be idle, and would last until the next collection of garbage.
    interleave, queue = av.AudioResampler(format="flt", threads=1), av.AudioFifo()

    def drained() -> Iterator[np.ndarray]:
        if joined := queue.read():
            for floats in interleave.resample(joined):
                yield floats.to_ndarray().reshape(floats.samples, -1)

    for gap, frame in timed:
        if gap:
            yield from drained()
            for missing in range(round(gap * frame.rate), 0, -size):
                yield np.zeros((min(size, missing), frame.layout.nb_channels), np.float32)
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
