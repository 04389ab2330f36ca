"""The output options that `transcribe`, `align` and `render` share, and where their results go."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.cli.inputs import Input
from mlx_speech.core.errors import OptionError, OutputError
from mlx_speech.core.files import (
    StrPath,
    check_apart,
    check_writable,
    expanded,
    writing,
)
from mlx_speech.core.formats import (
    SUBTITLE_FORMATS,
    TRANSCRIPT_FORMATS,
    WRITTEN_FORMATS,
    OutputFormat,
    TextFormat,
)
from mlx_speech.core.state import write_output
from mlx_speech.core.subtitles import CueLimits

if TYPE_CHECKING:
    from mlx_speech.editor.recording import Metered

_LIMITS = ("max_line_width", "max_line_count", "max_words_per_line")


class Implied(str):
    """A default format, which the suffix of an output file overrides."""


def describe(parser: shared.Parser, folder_help: str = "write files here") -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "-f",
        "--output-format",
        action="several",
        choices=(*WRITTEN_FORMATS, "all"),
        default=Implied("txt"),
        help="any number of times (default: txt)",
    )
    add("-o", "--output-dir", metavar="DIR|FILE", help=f"{folder_help}; or one file, as talk.srt")
    add("--output-name", metavar="NAME", help="for the files, in place of the input's")
    add_overwrite(add)
    describe_shaping(parser)


def add_overwrite(add: Callable[..., object]) -> None:
    add("--overwrite", action="store_true", help="replace an output even if it was changed since")


def describe_shaping(parser: shared.Parser) -> None:
    add = parser.add_argument_group("subtitles and text").add_argument
    add("--max-line-width", type=int, metavar="N", help="default: 42")
    add("--max-line-count", type=int, metavar="N", help="lines in a cue (default: 2)")
    add("--max-words-per-line", type=int, metavar="N", help="words in a cue")
    add("--highlight-words", action="store_true", help="underline each word as it is spoken")
    add("--remove-fillers", action="store_true", help='drop "um" and "uh"')


def shaping(arguments: argparse.Namespace, formats: Iterable[str]) -> dict[str, object]:
    """The keywords for `format_transcript`, checked."""
    CueLimits(*(getattr(arguments, name, None) for name in _LIMITS))
    wishes = shared.given(arguments, *_LIMITS, "highlight_words", "remove_fillers")
    idle = [name for name in wishes if shared.typed(arguments, name) and name != "remove_fillers"]
    if idle and SUBTITLE_FORMATS.isdisjoint(formats):
        flag = idle[0].replace("_", "-")
        console.say(
            f"note: --{flag} shapes only srt, vtt and ass. Choose one with --output-format."
        )
    return wishes


def format_of(path: Path) -> OutputFormat | None:
    return next((each for each in WRITTEN_FORMATS if each == path.suffix[1:].lower()), None)


def path_from(output: Path | None, recording: Path | None) -> str | None:
    """How a page at `output`, or on standard output, reaches its recording."""
    folder = output.resolve().parent if output else Path.cwd()
    return os.path.relpath(recording.resolve(), folder) if recording else None


class Outputs:
    def __init__(
        self, arguments: argparse.Namespace, inputs: Sequence[Input], **more: object
    ) -> None:
        """more: further keywords for `format_transcript`."""
        given, wanted = arguments.output_dir, arguments.output_format
        self._name, self._headed = getattr(arguments, "output_name", None), len(inputs) > 1
        self.folder = None if given is None and not self._name else expanded(given or ".")
        self._file: Path | None = None
        implied = isinstance(wanted, Implied) or "output_format" in arguments.configured
        listed = wanted if isinstance(wanted, list) else [str(wanted)]
        kinds = (k for each in listed for k in (TRANSCRIPT_FORMATS if each == "all" else [each]))
        self.formats: tuple[str, ...] = tuple(dict.fromkeys(kinds))
        several = self._headed or self._name or (self.formats[1:] and not implied)
        is_a_file = self.folder and not (str(given).endswith(os.sep) or self.folder.is_dir())
        if self.folder and is_a_file and not several and (own := format_of(self.folder)):
            self._file, self.folder = self.folder, self.folder.parent
            self.formats = (own,) if implied else self.formats
            if own not in (*self.formats, "txt", "md"):  # Other programs go by the suffix.
                raise OptionError(
                    f"{self._file.name} would hold {self.formats[0]}. End its name in "
                    f".{self.formats[0]}, or leave out --output-format."
                )
        wanted = self.formats[0]
        if self._name and self._headed:
            raise OptionError("--output-name would give every input one name. Leave it out.")
        whole_files = {*SUBTITLE_FORMATS, "html"}
        if not self.folder and (self.formats[1:] or (self._headed and wanted in whole_files)):
            raise OptionError("This would write several files. Give --output-dir.")
        if not self.folder and wanted == "docx":
            raise OptionError("A Word document needs a file. Give one with -o.")
        self._overwrite = arguments.overwrite
        self._track = getattr(arguments, "audio_track", None)
        self._shaping = shaping(arguments, self.formats) | more
        self._metered: dict[Path, Metered] = {}

    def source(self, recording: Path) -> StrPath:
        """What to transcribe. For a page, its waveform is then taken as it is read."""
        if "html" not in self.formats:
            return recording
        from mlx_speech.editor.recording import Metered

        return self._metered.setdefault(recording, Metered(recording))

    def paths(self, each: Input) -> dict[str, Path]:
        """By format. Empty for standard output."""
        if not self.folder:
            return {}
        named = replace(each, name=Path(self._name)) if self._name else each
        return {kind: self._file or named.output(self.folder, kind) for kind in self.formats}

    def prepare(self, inputs: Sequence[Input], read: Iterable[StrPath | None]) -> list[Input]:
        """Before any work: refuse to write over what is `read`, and make the folder.

        Returns the inputs whose outputs can be written. The others are reported.
        """
        check_apart((path for each in inputs for path in self.paths(each).values()), read)
        if self.folder:
            with writing(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
        return [each for each in inputs if writable(self.paths(each).values())]

    def write(
        self,
        each: Input,
        transcript: mlx_speech.Transcript,
        audio: Path | None,
        *,
        words: bool = True,
    ) -> None:
        """words: whether JSON keeps them."""
        if self._headed and not self.folder and transcript.segments:
            console.say(f"==> {each.path or 'standard input'} <==")
        bare = tuple(replace(segment, words=()) for segment in transcript.segments)
        for kind in self.formats:
            path = self.paths(each).get(kind)
            shown = (
                replace(transcript, segments=bare) if kind == "json" and not words else transcript
            )
            # JSON on standard output has no place that a path could start from.
            linked = audio if (path or kind != "json") and audio and audio.is_file() else None
            options: dict = self._shaping | {"audio": path_from(path, linked)}
            options["title"] = None if linked or not each.path else each.path.stem
            if kind == "html" and audio:
                from mlx_speech.editor.recording import Metered, waveform

                options["waveform"] = waveform(
                    self._metered.pop(audio, Metered(audio)), self._track
                )
            content = mlx_speech.format_transcript(shown, cast(TextFormat, kind), **options)
            if path:
                save(path, content, overwrite=self._overwrite)
            else:
                console.write(content)


def save(path: Path, content: str | bytes, *, overwrite: bool) -> None:
    if (place := write_output(path, content, overwrite=overwrite)) != path:
        console.say(
            f"warning: {path} is not as mlx-speech wrote it, so it is kept. The new version is "
            f"{place}. --overwrite would replace it."
        )


def writable(paths: Iterable[Path]) -> bool:
    """Reports the first that is not."""
    try:
        for path in paths:
            check_writable(path)
    except OutputError as error:
        console.report(error)
        return False
    return True
