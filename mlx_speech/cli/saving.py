"""What `listen` keeps of a session: its transcript and its audio."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import outputs
from mlx_speech.core.errors import OptionError, OutputError
from mlx_speech.core.files import atomic, expanded
from mlx_speech.core.formats import WRITTEN_FORMATS
from mlx_speech.core.results import Transcript, Word
from mlx_speech.text.timeline import sentences_of

_AUDIO = {".wav": "WAV", ".flac": "FLAC"}


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument_group("saving").add_argument
    add("-o", "--output", type=expanded, metavar="FILE", help="the transcript, as talk.srt")
    add("--save-audio", type=expanded, metavar="FILE", help="the recording, as wav or flac")
    outputs.describe_shaping(parser)


class Saver:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._text: Path | None = arguments.output
        self._audio: Path | None = arguments.save_audio
        self._format = self._text and outputs.format_of(self._text)
        self._rate, self._samples = arguments.sample_rate, 0
        self.words: list[Word] = []
        if self._text and not self._format:
            raise OptionError(f"End the name {self._text} in {', '.join(WRITTEN_FORMATS)}.")
        if self._audio and self._audio.suffix.lower() not in _AUDIO:
            raise OptionError(f"End the name {self._audio} in wav or flac.")
        if arguments.remove_fillers and not self._text:
            raise OptionError("--remove-fillers is for the saved transcript. Give --output.")
        for path in filter(None, (self._text, self._audio)):
            if path.exists():  # What was said live cannot be made again.
                raise OutputError(f"{path} already exists. Remove it, or choose another name.")
        self._shaping: dict = outputs.shaping(arguments, [self._format or ""])

    @contextlib.contextmanager
    def recording(self, model: str, language: str | None) -> Iterator[Callable[[bytes], None]]:
        """Yields what takes the PCM. However the session ends, what came so far is saved."""
        failure: BaseException | None = None
        with contextlib.ExitStack() as stack:
            text = stack.enter_context(atomic(self._text)) if self._text else None
            if text:
                text.touch()  # A place that cannot be written is better known now.
            write = stack.enter_context(self._sound_file(self._audio)) if self._audio else None

            def take(pcm: bytes) -> None:
                self._samples += len(pcm) // 2
                if write:
                    write(pcm)

            try:
                yield take
            except BaseException as error:
                if not self._samples:
                    raise
                failure = error
            if text:
                text.write_text(self._transcript(model, language), encoding="utf-8")
        if failure:
            raise failure

    @contextlib.contextmanager
    def _sound_file(self, path: Path) -> Iterator[Callable[[bytes], None]]:
        import soundfile

        kind = _AUDIO[path.suffix.lower()]
        try:
            with (
                atomic(path) as scratch,
                soundfile.SoundFile(scratch, "w", self._rate, 1, "PCM_16", format=kind) as file,
            ):
                yield lambda pcm: file.buffer_write(pcm, "int16")
        except soundfile.SoundFileError as error:
            raise OutputError(f"Cannot write {path}: {error} Choose another place.") from error

    def _transcript(self, model: str, language: str | None) -> str:
        segments = tuple(sentences_of(self.words))
        seconds = self._samples / self._rate
        transcript = Transcript(segments=segments, duration=seconds, model=model, language=language)
        audio = outputs.path_from(self._text, self._audio)
        return mlx_speech.format_transcript(
            transcript, str(self._format), audio=audio, **self._shaping
        )
