"""What the cues of a subtitle file say: markup, voices, highlighting and rolling lines."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.formats.blocks import Block, blocks, is_webvtt
from mlx_speech.formats.subtitles import SRT_ESCAPE
from mlx_speech.text.breaks import split_words

_HTML_TAG = r"</?(?:[bius]|font|span|ruby|c)(?:\.[^\s<>]*)?(?:\s+[\w-]+\s*=[^<>\n]*)?\s*>"
_READINGS = r"<r[tp]\b[^<>]*>[^<>]*(?:</r[tp]>)?"  # A ruby's, which are not said twice.
_CLOCK_TAG = r"<[\d:]+\.\d+>"
_SRT_TAG = re.compile(rf"{_HTML_TAG}|{_READINGS}|\{{\\[^{{}}\n]*\}}|\{{/?[biu]\}}", re.I)
_VTT_TAG = re.compile(rf"{_HTML_TAG}|{_READINGS}|{_CLOCK_TAG}|</?(?:v|lang)\b[^<>\n]*>", re.I)
_BREAK, _WINDOWS_PATH = re.compile(r"<br\s*/?>", re.I), re.compile(r"\b[A-Za-z]:\\")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[^\S\n]+([^<>\n]+)>")
_TOUCHING_SECONDS, _FLASH_SECONDS = 0.002, 0.05


class _Stored(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None
    underlined: int | None
    """Where in the text an underline begins."""
    rolls: bool
    """Whether it has the signs of captions that scroll."""


def read_subtitles(text: str, name: str) -> Transcript:
    """A segment for each cue and voice. Styling is dropped, and highlighting becomes word times."""
    webvtt = is_webvtt(text)
    stored = (cue for block in blocks(text, name) for cue in _voices(block, webvtt) if cue.text)
    groups: list[list[_Stored]] = []
    for cue in _unrolled(stored):
        if groups and _continues(groups[-1], cue):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    segments = tuple(replace(_segment(group), id=index) for index, group in enumerate(groups))
    return Transcript(segments=segments, duration=max((s.end for s in segments), default=0.0))


def _voices(block: Block, webvtt: bool) -> Iterator[_Stored]:
    opening, *rest = _VOICE.split(block.markup) if webvtt else [block.markup]
    if rest and not any(map(str.isalnum, _plain(opening, webvtt))):  # A dash, or a style.
        opening, rest[1] = "", opening + rest[1]
    names = (" ".join(html.unescape(each).split()) or None for each in rest[::2])
    parts = zip([None, *names], [opening, *rest[1::2]], strict=True)
    rolls = block.end - block.start < _FLASH_SECONDS or bool(re.search(_CLOCK_TAG, block.markup))
    for speaker, run in itertools.groupby(parts, lambda part: part[0]):
        before, underline, _ = (markup := "".join(part for _, part in run)).partition("<u>")
        underlined = len(_plain(before, webvtt)) if underline else None
        yield _Stored(block.start, block.end, _plain(markup, webvtt), speaker, underlined, rolls)


def _plain(markup: str, webvtt: bool) -> str:
    text = _BREAK.sub("\n", markup)
    if not _WINDOWS_PATH.search(text) and not webvtt:
        text = text.replace("\\N", "\n").replace("\\h", " ")
    if webvtt:
        text = html.unescape(_VTT_TAG.sub("", text))
    else:
        text = SRT_ESCAPE.sub(r"\1", _SRT_TAG.sub("", text))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def _unrolled(cues: Iterable[_Stored]) -> Iterator[_Stored]:
    """Scrolling captions show each line again, above the next."""
    last = None
    for cue in cues:
        lines = cue.text.split("\n")
        if last and (cue.rolls or last.rolls) and cue.underlined is None:
            scrolled = lines[1:] or cue.end - cue.start < _FLASH_SECONDS
            again = lines[0] == last.text.rpartition("\n")[2] and last.underlined is None
            if scrolled and again and abs(cue.start - last.end) < _FLASH_SECONDS:
                del lines[0]
        last = cue
        if lines:
            yield cue._replace(text="\n".join(lines))


def _continues(group: list[_Stored], cue: _Stored) -> bool:
    """Whether the cue is the last one again, with its underline moved on."""
    last = group[-1]
    if (cue.text, cue.speaker) != (last.text, last.speaker):
        return False
    if abs(cue.start - last.end) > _TOUCHING_SECONDS:
        return False
    mark = next((each.underlined for each in reversed(group) if each.underlined is not None), -1)
    return mark >= 0 if cue.underlined is None else cue.underlined > mark


def _segment(group: list[_Stored]) -> Segment:
    first, last = group[0], group[-1]
    segment = Segment(
        start=first.start, end=last.end, text=" " + first.text, speaker=first.speaker, cue=True
    )
    marked = [cue for cue in group if cue.underlined is not None]
    if not (marked and group[1:]):  # One underline alone is a style.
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
