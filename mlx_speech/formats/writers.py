"""A transcript as the content of a file."""

import dataclasses
import json
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal, TypedDict, Unpack, overload

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.formats import WRITTEN_FORMATS, OutputFormat, TextFormat
from mlx_speech.core.replacements import Replacements, parse_replacements
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.core.styles import FileStyle
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.ass import write_ass
from mlx_speech.formats.docx import write_docx
from mlx_speech.formats.markup import ASS, SRT, VTT
from mlx_speech.formats.page import write_page
from mlx_speech.formats.prose import markdown
from mlx_speech.formats.shown import shown
from mlx_speech.formats.subtitles import write_srt, write_vtt
from mlx_speech.text.dictation.rewriter import Rewriter
from mlx_speech.text.fillers import without_fillers
from mlx_speech.text.words import separated, with_edits

_FORMULA = re.compile(r'^(?=[-=+@"])')  # A spreadsheet would evaluate or unquote such a cell.
# A space keeps it text, and so it does the words that pandas takes for a missing value.
_NOT_TEXT = re.compile(r'^(?=[-=+@"]|(?i:#?n/?a|nan|null|none|<na>)$)')


class _Options(TypedDict, total=False):
    max_line_width: int | None
    max_line_count: int | None
    max_words_per_line: int | None
    highlight_words: bool
    remove_fillers: bool
    replace: Replacements | None
    digits: bool
    spoken_punctuation: bool
    audio: StrPath | None
    title: str | None
    waveform: Sequence[float]


@overload
def format_transcript(
    transcript: Transcript, output_format: TextFormat, **options: Unpack[_Options]
) -> str: ...
@overload
def format_transcript(
    transcript: Transcript, output_format: Literal["docx"], **options: Unpack[_Options]
) -> bytes: ...
def format_transcript(
    transcript: Transcript,
    output_format: OutputFormat,
    *,
    max_line_width: int | None = None,
    max_line_count: int | None = None,
    max_words_per_line: int | None = None,
    highlight_words: bool = False,
    remove_fillers: bool = False,
    replace: Replacements | None = None,
    digits: bool = False,
    spoken_punctuation: bool = False,
    audio: StrPath | None = None,
    title: str | None = None,
    waveform: Sequence[float] = (),
) -> str | bytes:
    """The transcript as txt, srt, vtt, ass, tsv, json, md or html; or as docx, which is bytes.

    The first four options shape subtitles; docs/transcripts.md describes them.
    audio: for `html` and `json`, the recording's path from the file's folder.
    title: for `html` and `docx`. By default it is the recording's name.
    waveform: for `html`, the recording's loudness at even steps.
    """
    limits = CueLimits(max_line_width, max_line_count, max_words_per_line)
    segments = list(map(with_edits, transcript.segments))
    segments = segments if output_format == "json" else separated(segments)
    if output_format == "txt":  # A subtitle's line breaks are for the screen.
        segments = [
            dataclasses.replace(each, text=" " + _one_line(each.text)) if each.cue else each
            for each in segments
        ]
    if remove_fillers:
        segments = without_fillers(segments, transcript.language)
    if remove_fillers or replace or digits or spoken_punctuation:
        rewriter = Rewriter(parse_replacements(replace or {}), digits, spoken_punctuation)
        segments = rewriter.segments(segments, transcript.language, last=True)
        segments = [dataclasses.replace(each, id=index) for index, each in enumerate(segments)]
    transcript = dataclasses.replace(transcript, segments=tuple(segments))
    title = title or (PurePath(audio).stem if audio else "Transcript")
    title = title.encode(errors="replace").decode()
    match output_format:
        case "txt":
            return _lines(segments)
        case "srt":
            return write_srt(shown(transcript, SRT, limits, highlight_words))
        case "vtt":
            return write_vtt(
                shown(transcript, VTT, limits, highlight_words), _frame(transcript, "vtt")
            )
        case "ass":
            return write_ass(
                shown(transcript, ASS, limits, highlight_words), _frame(transcript, "ass")
            )
        case "tsv":
            return _tsv(segments)
        case "json":
            recording = os.fspath(audio) if audio else transcript.recording
            transcript = dataclasses.replace(transcript, recording=recording)
            return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"
        case "md":
            return markdown(transcript)
        case "html":
            return write_page(transcript.to_dict(), title, audio=audio, waveform=waveform)
        case "docx":
            return write_docx(transcript, title)
    raise OptionError(
        f"Unknown format {output_format!r}. Choose from {', '.join(WRITTEN_FORMATS)}."
    )


def _frame(transcript: Transcript, name: str) -> FileStyle | None:
    return transcript.style if transcript.style and transcript.style.format == name else None


def _one_line(text: str | None) -> str:
    return " ".join((text or "").replace("\0", "").split())


def _lines(segments: list[Segment]) -> str:
    """A line for each segment. A dictated line break at a segment's edge is that same break."""
    parts, open_line = list[str](), False
    for segment in segments:
        text = "\n".join(map(_one_line, segment.text.split("\n")))
        if segment.speaker and text.strip():
            text = f"{_one_line(segment.speaker)}: {text.lstrip()}"
        if text:
            parts += "\n" * (open_line and text[0] != "\n"), text
            open_line = text[-1] != "\n"
    return "".join(parts) + "\n" * open_line


def _tsv(segments: list[Segment]) -> str:
    rows = [["start", "end", "text", "speaker"]]
    for segment in (each for each in segments if each.text.strip() or not each.cue):
        times = (str(round(1000 * time)) for time in (segment.start, segment.end))
        speaker = _FORMULA.sub("\u2060", _one_line(segment.speaker))
        rows.append([*times, _NOT_TEXT.sub(" ", _one_line(segment.text)), speaker])
    columns = 4 if any(segment.speaker for segment in segments) else 3
    return "".join("\t".join(row[:columns]) + "\n" for row in rows)
