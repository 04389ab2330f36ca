"""SubRip and WebVTT, out and in."""

import html
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.cues import Cue, cues, highlighted
from mlx_speech.text.breaks import split_words

# SubRip has no escapes. An invisible word joiner stops a tag, entity or arrow from forming.
_JOINER = "\u2060"
_SRT_MARKUP = re.compile(r"(<(?=[A-Za-z/!])|\{(?=\\)|--(?=>)|&(?=#?\w+;))")
_SRT_ESCAPE = re.compile(rf"(<|\{{|--|&){_JOINER}")
_SRT_TAG = re.compile(r"</?(?:[biusv]|font|c|span|ruby|rt)\b[^<>\n]*>|\{\\[^{}\n]*\}", re.I)
_VTT_TAG = re.compile(r"<[/\w][^<>\n]*>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]+([^<>\n]+)>")
_TIMING = re.compile(r"^[ \t]*\d[\d:.,]{3,15}[ \t]*-->.*", re.MULTILINE)


def srt(transcript: Transcript, limits: CueLimits, highlight: bool) -> str:
    shown = _shown(cues(transcript, limits, name_speakers=True), highlight)
    blocks = (
        _block(cue, ",", "", lambda text: _SRT_MARKUP.sub(rf"\1{_JOINER}", text)) for cue in shown
    )
    return "".join(f"{number}\n{block}" for number, block in enumerate(blocks, 1))


def vtt(transcript: Transcript, limits: CueLimits, highlight: bool) -> str:
    def escape(text: str) -> str:
        return html.escape(text, quote=False)

    blocks = ["WEBVTT\n\n"]
    for cue in _shown(cues(transcript, limits), highlight):
        voice = f"<v {escape(' '.join(cue.speaker.split()))}>" if cue.speaker else ""
        blocks.append(_block(cue, ".", voice, escape))
    return "".join(blocks)


def _shown(whole: list[Cue], highlight: bool) -> Iterable[Cue]:
    return itertools.chain.from_iterable(map(highlighted, whole)) if highlight else whole


def _block(cue: Cue, decimal_mark: str, opening: str, escape: Callable[[str], str]) -> str:
    lines = []
    for line in cue.lines:
        marked = ""
        for underlined, run in itertools.groupby(line, lambda word: word is cue.underlined):
            text = escape("".join(word.word for word in run))
            marked += re.sub(r"\S.*", r"<u>\g<0></u>", text) if underlined else text
        lines.append(" ".join(marked.split()))
    start, end = (_clock(ms, decimal_mark) for ms in (cue.start_ms, cue.end_ms))
    return f"{start} --> {end}\n{opening}" + "\n".join(lines) + "\n\n"


def _clock(ms: int, decimal_mark: str) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{ms % 1000:03}"


def are_subtitles(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT") or bool(_TIMING.search(text))


class _Stored(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None
    underlined: int | None
    """Where in the text an underline begins."""


def read_subtitles(text: str, name: str) -> Transcript:
    """A segment for each cue. Styling is dropped, and highlighting becomes word times."""
    is_vtt = text.lstrip().startswith("WEBVTT")
    stored = [_plain(*cue, is_vtt) for cue in _demuxed(text.lstrip(), is_vtt, name)]
    groups: list[list[_Stored]] = []
    for cue in (cue for cue in stored if cue.text):
        if groups and _continues(groups[-1], cue):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    segments = tuple(replace(_segment(group), id=index) for index, group in enumerate(groups))
    return Transcript(segments=segments, duration=max((s.end for s in segments), default=0.0))


def _demuxed(text: str, is_vtt: bool, name: str) -> Iterator[tuple[float, float, str]]:
    """FFmpeg's parsers, which take what subtitle editors write."""
    import av

    timings = _TIMING.findall(text)
    if not timings:
        return
    text = text.rstrip() + "\n"
    data, found = io.BytesIO(text.replace("\0", "").encode(errors="replace")), 0
    try:
        with av.open(data, "r", "webvtt" if is_vtt else "srt") as container:
            for packet in container.demux():
                if packet.pts is None:
                    continue
                body, found = bytes(packet).decode(errors="replace"), found + 1
                if stray := _TIMING.search(body):  # Times that it cannot read become text.
                    raise _unreadable(name, stray[0])
                start, end = packet.pts / 1000, (packet.pts + (packet.duration or 0)) / 1000
                yield max(0, start), max(0, start, end), body
    except av.FFmpegError as error:
        raise _unreadable(name, timings[0]) from error
    if not found or (is_vtt and found < len(set(timings))):  # It stops at the first bad cue.
        raise _unreadable(name, timings[found])


def _unreadable(name: str, timing: str) -> TranscriptError:
    return TranscriptError(
        f"{name} has a cue that cannot be read, at or before {timing.strip()[:60]!r}. Give each a "
        "line of times with hours, minutes, seconds and milliseconds, and a blank line after it."
    )


def _plain(start: float, end: float, markup: str, is_vtt: bool) -> _Stored:
    def stripped(part: str) -> str:
        if is_vtt:
            part = html.unescape(_VTT_TAG.sub("", part))
        else:
            part = _SRT_ESCAPE.sub(r"\1", _SRT_TAG.sub("", part))
        lines = (" ".join(line.split()) for line in part.splitlines())
        return "\n".join(filter(None, lines))

    voice = _VOICE.search(markup) if is_vtt else None
    speaker = html.unescape(voice[1]).strip() or None if voice else None
    before, underline, _ = markup.partition("<u>")
    return _Stored(
        start, end, stripped(markup), speaker, len(stripped(before)) if underline else None
    )


def _continues(group: list[_Stored], cue: _Stored) -> bool:
    """Whether the cue is the last one again, with its underline moved on."""
    last = group[-1]
    marks = [each.underlined for each in group if each.underlined is not None]
    if (cue.text, cue.speaker) != (last.text, last.speaker) or cue.start > last.end + 0.002:
        return False
    return bool(marks) if cue.underlined is None else cue.underlined > max(marks, default=-1)


def _segment(group: list[_Stored]) -> Segment:
    first, last = group[0], group[-1]
    segment = Segment(
        start=first.start, end=last.end, text=" " + first.text, speaker=first.speaker, cue=True
    )
    marked = [cue for cue in group if cue.underlined is not None]
    if not marked:
        return segment
    words, offset = [], -1
    for text in split_words(segment.text):
        offset += len(text)
        own = [cue for cue in marked if (cue.underlined or 0) < offset]
        marked = marked[len(own) :]
        idle = marked[0].start if marked else last.end
        span = (own[0].start, own[-1].end) if own else (idle, idle)
        words.append(Word(text, *span, 1.0, first.speaker))
    return replace(segment, words=tuple(words))
