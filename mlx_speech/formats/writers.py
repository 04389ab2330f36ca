"""A transcript as txt, srt, vtt, tsv or JSON."""

import dataclasses
import html
import json
import re
from collections.abc import Callable

from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.formats.subtitles import Cue, cues
from mlx_speech.text.words import timed_words

# SubRip has no escapes. An invisible word joiner stops a tag, entity or arrow from forming.
_SRT_MARKUP = re.compile(r"(<(?=[A-Za-z/!])|\{(?=\\)|--(?=>)|&(?=#?\w+;))")


def format_transcript(transcript: Transcript, output_format: str) -> str:
    """The transcript as the text of a `txt`, `srt`, `vtt`, `tsv` or `json` file."""
    if output_format not in _WRITERS:
        raise OptionError(f"Unknown format {output_format!r}. Choose from {', '.join(_WRITERS)}.")
    return _WRITERS[output_format](transcript)


def _one_line(segment: Segment) -> str:
    return " ".join(segment.text.split())


def _txt(transcript: Transcript) -> str:
    return "".join(_one_line(segment) + "\n" for segment in transcript.segments)


def _tsv(transcript: Transcript) -> str:
    rows = (
        f"{round(1000 * segment.start)}\t{round(1000 * segment.end)}\t{_one_line(segment)}\n"
        for segment in transcript.segments
    )
    return "start\tend\ttext\n" + "".join(rows)


def _clock(ms: int, decimal_mark: str) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{ms % 1000:03}"


def _block(cue: Cue, decimal_mark: str, escape: Callable[[str], str]) -> str:
    start, end = (_clock(ms, decimal_mark) for ms in (cue.start_ms, cue.end_ms))
    return "\n".join([f"{start} --> {end}", *map(escape, cue.lines), "\n"])


def _srt(transcript: Transcript) -> str:
    words = [
        dataclasses.replace(word, word=_SRT_MARKUP.sub("\\1\u2060", word.word))
        for word in timed_words(transcript.segments)
    ]
    return "".join(f"{i}\n{_block(cue, ',', str)}" for i, cue in enumerate(cues(words), 1))


def _vtt(transcript: Transcript) -> str:
    blocks = (
        _block(cue, ".", lambda line: html.escape(line, quote=False))
        for cue in cues(timed_words(transcript.segments))
    )
    return "WEBVTT\n\n" + "".join(blocks)


def _json(transcript: Transcript) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


_WRITERS = {"txt": _txt, "srt": _srt, "vtt": _vtt, "tsv": _tsv, "json": _json}
