"""A transcript as txt, srt, vtt, tsv or JSON."""

import dataclasses
import html
import json
import re

from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.formats.subtitles import Cue, cues
from mlx_speech.text.words import timed_words

# SubRip has no escapes. An invisible word joiner stops a tag, entity or arrow from forming.
_SRT_MARKUP = re.compile(r"(<(?=[A-Za-z/!])|\{(?=\\)|--(?=>)|&(?=#?\w+;))")
_FORMULA = re.compile(r'^(?=[-=+@"])')  # A spreadsheet would evaluate or unquote such a cell.


def format_transcript(transcript: Transcript, output_format: str) -> str:
    """The transcript as the text of a `txt`, `srt`, `vtt`, `tsv` or `json` file."""
    if output_format not in _WRITERS:
        raise OptionError(f"Unknown format {output_format!r}. Choose from {', '.join(_WRITERS)}.")
    return _WRITERS[output_format](transcript)


def _one_line(segment: Segment) -> str:
    return " ".join(segment.text.split())


def _txt(transcript: Transcript) -> str:
    return "".join(
        (f"{s.speaker}: " if s.speaker else "") + _one_line(s) + "\n" for s in transcript.segments
    )


def _tsv(transcript: Transcript) -> str:
    rows = [["start", "end", "text", "speaker"]]
    for segment in transcript.segments:
        times = (str(round(1000 * time)) for time in (segment.start, segment.end))
        rows.append([*times, _one_line(segment), _FORMULA.sub("\u2060", segment.speaker or "")])
    columns = 4 if any(segment.speaker for segment in transcript.segments) else 3
    return "".join("\t".join(row[:columns]) + "\n" for row in rows)


def _clock(ms: int, decimal_mark: str) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{ms % 1000:03}"


def _block(cue: Cue, decimal_mark: str, text: str) -> str:
    start, end = (_clock(ms, decimal_mark) for ms in (cue.start_ms, cue.end_ms))
    return f"{start} --> {end}\n{text}\n\n"


def _srt(transcript: Transcript) -> str:
    words, speaker = [], None
    for word in timed_words(transcript.segments):
        named = word.speaker and word.speaker != speaker
        text, speaker = (
            f" {word.speaker}: {word.word.lstrip()}" if named else word.word,
            word.speaker,
        )
        words.append(dataclasses.replace(word, word=_SRT_MARKUP.sub("\\1\u2060", text)))
    blocks = (_block(cue, ",", "\n".join(cue.lines)) for cue in cues(words))
    return "".join(f"{number}\n{block}" for number, block in enumerate(blocks, 1))


def _vtt(transcript: Transcript) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in cues(timed_words(transcript.segments)):
        voice = f"<v {html.escape(cue.speaker, quote=False)}>" if cue.speaker else ""
        blocks.append(_block(cue, ".", voice + html.escape("\n".join(cue.lines), quote=False)))
    return "".join(blocks)


def _json(transcript: Transcript) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


_WRITERS = {"txt": _txt, "srt": _srt, "vtt": _vtt, "tsv": _tsv, "json": _json}
