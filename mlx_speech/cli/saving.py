"""What `listen` keeps of a session: its transcript and its audio."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import outputs
from mlx_speech.cli.tape import SUFFIXES, tape
from mlx_speech.core.errors import OptionError, OutputError
from mlx_speech.core.files import expanded, write_file
from mlx_speech.core.formats import WRITTEN_FORMATS
from mlx_speech.core.results import LiveUpdate, Transcript, TurnEdge

if TYPE_CHECKING:
    from mlx_speech.formats.growing import GrowingTranscript

_LONGEST_UNSAVED_SECONDS = 10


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
        self._saved_at = 0
        self._transcript: GrowingTranscript | None = None
        self._write: Callable[[bytes], None] | None = None
        if self._text and not self._format:
            raise OptionError(f"End the name {self._text} in {', '.join(WRITTEN_FORMATS)}.")
        if self._audio and self._audio.suffix.lower() not in SUFFIXES:
            raise OptionError(f"End the name {self._audio} in wav or flac.")
        if not self._text:
            why = "is for the saved transcript. Give --output"
            shared.refuse_if_typed(arguments, "remove_fillers", why)
        for path in filter(None, (self._text, self._audio)):
            if path.exists():  # What was said live cannot be made again.
                raise OutputError(f"{path} already exists. Remove it, or choose another name.")
        self._shaping: dict = outputs.shaping(arguments, [self._format or ""])

    @contextlib.contextmanager
    def recording(self, model: str, language: str | None) -> Iterator[None]:
        """Both files are whole at all times. A session that fails before any audio leaves none."""
        if self._format:
            from mlx_speech.formats.growing import GrowingTranscript

            empty = Transcript(segments=(), duration=0, model=model, language=language)
            audio = outputs.path_from(self._text, self._audio)
            self._transcript = GrowingTranscript(empty, self._format, audio=audio, **self._shaping)
        try:
            self._save()  # A place that cannot be written is better known now.
            with (
                tape(self._audio, self._rate) if self._audio else contextlib.nullcontext() as write
            ):
                self._write = write
                yield
        except BaseException:
            for path in filter(None, () if self._samples else (self._text, self._audio)):
                with contextlib.suppress(OSError):
                    path.unlink()
            raise
        finally:
            if self._samples:
                self._save()

    def keep_audio(self, pcm: bytes) -> bytes:
        self._samples += len(pcm) // 2
        if self._write:
            self._write(pcm)
        return pcm

    def keep_words(self, update: LiveUpdate) -> None:
        if self._transcript:
            self._transcript.add(update.committed)
        ended = any(isinstance(each, TurnEdge) and each.kind == "end" for each in update.events)
        overdue = self._samples - self._saved_at > _LONGEST_UNSAVED_SECONDS * self._rate
        if ended or (update.committed and overdue):
            self._save()

    def _save(self) -> None:
        self._saved_at = self._samples
        if self._text and self._transcript:
            write_file(self._text, self._transcript.content(self._samples / self._rate))
