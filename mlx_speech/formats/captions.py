"""What the cues of a subtitle file say: markup, voices, highlighting and rolling lines."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.core.styles import CueStyle, FileStyle
from mlx_speech.formats.blocks import Block, blocks, is_webvtt
from mlx_speech.formats.markup import CLOCK_TAG, SRT, VOICE, VTT, Dialect, voice_in
from mlx_speech.text.breaks import split_words

_TOUCHING_SECONDS, _FLASH_SECONDS = 0.002, 0.05
_LABEL = re.compile(r" ([^\W\d_][^\s:]*(?: [^\s:]+){0,3}):\s+(?=\S)")


class _Stored(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None
    underlined: int | None
    """Where in the text an underline begins."""
    rolls: bool
    """Whether it has the signs of captions that scroll."""
    style: CueStyle | None


def read_subtitles(text: str, name: str) -> Transcript:
    """A segment for each cue and voice. Highlighting becomes word times."""
    dialect = VTT if is_webvtt(text) else SRT
    found, (header, *notes) = blocks(text, name)
    voices = (_voices(block, place, dialect) for place, block in enumerate(found))
    stored = [cue for cue in itertools.chain(*voices) if cue.text]
    if (unrolled := list(_unrolled(stored))) != stored:  # Their tags and places served the scroll.
        unrolled = [cue._replace(style=None) for cue in unrolled]
    groups: list[list[_Stored]] = []
    for cue in unrolled:
        if groups and _continues(groups[-1], cue):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    segments = tuple(replace(_segment(group), id=index) for index, group in enumerate(groups))
    return Transcript(
        segments=segments,
        duration=max((each.end for each in segments), default=0.0),
        style=FileStyle("vtt", header, tuple(notes)) if header else None,
    )


def with_labels_as_speakers(transcript: Transcript) -> Transcript:
    """SubRip as we write it has a name on its first cue, and then wherever the speaker changes."""
    segments, speaker = list[Segment](), None
    for each in transcript.segments:
        found = _LABEL.match(each.text) if each.style and each.style.format == "srt" else None
        if found and not found[1][0].islower() and found[1] != speaker:
            speaker, each = found[1], replace(each, text=" " + each.text[found.end() :])
        if not speaker:
            return transcript
        segments.append(replace(each, speaker=speaker))
    return replace(transcript, segments=tuple(segments))


def _voices(block: Block, place: int, dialect: Dialect) -> Iterator[_Stored]:
    starts = [each.start() for each in VOICE.finditer(block.markup)] if dialect is VTT else []
    if starts and not any(map(str.isalnum, dialect.plain(block.markup[: starts[0]]))):
        del starts[0]  # A dash or a style, which is the first voice's.
    parts = [block.markup[a:b] for a, b in itertools.pairwise([0, *starts, len(block.markup)])]
    rolls = block.end - block.start < _FLASH_SECONDS or bool(re.search(CLOCK_TAG, block.markup))
    style = CueStyle(dialect.name, "", block.label, block.settings, place)
    for speaker, run in itertools.groupby(parts, lambda p: voice_in(p) if dialect is VTT else None):
        before, underline, _ = (markup := "".join(run)).partition("<u>")
        underlined = len(dialect.plain(before)) if underline else None
        text, own = dialect.plain(markup), replace(style, markup=markup)
        yield _Stored(block.start, block.end, text, speaker, underlined, rolls, own)
        style = replace(style, label="", joined=True)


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
        return replace(segment, style=first.style)
    words, offset = [], -1
    for text in split_words(segment.text):
        offset += len(text)
        own = [cue for cue in marked if (cue.underlined or 0) < offset]
        marked = marked[len(own) :]
        idle = marked[0].start if marked else last.end
        span = (own[0].start, own[-1].end) if own else (idle, idle)
        words.append(Word(text, *span, 1.0, first.speaker))
    return replace(segment, words=tuple(words))
