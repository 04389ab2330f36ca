"""A transcript as the text of a file."""

import json
import os
import re
from dataclasses import replace

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.formats import WRITTEN_FORMATS
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats import prose, subtitles
from mlx_speech.text.fillers import without_fillers
from mlx_speech.text.words import separated, with_edits

_FORMULA = re.compile(r'^(?=[-=+@"])')  # A spreadsheet would evaluate or unquote such a cell.


def format_transcript(
    transcript: Transcript,
    output_format: str,
    *,
    max_line_width: int | None = None,
    max_line_count: int | None = None,
    max_words_per_line: int | None = None,
    highlight_words: bool = False,
    remove_fillers: bool = False,
    audio: StrPath | None = None,
) -> str:
    """The transcript as `txt`, `srt`, `vtt`, `tsv`, `json`, `md` or `html`.

    The first four options shape subtitles; docs/transcripts.md describes them.
    audio: for `html`, the recording's path from the page's folder.
    """
    limits = CueLimits(max_line_width, max_line_count, max_words_per_line)
    segments = list(map(with_edits, transcript.segments))
    segments = segments if output_format == "json" else separated(segments)
    if remove_fillers:
        fluent = without_fillers(segments, transcript.language)
        segments = [replace(segment, id=index) for index, segment in enumerate(fluent)]
    transcript = replace(transcript, segments=tuple(segments))
    match output_format:
        case "txt":
            return "".join(map(_line, segments))
        case "srt":
            return subtitles.srt(transcript, limits, highlight_words)
        case "vtt":
            return subtitles.vtt(transcript, limits, highlight_words)
        case "tsv":
            return _tsv(segments)
        case "json":
            return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"
        case "md":
            return prose.markdown(transcript)
        case "html":
            return prose.page(transcript, os.fspath(audio) if audio else None)
    raise OptionError(
        f"Unknown format {output_format!r}. Choose from {', '.join(WRITTEN_FORMATS)}."
    )


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _line(segment: Segment) -> str:
    return (
        _one_line(f"{segment.speaker}: {segment.text}" if segment.speaker else segment.text) + "\n"
    )


def _tsv(segments: list[Segment]) -> str:
    rows = [["start", "end", "text", "speaker"]]
    for segment in segments:
        times = (str(round(1000 * time)) for time in (segment.start, segment.end))
        speaker = _FORMULA.sub("\u2060", _one_line(segment.speaker))
        rows.append([*times, _one_line(segment.text), speaker])
    columns = 4 if any(segment.speaker for segment in segments) else 3
    return "".join("\t".join(row[:columns]) + "\n" for row in rows)
